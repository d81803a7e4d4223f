"""A term as text, for reading. Indices are letters, and a long part that is used twice gets a name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from tensorlang.ir import CONSTANT, show_shape
from tensorlang.transforms.algebra.coefficients import Rational, magnitude
from tensorlang.transforms.algebra.terms import (
    CONTRACTION,
    HELD,
    HOLE,
    INPUT,
    LOCAL,
    PRODUCT,
    RADICAND,
    STRIDED,
    SUM,
    UNIT,
    Body,
    Term,
    attributes_of,
    checked,
    factors_in,
    own_indices,
    subterms,
)

_LONGEST_REPEATED, _LONGEST = 40, 400


def text(root: Term, inputs: Sequence[str] = ()) -> str:
    """`inputs` name the function's inputs, which are otherwise `x0`, `x1` and so on."""
    terms = subterms([checked(root)])
    uses = Counter(arg for term in terms for arg in term.args)
    texts: dict[Term, str] = {}
    lines: list[str] = []
    for term in terms:
        shown = texts[term] = _text(term, texts, inputs)
        if term is not root and len(shown) > (_LONGEST_REPEATED if uses[term] > 1 else _LONGEST):
            texts[term] = f"t{len(lines)}"
            lines.append(f"{texts[term]} = {shown}")
    return "\n".join([*lines, texts[root]])


def _number(value: Rational) -> str:
    decimal = 10**12 % value.denominator == 0 or value.denominator > 10**6
    return str(value) if value.denominator == 1 else repr(float(value)) if decimal else f"({value})"


def _letters(indices: Sequence[int]) -> str:
    return ",".join("0" if i == UNIT else "ijklmnpqrs"[i] if i < 10 else f"i{i}" for i in indices)


def _text(term: Term, texts: Mapping[Term, str], inputs: Sequence[str]) -> str:
    args = [texts[arg] for arg in term.args]
    if term.op is INPUT:
        position, identity = term.data
        return repr(identity) if identity else inputs[position] if position < len(inputs) else f"x{position}"
    if term.op is HOLE or term.op is LOCAL:
        return f"{term.op}{term.data}"
    if term.op is SUM:
        ordered = sorted(zip(term.args, term.data[0]), key=lambda addend: -addend[0].height)
        parts = [(k, texts[x] if magnitude(k) == 1 else f"{_number(magnitude(k))} * {texts[x]}") for x, k in ordered]
        parts += [(term.data[1], _number(magnitude(term.data[1])))] * bool(term.data[1] or not parts)
        joined = " ".join(f"{'-' if k < 0 else '+'} {part}" for k, part in parts)
        return joined[2:] if joined[0] == "+" else "-" + joined[2:]
    if term.op is PRODUCT or term.op is CONTRACTION:
        factors = factors_in(term)
        plain = term.op is PRODUCT and all(indices in ((), own_indices(term.shape)) for _, indices, _ in factors)
        shown = []
        for base, indices, power in factors:
            part = f"({texts[base]})" if base.op is SUM and " " in texts[base] else texts[base]
            part += "" if plain or not indices else f"[{_letters(indices)}]"
            shown.append(part if power == 1 else f"{part} ** {_number(power)}")
        if term.op is PRODUCT:
            return " * ".join(shown)
        summed = range(len(term.shape), len(term.shape) + len(term.data[1]))
        return f"sum({_letters(summed)}: {' * '.join(shown)})"
    if term.op is HELD or term.op is RADICAND:
        return f"({args[0]})"
    if term.op is STRIDED:
        ranges = (f"{size} from {start} by {step}" for (start, step), size in zip(term.data, term.shape))
        return f"strided({args[0]}, {', '.join(ranges)})"
    attributes = attributes_of(term)
    if term.op is CONSTANT:
        value = attributes["value"].value.attrs["value"]
        return str(value.tolist()) if value.size <= 8 else f"constant{show_shape(term.shape)}"
    named = [f"{name}: {'{...}' if isinstance(value, Body) else value}" for name, value in attributes.items()]
    return f"{term.op}({', '.join(args + named)})"
