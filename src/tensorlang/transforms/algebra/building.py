"""Applies any operation to terms, and with that maps a function over a graph of them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlang.diagnostics import Origin
from tensorlang.ir import CONSTANT, Array, Node, Op, TensorType, at, constant, current_origin
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import GATHER
from tensorlang.ir.ops.reductions import REDUCE
from tensorlang.ir.ops.views import RESHAPE
from tensorlang.transforms.algebra import arithmetic as a
from tensorlang.transforms.algebra import views
from tensorlang.transforms.algebra.coefficients import magnitude, meant
from tensorlang.transforms.algebra.terms import (
    CONTRACTION,
    HELD,
    LOCAL,
    PRODUCT,
    RADICAND,
    STRIDED,
    SUM,
    UNIT,
    Body,
    Named,
    Term,
    attributes_of,
    bodies_of,
    make,
    subterms,
)


def known(node: Node) -> Term:
    """A constant. Two with the same elements are one term, whatever their size."""
    value: Array = node.attrs["value"]
    flat = value.reshape(-1)
    if node.dtype.is_float and flat.size and flat[0] == flat[-1] and (flat == flat[0]).all():  # noqa: SIM102
        if (number := meant(float(flat[0]), node.dtype)) is not None:
            return a.number(number, node.type)
    digest = hashlib.sha256(flat.view(np.uint8).data).hexdigest()
    return make(CONSTANT, (), (("value", Named(digest, digest, node)),), node.type)


def applied(op: Op, args: Sequence[Term], data: Any, type: TensorType) -> Term:
    """A primitive of the IR other than those that sums, products and transposes take in."""
    if op is e.select and args[1] is args[2]:
        return args[1]
    if op is e.pow_ and (power := a.number_in(args[1])) is not None and magnitude(power) <= a.HIGHEST_POWER:
        return a.product([(args[0], power)], type)
    if op.elementwise:
        numbers = [a.number_in(arg) for arg in args]
        if None not in numbers:
            scalars = [constant(float(x or 0), arg.type.dtype) for x, arg in zip(numbers, args)]
            return a.view(known(op(*scalars, **dict(data))), (), type.shape)
        return a.pointwise(op, args, data, type.dtype)
    if op is RESHAPE:
        return views.reshaped(args[0], type.shape)
    if op is GATHER:
        return views.gathered(args[0], args[1:])
    if op is REDUCE:
        return _reduced(args[0], **dict(data))
    return make(op, tuple(args), data, type)


def _reduced(term: Term, combine: str, axes: tuple[int, ...]) -> Term:
    kept = [axis for axis in range(len(term.shape)) if axis not in axes]
    if combine == "add" and term.type.dtype.is_float:
        return a.contracted([(term, range(len(term.shape)))], kept)
    shape = tuple(term.shape[axis] for axis in kept)
    (base,), order = a.oriented([term])
    if not set(axes) <= set(order):
        base, order = term, tuple(range(len(term.shape)))
    left = [axis for axis in order if axis not in axes]
    data = ("axes", tuple(sorted(order.index(axis) for axis in axes))), ("combine", combine)
    result = make(REDUCE, (base,), data, TensorType(term.type.dtype, tuple(term.shape[axis] for axis in left)))
    return a.view(result, [UNIT if term.shape[axis] == 1 else kept.index(axis) for axis in left], shape)


def rebuilt(term: Term, args: Sequence[Term], widest: int = a.WIDEST) -> Term:
    """`term` on other operands of the same types."""
    if tuple(args) == term.args:
        return term
    if term.op is SUM:
        return a.total(list(zip(args, term.data[0])), term.type, term.data[1], widest)
    if term.op is PRODUCT or term.op is CONTRACTION:
        entries, sizes = (term.data, ()) if term.op is PRODUCT else term.data
        shape = term.shape + sizes
        operands = [(a.view(arg, indices, shape), power) for arg, (indices, power) in zip(args, entries)]
        whole = a.product(operands, TensorType(term.type.dtype, shape))
        return a.summed(whole, len(term.shape)) if sizes else whole
    if term.op is STRIDED:
        return views.strided(args[0], term.data, term.shape)
    if term.op is HELD:
        return a.held(args[0])
    if term.op is RADICAND:
        return args[0]  # which its power wraps again
    attributes = attributes_of(term)
    if bodies := bodies_of(term):
        order = captured_order(args, next(iter(bodies.values())).captured)
        if order != sorted(order):
            args = [*args[: len(args) - len(order)], *(args[i] for i in order)]
            attributes |= {name: _reordered(body, order) for name, body in bodies.items()}
    return applied(term.op, args, tuple(attributes.items()), term.type)


def captured_order(args: Sequence[Term], count: int) -> list[int]:
    """The positions, counted from the end, that sort the last `count` operands."""
    return sorted(range(-count, 0), key=lambda i: args[i].order)


def _reordered(body: Body, order: Sequence[int]) -> Body:
    count = len(body.params)
    olds = [*range(count - len(order)), *(count + i for i in order)]
    types = [body.params[old][0] for old in olds]
    moves = {make(LOCAL, (), old, type): make(LOCAL, (), new, type) for new, (old, type) in enumerate(zip(olds, types))}
    return Body(tuple(body.params[old] for old in olds), tuple(all_substituted(body.results, moves)), body.captured)


def all_substituted(
    roots: Sequence[Term], replacements: Mapping[Term, Term], origin: Origin | None = None
) -> list[Term]:
    """What is made anew belongs to `origin`, or else to the source of what it replaces."""
    new = dict(replacements)
    for term in subterms(roots, new.__contains__):
        with at(origin or term.origin):
            new[term] = rebuilt(term, [new[arg] for arg in term.args])
    return [new[root] for root in roots]


def substituted(root: Term, replacements: Mapping[Term, Term]) -> Term:
    return all_substituted([root], replacements, current_origin())[0]


Change = Callable[[Term, Term], Term]
"""Takes a term on its changed operands, and the term as it was, and gives an equal one."""


def mapped(
    roots: Sequence[Term], change: Change, inside: Callable[..., list[Term]], widest: int = a.WIDEST
) -> list[Term]:
    """`roots` with each term changed, operands first. `inside` gives the new results of a body from the old."""
    new: dict[Term, Term] = {}
    for old in subterms(roots):
        with at(old.origin):
            term = rebuilt(old, [new[arg] for arg in old.args], widest)
            if bodies := bodies_of(old) and bodies_of(term):
                changed = {name: replace(body, results=tuple(inside(body.results))) for name, body in bodies.items()}
                term = make(term.op, term.args, tuple((attributes_of(term) | changed).items()), term.type)
            new[old] = change(term, old)
    return [new[root] for root in roots]
