"""Builds reshapes, slices, reversals and gathers in normal form, so that chains of them compose."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlang.ir import Shape, Size, TensorType
from tensorlang.ir.ops.indexing import GATHER
from tensorlang.ir.ops.views import IOTA, RESHAPE
from tensorlang.transforms.algebra.arithmetic import factors_of, oriented, scaled, view
from tensorlang.transforms.algebra.terms import PRODUCT, STRIDED, SUM, UNIT, Term, make, own_indices


def _without_units(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _regrouped(term: Term, shape: Shape) -> Term:
    """`term` with axes of size 1 added or dropped."""
    axes = iter(axis for axis, size in enumerate(shape) if size != 1)
    return view(term, [UNIT if size == 1 else next(axes) for size in term.shape], shape)


def broadcast(term: Term, shape: Shape) -> Term:
    added = len(shape) - len(term.shape)
    return view(term, [index if index == UNIT else index + added for index in own_indices(term.shape)], shape)


def transposed(term: Term, order: Sequence[int]) -> Term:
    indices = [UNIT if size == 1 else order.index(axis) for axis, size in enumerate(term.shape)]
    return view(term, indices, tuple(term.shape[axis] for axis in order))


def _is_multiple(term: Term) -> bool:
    return term.op is SUM and len(term.args) == 1 and not term.data[1]


def reshaped(term: Term, shape: Shape) -> Term:
    if _without_units(term.shape) == (plain := _without_units(shape)):
        return _regrouped(term, shape)
    (base,), axes = oriented([term])
    if not axes:
        return view(base, (), shape)
    if _is_multiple(term):
        return scaled(reshaped(term.args[0], shape), term.data[0][0])
    term = _regrouped(term, _without_units(term.shape))
    if term.op is RESHAPE:
        return reshaped(term.args[0], shape)
    return _regrouped(make(RESHAPE, (term,), (("shape", plain),), TensorType(term.type.dtype, plain)), shape)


def strided(term: Term, strides: Sequence[tuple[Size, int]], shape: Shape) -> Term:
    """The elements of `shape` that lie, along each axis, from a start and a step apart."""
    if _is_multiple(term):
        return scaled(strided(term.args[0], strides, shape), term.data[0][0])
    (base,), axes = oriented([term])
    inner = [(strides[axis][0], 1 if shape[axis] == 1 else strides[axis][1]) for axis in axes]
    sizes = tuple(shape[axis] for axis in axes)
    return view(_strided(base, inner, sizes), [UNIT if shape[axis] == 1 else axis for axis in axes], shape)


def _strided(base: Term, strides: list[tuple[Size, int]], shape: Shape) -> Term:
    if shape == base.shape and all(stride == (0, 1) for stride in strides):
        return base
    factors = factors_of(base)[1] if base.op is PRODUCT or base.op is STRIDED else ()
    if len(factors) == 1 and (inner := factors[0][0]).op is STRIDED and factors[0][2] == 1:
        indices = factors[0][1]
        if len(set(indices) - {UNIT}) == len(indices) - indices.count(UNIT):
            outer = [(0, 1, 1) if index == UNIT else (*strides[index], shape[index]) for index in indices]
            merged = [(a + m * b, 1 if size == 1 else m * n) for (a, m), (b, n, size) in zip(inner.data, outer)]
            whole = _strided(inner.args[0], merged, tuple(size for _, _, size in outer))
            return view(whole, [UNIT if index == UNIT or shape[index] == 1 else index for index in indices], shape)
    if base.op is RESHAPE and shape[-1] != 1:
        # The library takes a diagonal as every (n + 1)th element of the flattened matrix.
        size, matrices = shape[-1], base.args[0]
        if matrices.shape == (*shape, size) and strides == [(0, 1)] * (len(shape) - 1) + [(0, size + 1)]:
            return view(matrices, [*range(len(shape)), len(shape) - 1], shape)
    return make(STRIDED, (base,), tuple(strides), TensorType(base.type.dtype, shape))


def gathered(term: Term, positions: Sequence[Term]) -> Term:
    count, first = len(positions), positions[0]
    shape = first.shape + term.shape[count:]
    if all(p.op is IOTA and p.shape == (size,) for p, size in zip(positions, term.shape)):
        own = own_indices(shape)
        return view(term, [own[0]] * count + list(own[1:]), shape)
    if term.op is GATHER and count <= len(term.args[1].shape):
        inner = [_gather(position, positions) for position in term.args[1:]]
        return _gather(term.args[0], inner)
    return _gather(term, positions)


def _gather(term: Term, positions: Sequence[Term]) -> Term:
    type = TensorType(term.type.dtype, positions[0].shape + term.shape[len(positions) :])
    return make(GATHER, (term, *positions), (), type)
