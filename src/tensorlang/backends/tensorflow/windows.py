"""Sliding windows, and the pooling that a maximum over them is."""

from __future__ import annotations

import math

from tensorlang.backends.expansions import overlap_by_scatter, padded, rectified, windows_by_gather
from tensorlang.backends.tensorflow.control import repaired
from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, ints, op
from tensorlang.ir import Array, Node, Op, TensorType, known
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.windows import OVERLAP_ADD, WINDOWS, Window
from tensorlang.ir.types import float32

_MAX_POOL = Op("max_pool", lambda x, window: TensorType(x.dtype, (x.shape[0], *window.places, x.shape[-1])))
"""TensorFlow's own, which passes over NaN."""


def as_planar(window: Window) -> Window:
    """A window over one axis, as one over an image of a single row."""
    space, taps, strides, dilations, padding = window
    return Window((1, *space), (1, *taps), (*strides, *strides), (1, *dilations), ((0, 0), *padding))


def padding_name(window: Window) -> str | None:
    """What TensorFlow calls this padding, if it has a name for it."""
    if window.padded == window.space:
        return "VALID"
    along = zip(window.space, window.taps, window.strides, window.dilations)
    totals = [max(0, (-(-size // s) - 1) * s + (taps - 1) * d + 1 - size) for size, taps, s, d in along]
    return "SAME" if window.padding == tuple((total // 2, total - total // 2) for total in totals) else None


@rule(WINDOWS)
def _windows(lower: Lowering, node: Node, x: Node, window: Window) -> Node:
    def gather_rows(flat: Node, sources: Array) -> Node:
        return lower.lift(op("GatherV2", lower(flat), ints(sources), ints(1)), node.type)

    return windows_by_gather(node, x, window, gather_rows)


@rule(OVERLAP_ADD)
def _overlap_add(lower: Lowering, node: Node, x: Node, window: Window) -> Node:
    return overlap_by_scatter(node, x, window)


def max_pool(lower: Lowering, x: Node, axes: tuple[int, ...]) -> Node | None:
    """The maximum of `x` along `axes`, if those are the taps of windows over an image, or of its tiles."""
    if x.dtype is not float32 or x.rank != 6 or not all(isinstance(size, int) for size in x.shape[1:]):
        return None
    if x.op is WINDOWS and axes == (3, 4) and x.attrs["window"].dilations == (1, 1):
        window = x.attrs["window"]
        image = padded(x.args[0], window)
    elif axes == (2, 4):
        rows, height, columns, width, channels = known(x.shape[1:])
        taps = (height, width)
        window = Window((rows * height, columns * width), taps, taps, (1, 1), ((0, 0), (0, 0)))
        image = v.reshape(x, (x.shape[0], *window.space, channels))
    else:
        return None

    def with_nans(pooled: Node, image: Node) -> Node:
        found = _MAX_POOL(e.convert(e.not_equal(image, image), float32), window=window)
        return e.select(e.equal(found, 0), pooled, math.nan)

    # A `relu` gives the same after pooling as before, and has less to do there. LiteRT would rather fuse it.
    inner = None if lower.target.lite else rectified(image)
    image = inner or image
    pooled = repaired(lower, _MAX_POOL(image, window=window), image, with_nans, image)
    return e.maximum(pooled, 0) if inner else pooled


@rule(_MAX_POOL)
def _max_pool(lower: Lowering, node: Node, x: Node, window: Window) -> Tensor:
    return op("MaxPool", lower(x), ksize=(1, *window.taps, 1), strides=(1, *window.strides, 1), padding="VALID")
