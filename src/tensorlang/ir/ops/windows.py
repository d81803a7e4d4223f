"""Sliding windows and convolutions. Tensors are <batch, space..., channels>, with any number of spatial axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorlang.ir.node import Node, Op, mark, refuse
from tensorlang.ir.ops.control import counter_for, loop
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.products import UNGUARDED, Guards, guarded, needed_guards
from tensorlang.ir.ops.views import Mapped, full, reshape, size_value
from tensorlang.ir.rules import Bilinear, Linear
from tensorlang.ir.sizes import known, show_shape
from tensorlang.ir.types import Array, TensorType


class Window(NamedTuple):
    """How a window of `taps` slides over `space`. Each field has an entry for each spatial axis."""

    space: tuple[int, ...]
    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    """The zeros before and after, neither negative."""

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(size + low + high for size, (low, high) in zip(self.space, self.padding))

    @property
    def places(self) -> tuple[int, ...]:
        """How many windows fit."""
        spans = ((taps - 1) * dilation + 1 for taps, dilation in zip(self.taps, self.dilations))
        return tuple(max(0, (n - span) // s + 1) for n, span, s in zip(self.padded, spans, self.strides))


def _under_tap(window: Window, tap: tuple[int, ...]) -> tuple[slice, ...]:
    along = zip(tap, window.dilations, window.strides, window.places)
    return (slice(None), *(slice(k * d, k * d + n * s, s) for k, d, s, n in along))


def _evaluate_windows(x: Array, window: Window) -> Array:
    x = np.pad(x, ((0, 0), *window.padding, (0, 0)))
    taps = np.stack([x[_under_tap(window, tap)] for tap in np.ndindex(window.taps)], -2)
    return taps.reshape(len(x), *window.places, *window.taps, x.shape[-1])


def _evaluate_overlap_add(x: Array, window: Window) -> Array:
    total = np.zeros((len(x), *window.padded, x.shape[-1]), x.dtype)
    for tap in np.ndindex(window.taps):
        total[_under_tap(window, tap)] += x[(..., *tap, slice(None))]
    return total[(slice(None), *(slice(low, low + n) for n, (low, _) in zip(window.space, window.padding)))]


def _in_one_batch(x: Node, apply: Callable[[Node], Node]) -> Node:
    """`apply` to every lane of `x`, by joining the lanes to the batch axis."""
    lanes, batch, *rest = x.shape
    result = apply(reshape(x, (lanes * batch, *rest)))
    return reshape(result, (lanes, batch, *result.shape[1:]))


WINDOWS = Op(
    "windows",
    lambda x, window: TensorType(x.dtype, (x.shape[0], *window.places, *window.taps, x.shape[-1])),
    _evaluate_windows,
    derivative=Linear(lambda g, _, x, window: overlap_add(g, window)),
    batch=lambda _, x, window: _in_one_batch(x, lambda joined: windows(joined, window)),
)
OVERLAP_ADD = Op(
    "overlap_add",
    lambda x, window: TensorType(x.dtype, (x.shape[0], *window.space, x.shape[-1])),
    _evaluate_overlap_add,
    derivative=Linear(lambda g, _, x, window: windows(g, window)),
    batch=lambda _, x, window: _in_one_batch(x, lambda joined: overlap_add(joined, window)),
)


def windows(x: Node, window: Window) -> Node:
    """Every window of `x`, as <batch, places..., taps..., channels>."""
    return WINDOWS(x, window=window)


def overlap_add(x: Node, window: Window) -> Node:
    """The transpose of `windows`: each element is added to the position that it would be read from."""
    return OVERLAP_ADD(x, window=window)


# A convolution is a form that is linear in each of an input, a kernel <taps..., inputs / groups, outputs>
# and an output. `solve` says which of the three a node gives from the other two, taken in that order,
# so that the derivatives of one convolution are convolutions.


def _infer_conv(a: Node, b: Node, solve: str, window: Window, groups: int, guards: Guards) -> TensorType:
    assert a.dtype is b.dtype
    if solve == "input":
        return TensorType(a.dtype, (b.shape[0], *window.space, a.shape[-2] * groups))
    if solve == "kernel":
        return TensorType(a.dtype, (*window.taps, known(a.shape[-1:])[0] // groups, b.shape[-1]))
    shapes = f"cannot convolve {show_shape(a.shape)} with {show_shape(b.shape)}"
    if a.shape[-1] != b.shape[-2] * groups:
        refuse(f"{shapes}: the input has {a.shape[-1]} channels, and the kernel takes {b.shape[-2] * groups}")
    if known(b.shape[-1:])[0] % groups:
        refuse(f"{shapes}: {b.shape[-1]} outputs do not split into {groups} groups")
    return TensorType(a.dtype, (a.shape[0], *window.places, b.shape[-1]))


def _evaluate_conv(a: Array, b: Array, solve: str, window: Window, groups: int, guards: Guards) -> Array:
    taps = int(np.prod(window.taps))

    def patches(x: Array) -> Array:
        return _evaluate_windows(x, window).reshape(-1, taps, groups, x.shape[-1] // groups)

    def kernel(w: Array) -> Array:
        return w.reshape(taps, w.shape[-2], groups, -1)

    def rows(y: Array) -> Array:
        return y.reshape(-1, groups, y.shape[-1] // groups)

    def contract(labels: str, p: Array, q: Array) -> Array:
        return np.asarray(np.einsum(labels, p, q, optimize=True))

    def bilinear(p: Array, q: Array) -> Array:
        if solve == "output":
            return contract("ptgc,tcgd->pgd", patches(p), kernel(q)).reshape(len(p), *window.places, -1)
        if solve == "kernel":
            return contract("ptgc,pgd->tcgd", patches(p), rows(q)).reshape(*window.taps, -1, q.shape[-1])
        spread = contract("tcgd,pgd->ptgc", kernel(p), rows(q))
        return _evaluate_overlap_add(spread.reshape(len(q), *window.places, *window.taps, -1), window)

    return guarded(bilinear, a, b, guards)


def _simplify_conv(a: Node, b: Node, solve: str, window: Window, groups: int, guards: Guards) -> Node | None:
    result = _infer_conv(a, b, solve, window, groups, guards)
    return full(result, 0) if 0 in a.shape + b.shape + result.shape else None


_ROLES = ("input", "kernel", "output")


def _transpose_conv(
    g: Node, index: int, a: Node, b: Node, solve: str, window: Window, groups: int, guards: Guards
) -> Node:
    roles = [role for role in _ROLES if role != solve]
    given = dict(zip(roles, zip((a, b), guards))) | {solve: (g, True)}
    (p, guard_p), (q, guard_q) = (given[role] for role in _ROLES if role != roles[index])
    return conv(p, q, window, groups, roles[index], (guard_p, guard_q))


def _batch_conv(mapped: Mapped, a: Node, b: Node, solve: str, window: Window, groups: int, guards: Guards) -> Node:
    def apply(p: Node, q: Node) -> Node:
        return conv(p, q, window, groups, solve, guards)

    if solve == "output" and not mapped[1]:
        return _in_one_batch(a, lambda joined: apply(joined, b))
    if solve == "input" and not mapped[0]:
        return _in_one_batch(b, lambda joined: apply(a, joined))
    # Each lane has a kernel of its own.
    count, since = size_value((a if mapped[0] else b).shape[0]), mark()
    lane = counter_for(count)
    p, q = (gather(x, [lane]) if has_lanes else x for has_lanes, x in zip(mapped, (a, b)))
    return loop(count, lane, [], [apply(p, q)], since)[1][0]


CONV = Op("conv", _infer_conv, _evaluate_conv, _simplify_conv, derivative=Bilinear(_transpose_conv), batch=_batch_conv)


def conv(a: Node, b: Node, window: Window, groups: int = 1, solve: str = "output", guards: Guards = UNGUARDED) -> Node:
    """The "output" from (input, kernel), the "input" from (kernel, output) or the "kernel" from (input, output)."""
    return CONV(a, b, solve=solve, window=window, groups=groups, guards=needed_guards(a, b, guards))
