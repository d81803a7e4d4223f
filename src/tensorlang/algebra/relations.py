"""Goals for miniKanren over terms: the laws of `simplify` as relations, and patterns with logic variables.

A term is an atom to `unify`, since equal terms are one object. These goals are what look inside one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tensorlang.algebra.forms import library_context
from tensorlang.api.functions import Function
from tensorlang.elaborate import values
from tensorlang.elaborate.laws import Laws, Side
from tensorlang.elaborate.operators import binary
from tensorlang.host.extras import require
from tensorlang.transforms.algebra import arithmetic
from tensorlang.transforms.algebra.laws import Law, complete, instance, neighbours
from tensorlang.transforms.algebra.reading import Reader
from tensorlang.transforms.algebra.terms import CONTRACTION, PRODUCT, SUM, Term, factors_in

if not TYPE_CHECKING:
    require("kanren", "algebra", "`tensorlang.algebra.relations`")

from unification import Var, isvar, reify, unify

Goal: TypeAlias = Callable[[Any], Iterator[Any]]

MOST_FORMS = 200


def _operator(symbol: str, swapped: bool = False) -> Callable[[Any, Any], Expression]:
    def operator(self: Any, other: Any) -> Expression:
        other = other.item() if isinstance(other, np.number) else other
        if not isinstance(other, Expression | Var | Term | int | float):
            raise TypeError(f"a pattern is arithmetic on unknowns, terms and numbers, not {type(other).__name__}")
        return Expression(symbol, (other, self) if swapped else (self, other))

    return operator


class _Arithmetic:
    __add__, __sub__, __mul__, __truediv__, __matmul__, __pow__ = map(_operator, ("+", "-", "*", "/", "@", "**"))
    __radd__, __rsub__, __rmul__, __rtruediv__, __rmatmul__ = (_operator(symbol, True) for symbol in "+-*/@")
    __rpow__ = _operator("**", True)

    def __neg__(self) -> Expression:
        return Expression("*", (self, -1))


class Expression(_Arithmetic):
    """Arithmetic on logic variables, terms and numbers."""

    def __init__(self, symbol: str, operands: tuple[Any, Any]) -> None:
        self.symbol, self.operands = symbol, operands


class Unknown(Var, _Arithmetic):  # type: ignore[misc]
    """A logic variable that arithmetic can be done on."""


def unknowns(count: int) -> list[Unknown]:
    return [Unknown(Var().token) for _ in range(count)]


def _unified(pairs: Iterable[tuple[Any, Any]], state: Any) -> Iterator[Any]:
    return (new for u, v in pairs if (new := unify(u, v, state)) is not False)


def _known(value: Any, state: Any, goal: str) -> Term:
    if not isinstance(term := reify(value, state), Term):
        raise TypeError(f"`{goal}` needs a term here, not {term!r}: put the goal that finds it first")
    return term


def _leaves(expression: Any) -> Iterator[Any]:
    if isinstance(expression, Expression):
        for operand in expression.operands:
            yield from _leaves(operand)
    elif not isinstance(expression, int | float):
        yield expression


def _computed(expression: Any, given: dict[Any, values.Value]) -> values.Value:
    if isinstance(expression, Expression):
        return binary(expression.symbol, *(_computed(operand, given) for operand in expression.operands))
    return given.get(expression, expression)


def _side(pattern: Any) -> tuple[Side, Sequence[Any]]:
    if isinstance(pattern, tuple) and pattern and isinstance(f := pattern[0], Function):
        return Side(f._runtime.session.cx, f._function, len(pattern) - 1, Reader([])), pattern[1:]
    slots = list(dict.fromkeys(_leaves(pattern)))
    function = values.Builtin(name="pattern", run=lambda _, __, args, ___: _computed(pattern, dict(zip(slots, args))))
    return Side(library_context(), function, len(slots), Reader([])), slots


def matcho(pattern: Any, term: Any) -> Goal:
    """`pattern` is `term`, up to the normal form. It is arithmetic on unknowns and terms, or `(function, inputs...)`.

    With `term` known this finds the unknowns, in every way. With the unknowns known it builds `term`.
    """
    side, slots = _side(pattern)

    def goal(state: Any) -> Iterator[Any]:
        if isvar(reify(term, state)):
            built = instance(side, [_known(slot, state, "matcho") for slot in slots], needed=True)
            return _unified([(term, built)], state)
        target, present = _known(term, state, "matcho"), reify(tuple(slots), state)
        given = {i: _known(x, state, "matcho") for i, x in enumerate(present) if not isvar(x)}
        form = side.pattern(target.type.dtype)
        proposals = complete(side, form.exactly(target, given)) if form else ()
        return _unified(((present, found) for found in proposals if instance(side, found) is target), state)

    return goal


def _both_ways(laws: Any) -> list[Law]:
    """The laws of a program, or the built-in ones, and their reverses."""
    if laws is None:
        library = Laws(library_context(), Reader([])).library
        forward = [law for name in ("stable", "solving", "rearranging") for law in library(name)]
    else:
        forward = list(_user_laws(laws))
    return forward + [law.reversed() for law in forward]


def _user_laws(laws: Any) -> Iterator[Law]:
    if hasattr(laws, "keys") and {"from", "to"} <= set(laws.keys()):
        sides = {name: laws[name]._function for name in laws}
        yield Laws(laws["from"]._runtime.session.cx, Reader([])).law(sides["from"], sides["to"], sides.get("when"))
    elif isinstance(laws, Iterable) and not isinstance(laws, str):
        for entry in laws:
            yield from _user_laws(entry)
    else:
        raise TypeError(f"`laws` holds what `law[...]` gives in a program, not {type(laws).__name__}")


def _symmetric(name: str, u: Any, v: Any, related: Callable[[Term], Iterable[Term]]) -> Goal:
    def goal(state: Any) -> Iterator[Any]:
        known, other = (v, u) if isvar(reify(u, state)) else (u, v)
        return _unified(((other, found) for found in related(_known(known, state, name))), state)

    return goal


def lawo(u: Any, v: Any, laws: Any = None) -> Goal:
    """One use of a law, in either direction and anywhere in the term, turns `u` into `v`. One must be known."""
    both = _both_ways(laws)
    return _symmetric("lawo", u, v, lambda term: dict.fromkeys(neighbours(term, both)))


def equalo(u: Any, v: Any, laws: Any = None, most: int = MOST_FORMS) -> Goal:
    """`u` and `v` are equal by the laws. One must be known, and the `most` forms nearest to it are tried."""
    both = _both_ways(laws)

    def forms(first: Term) -> Iterator[Term]:
        yield first
        seen, pending = {first}, deque([first])
        while pending:
            for form in neighbours(pending.popleft(), both):
                if form not in seen:
                    seen.add(form)
                    pending.append(form)
                    yield form

    return _symmetric("equalo", u, v, lambda term: islice(forms(term), most))


def applyo(name: Any, operands: Any, term: Any) -> Goal:
    """The known `term` applies the operation `name`, such as "sum", "product" or "exp", to the tuple `operands`."""

    def goal(state: Any) -> Iterator[Any]:
        known = _known(term, state, "applyo")
        return _unified([((name, operands), (known.op.name, _operands(known)))], state)

    return goal


def _operands(term: Term) -> tuple[Term, ...]:
    """With their coefficients and powers."""
    if term.op is SUM:
        addends, constant = arithmetic.addends_of(term)
        numbers = [arithmetic.number(constant, term.type)] * bool(constant and addends)
        return *(arithmetic.scaled(x, k) for x, k in addends), *numbers
    if term.op is PRODUCT or term.op is CONTRACTION:
        return tuple(arithmetic.product([(base, power)], base.type) for base, _, power in factors_in(term))
    return term.args
