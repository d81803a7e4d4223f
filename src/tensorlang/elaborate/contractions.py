"""The intrinsics for einsum, convolutions and sliding windows."""

from __future__ import annotations

import re
from string import ascii_letters

from tensorlang.elaborate import numbers
from tensorlang.elaborate.builtins import Counts, Entries, builtin
from tensorlang.elaborate.values import Value, describe, mismatch, single
from tensorlang.ir import Node, Shape, Size, known, refuse, show_shape
from tensorlang.ir.ops import windows
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import iota, reshape, transpose

_Term = tuple[Node, str]


def _numbers(values: Entries) -> list[Node]:
    nodes = numbers.unified(values)
    if nodes[0].dtype.kind == "bool":
        mismatch("numbers", nodes[0])
    return nodes


def _subscripts(formula: str, operands: list[Node]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with `...` spelt out."""
    inputs, arrow, result = formula.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in (*terms, result)):
        refuse(f'"{formula}" is not an einsum formula', 'write one such as "ij,jk->ik"', "shape")
    if len(terms) != len(operands):
        refuse(f'"{formula}" takes {len(terms)} tensors, but is given {len(operands)}', kind="shape")
    spare, widest = "".join(letter for letter in ascii_letters if letter not in formula), 0
    for i, (term, x) in enumerate(zip(terms, operands)):
        extra = x.rank - len(term.replace("...", ""))
        if extra < 0 or (extra and "..." not in term):
            refuse(f'"{term}" does not name the axes of {show_shape(x.shape)}', kind="shape")
        terms[i], widest = term.replace("...", spare[:extra][::-1]), max(widest, extra)
    result = result if arrow else "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    result = result.replace("...", spare[:widest][::-1])
    if len(set(result)) < len(result) or not set(result) <= set("".join(terms)):
        refuse(f'each letter after the arrow in "{formula}" must stand there once, and also before it', kind="shape")
    return terms, result


def _keeping(term: _Term, needed: str) -> _Term:
    """A term summed over the letters that nothing else needs."""
    x, letters = term
    summed = [axis for axis, letter in enumerate(letters) if letter not in needed]
    return reduce(x, "add", summed), "".join(letter for letter in letters if letter in needed)


@builtin("__einsum")
def _einsum(formula: str, values: Entries) -> Node:
    operands = _numbers(values) if values else []
    subscripts, result = _subscripts(formula, operands)
    sizes: dict[str, Size] = {}
    for x, letters in zip(operands, subscripts):
        for letter, size in zip(letters, x.shape):
            if sizes.setdefault(letter, size) == 1:
                sizes[letter] = size
            elif size not in (1, sizes[letter]):
                refuse(f'in "{formula}", {letter} is both {sizes[letter]} and {size}', kind="shape")
    terms: list[_Term] = []
    for x, letters in zip(operands, subscripts):
        letters = "".join(letter for letter, size in zip(letters, x.shape) if size == sizes[letter])
        x = reshape(x, [sizes[letter] for letter in letters])
        while repeated := next((letter for letter in letters if letters.count(letter) > 1), None):
            order = sorted(range(x.rank), key=[letter != repeated for letter in letters].__getitem__)
            x = gather(transpose(x, order), [iota(sizes[repeated])] * letters.count(repeated))
            letters = repeated + letters.replace(repeated, "")
        terms.append((x, letters))
    for step in _order(terms, result):
        taken = [terms.pop(i) for i in sorted(step, reverse=True)][::-1]
        while len(taken) > 1:
            needed = result + "".join(letters for _, letters in terms + taken[2:])
            (a, left), (b, right) = _keeping(taken[0], needed + taken[1][1]), _keeping(taken[1], needed + taken[0][1])
            kept = "".join(letter for letter in dict.fromkeys(needed) if letter in left + right)
            taken[:2] = [(dot(a, b, [list(map(ord, letters)) for letters in (left, right, kept)]), kept)]
        terms += taken
    x, letters = _keeping(terms[0], result)
    return transpose(x, [letters.index(letter) for letter in result])


def _order(terms: list[_Term], result: str) -> list[tuple[int, ...]]:
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    from opt_einsum import contract_path

    shapes = [tuple(size if isinstance(size, int) else 64 for size in x.shape) for x, _ in terms]
    return list(contract_path(",".join(letters for _, letters in terms) + "->" + result, *shapes, shapes=True)[0])


def _window(shape: Shape, taps: Counts, strides: Counts, dilations: Counts, padding: Value) -> windows.Window:
    """`padding` is "SAME", "VALID", a number, or a number or a pair for each spatial axis."""
    space = tuple(map(numbers.whole, shape[1:-1]))

    def each(name: str, given: Counts) -> Counts:
        if len(given) not in (1, len(space)) or min(given) < 1:
            refuse(
                f"{name} must be one positive number, or one for each of the {len(space)} spatial axes", kind="shape"
            )
        return given * len(space) if len(given) == 1 else given

    taps, strides, dilations = each("a window's size", taps), each("strides", strides), each("dilations", dilations)
    if padding == "SAME":
        along = zip(space, taps, strides, dilations)
        totals = [max(0, (-(-n // s) - 1) * s + (k - 1) * d + 1 - n) for n, k, s, d in along]
        pairs = [(total // 2, total - total // 2) for total in totals]
    elif isinstance(padding, str) and padding != "VALID":
        refuse(f'padding is "SAME", "VALID" or numbers, not {describe(padding)}', kind="shape")
    else:
        entries = padding if isinstance(padding, tuple) else (0 if padding == "VALID" else padding,) * len(space)
        sides = [known(numbers.shape(single(entry))) for entry in entries]
        if len(sides) != len(space) or any(len(side) not in (1, 2) for side in sides):
            refuse(f"padding needs a number or a pair for each of the {len(space)} spatial axes", kind="shape")
        pairs = [(side[0], side[-1]) for side in sides]
    window = windows.Window(space, taps, strides, dilations, tuple(pairs))
    if 0 in window.places and 0 not in space:
        refuse(f"a window of {show_shape(taps)} does not fit in {show_shape(space)}", kind="shape")
    return window


@builtin("__padding")
def _padding(shape: Shape, taps: Counts, strides: Counts, dilations: Counts, padding: Value) -> Value:
    """The {before, after} of each spatial axis of an input of this shape."""
    return _window(shape, taps, strides, dilations, padding).padding


@builtin("__windows")
def _windows(x: Node, taps: Counts, strides: Counts, dilations: Counts, padding: Value) -> Node:
    """Every window of `x`, padded with zeros, as <batch, places..., taps..., channels>."""
    return windows.windows(x, _window(x.shape, taps, strides, dilations, padding))


def _kernel_taps(x: Node, kernel: Node, groups: int) -> Counts:
    if x.rank < 3 or kernel.rank != x.rank or groups < 1:
        hint = "the input is <batch, space..., channels> and the kernel <taps..., channels / groups, outputs>"
        refuse(f"cannot convolve {show_shape(x.shape)} with {show_shape(kernel.shape)}", hint, "shape")
    return tuple(map(numbers.whole, kernel.shape[:-2]))


@builtin("__conv")
def _conv(x: Value, w: Value, strides: Counts, dilations: Counts, padding: Value, groups: int) -> Node:
    x, w = numbers.unified([x, w], floating=True)
    return windows.conv(x, w, _window(x.shape, _kernel_taps(x, w, groups), strides, dilations, padding), groups)


@builtin("__convInput")
def _conv_input(
    y: Value, w: Value, space: Shape, strides: Counts, dilations: Counts, padding: Value, groups: int
) -> Node:
    """The transpose of `__conv`, from its output `y` to an input whose spatial sizes are `space`."""
    y, w = numbers.unified([y, w], floating=True)
    window = _window((1, *space, 1), _kernel_taps(y, w, groups), strides, dilations, padding)
    if y.shape[1:] != (*window.places, w.shape[-1]) or numbers.whole(w.shape[-1]) % groups:
        refuse(
            f"{show_shape(y.shape)} is not what convolving {show_shape(space)} with {show_shape(w.shape)} gives",
            kind="shape",
        )
    return windows.conv(w, y, window, groups, solve="input")
