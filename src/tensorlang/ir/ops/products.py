"""The contraction of two tensors, which is every matrix product and each step of an einsum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tensorlang.ir.node import Node, Op, refuse
from tensorlang.ir.ops.views import Mapped, full, is_finite
from tensorlang.ir.rules import Bilinear
from tensorlang.ir.sizes import Size, show_shape
from tensorlang.ir.types import Array, TensorType

Labels: TypeAlias = tuple[int, ...]
Guards: TypeAlias = tuple[bool, bool]
"""For each operand, whether it is a gradient, whose zeros give zero even against NaN or infinity."""
UNGUARDED = (False, False)


def guarded(bilinear: Callable[[Array, Array], Array], a: Array, b: Array, guards: Guards) -> Array:
    """A sum of products of `a` and `b`, taken in float64, without the terms whose guarded factor is zero."""
    if a.dtype.kind != "f":
        return bilinear(a, b)
    a, b = a.astype(np.float64), b.astype(np.float64)
    result = bilinear(a, b)
    if not any(guards) or not np.isnan(result).any():
        return result

    def occurs(*pairs: tuple[Array, Array]) -> Array:
        counts = [bilinear(p.astype(np.float64), q.astype(np.float64)) for p, q in pairs]
        return np.asarray(sum(counts)) > 0

    # Sum the finite terms, and count the others by the value that they have.
    live_a, live_b = ((x != 0) | (not guard) for x, guard in zip((a, b), guards))
    undefined = occurs(
        (np.isnan(a), live_b),
        (live_a, np.isnan(b)),
        (np.isinf(a), live_b & (b == 0)),
        (live_a & (a == 0), np.isinf(b)),
    )
    result = bilinear(np.where(np.isfinite(a), a, 0), np.where(np.isfinite(b), b, 0))
    for sign in (1, -1):
        c = sign * b
        infinite = occurs((a == np.inf, c > 0), (a == -np.inf, c < 0), (a > 0, c == np.inf), (a < 0, c == -np.inf))
        result = result + np.where(infinite, sign * np.inf, 0)
    return np.where(undefined, np.nan, result)


def needed_guards(a: Node, b: Node, guards: Guards) -> Guards:
    """A zero needs no guard against a finite constant."""
    return guards[0] and not is_finite(b), guards[1] and not is_finite(a)


def _infer_dot(a: Node, b: Node, labels: tuple[Labels, Labels, Labels], guards: Guards) -> TensorType:
    assert a.dtype is b.dtype and (a.rank, b.rank) == (len(labels[0]), len(labels[1]))
    sizes: dict[int, Size] = dict(zip(labels[0], a.shape))
    for label, size in zip(labels[1], b.shape):
        if sizes.setdefault(label, size) != size:
            shapes = f"{show_shape(a.shape)} by {show_shape(b.shape)}"
            refuse(f"cannot multiply {shapes}: {sizes[label]} is not {size}")
    return TensorType(a.dtype, tuple(sizes[label] for label in labels[2]))


def _evaluate_dot(a: Array, b: Array, labels: tuple[Labels, Labels, Labels], guards: Guards) -> Array:
    left, right, result = labels
    return guarded(lambda x, y: np.einsum(x, left, y, right, result, optimize=True), a, b, guards)


def _simplify_dot(a: Node, b: Node, labels: tuple[Labels, Labels, Labels], guards: Guards) -> Node | None:
    return full(_infer_dot(a, b, labels, guards), 0) if 0 in a.shape + b.shape else None


def _transpose_dot(
    g: Node, index: int, a: Node, b: Node, labels: tuple[Labels, Labels, Labels], guards: Guards
) -> Node:
    left, right, result = labels
    if index == 0:
        return dot(g, b, (result, right, left), (True, guards[1]))
    return dot(a, g, (left, result, right), (guards[0], True))


def _batch_dot(mapped: Mapped, a: Node, b: Node, labels: tuple[Labels, Labels, Labels], guards: Guards) -> Node:
    return dot(a, b, [(-1, *axes) if lanes else axes for lanes, axes in zip((*mapped, True), labels)], guards)


DOT = Op("dot", _infer_dot, _evaluate_dot, _simplify_dot, derivative=Bilinear(_transpose_dot), batch=_batch_dot)


def dot(a: Node, b: Node, labels: Sequence[Sequence[int]], guards: Guards = UNGUARDED) -> Node:
    """Multiply and sum. `labels` name the axes of `a`, `b` and the result, as in an einsum.

    A label stands at most once in each of the three, and in at least two of them.
    """
    numbers: dict[int, int] = {}
    normal = tuple(tuple(numbers.setdefault(label, len(numbers)) for label in axes) for axes in labels)
    return DOT(a, b, labels=normal, guards=needed_guards(a, b, guards))
