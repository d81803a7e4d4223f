"""Sizes: integers, or polynomials in named sizes, kept in a normal form so that `==` decides equality."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import TypeAlias

Monomial: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Polynomial:
    """A size with at least one name in it. Arithmetic gives a plain `int` when the names cancel."""

    terms: tuple[tuple[Monomial, int], ...]

    def __add__(self, other: Size) -> Size:
        return _collect([*self.terms, *_terms(other)])

    def __mul__(self, other: Size) -> Size:
        return _collect((tuple(sorted(m + n)), a * b) for m, a in self.terms for n, b in _terms(other))

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __str__(self) -> str:
        parts = (" * ".join(m if a == 1 and m else (str(a), *m)) for m, a in self.terms)
        return " + ".join(parts).replace("+ -", "- ").replace("- 1 * ", "- ")


Size: TypeAlias = int | Polynomial
Shape: TypeAlias = tuple[Size, ...]


def named_size(name: str) -> Polynomial:
    return Polynomial((((name,), 1),))


def product(sizes: Iterable[Size]) -> Size:
    one: Size = 1
    return reduce(mul, sizes, one)


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """`dividend / divisor` if that is a size whatever the names stand for."""
    if divisor == 0:
        return None
    quotient: Size = 0
    lead, factor = _terms(divisor)[0]
    while dividend != 0:
        monomial, coefficient = _terms(dividend)[0]
        rest = list(monomial)
        for name in lead:
            if name not in rest:
                return None
            rest.remove(name)
        if coefficient % factor:
            return None
        term = _collect([(tuple(rest), coefficient // factor)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def substitute_sizes(size: Size, values: Mapping[str, Size]) -> Size:
    total: Size = 0
    for monomial, coefficient in _terms(size):
        total += coefficient * product(values.get(name, named_size(name)) for name in monomial)
    return total


def known(shape: Iterable[Size]) -> tuple[int, ...]:
    """A shape as numbers, for code that runs only once every named size has its value."""
    sizes = tuple(shape)
    numbers = tuple(size for size in sizes if isinstance(size, int))
    assert len(numbers) == len(sizes), f"{show_shape(sizes)} has a named size"
    return numbers


def show_shape(shape: Iterable[object]) -> str:
    return f"<{', '.join(map(str, shape))}>"


def _terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Polynomial) else (((), size),)


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Size:
    sums: dict[Monomial, int] = defaultdict(int)
    for monomial, coefficient in terms:
        sums[monomial] += coefficient
    # Highest degree first, then by name: a monomial order, which long division relies on.
    kept = sorted(((m, a) for m, a in sums.items() if a), key=lambda term: (-len(term[0]), term[0]))
    return Polynomial(tuple(kept)) if kept and kept[0][0] else sums[()]
