"""Sliding windows, and the pooling that a maximum over them is."""

from __future__ import annotations

import math

import numpy as np

from tensorlang.backends.tensorflow.control import repaired
from tensorlang.backends.tensorflow.elementwise import rectified
from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, ints, op
from tensorlang.ir import Array, Node, Op, TensorType, constant, known
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.indexing import scatter
from tensorlang.ir.ops.windows import OVERLAP_ADD, WINDOWS, Window
from tensorlang.ir.types import float32, int32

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


def _corner(window: Window) -> tuple[int, ...]:
    return (0, *(low for low, _ in window.padding), 0)


def padded(x: Node, window: Window) -> Node:
    return v.pad(x, constant(0, x.dtype), _corner(window), (x.shape[0], *window.padded, x.shape[-1]))


def unpadded(x: Node, window: Window) -> Node:
    return v.slice_(x, _corner(window), (x.shape[0], *window.space, x.shape[-1]))


def _tiles(window: Window) -> bool:
    """Whether the windows cover every element exactly once."""
    covered = tuple(places * taps for places, taps in zip(window.places, window.taps))
    return window.taps == window.strides and set(window.dilations) <= {1} and covered == window.padded


def _sources(window: Window) -> Array:
    """For each place and tap, the number of the padded position that it reads."""
    rank = len(window.space)
    grid = np.indices(window.places + window.taps)
    along = [grid[i] * window.strides[i] + grid[rank + i] * window.dilations[i] for i in range(rank)]
    return np.asarray(np.ravel_multi_index(along, window.padded), np.int32)


def _interleaving(rank: int) -> list[int]:
    """The order of the axes of windows in which each axis of places is followed by its taps."""
    return [0, *(axis for i in range(1, rank + 1) for axis in (i, rank + i)), 2 * rank + 1]


@rule(WINDOWS)
def _windows(lower: Lowering, node: Node, x: Node, window: Window) -> Tensor | Node:
    if 0 in node.shape:
        return v.zeros(node.type)
    x = padded(x, window)
    if _tiles(window):
        order = _interleaving(len(window.space))
        tiles = v.reshape(x, [node.shape[axis] for axis in order])
        return v.transpose(tiles, [order.index(axis) for axis in range(node.rank)])
    flat = v.reshape(x, (x.shape[0], math.prod(window.padded), x.shape[-1]))
    return op("GatherV2", lower(flat), ints(_sources(window)), ints(1))


@rule(OVERLAP_ADD)
def _overlap_add(lower: Lowering, node: Node, x: Node, window: Window) -> Node:
    if 0 in x.shape + node.shape:
        return v.zeros(node.type)
    batch, channels = x.shape[0], x.shape[-1]
    if _tiles(window):
        total = v.transpose(x, _interleaving(len(window.space)))
    else:
        targets = _sources(window).ravel()
        terms = v.transpose(v.reshape(x, (batch, targets.size, channels)), (1, 0, 2))
        empty = v.zeros(TensorType(x.dtype, (math.prod(window.padded), batch, channels)))
        total = v.transpose(scatter(empty, terms, [constant(targets, int32)], add=True), (1, 0, 2))
    return unpadded(v.reshape(total, (batch, *window.padded, channels)), window)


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
