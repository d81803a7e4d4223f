"""Reductions, pooling, running totals and sorting."""

from __future__ import annotations

import math

from tensorlang.backends.expansions import padded
from tensorlang.backends.onnx.control import repaired
from tensorlang.backends.onnx.operators import cast, on_widened, op, rule, sizes, widened
from tensorlang.backends.onnx.products import sliding
from tensorlang.ir import Node, TensorType, constant, known, mark, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.control import RESULT, while_loop
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.reductions import ARGSORT, CUMULATE, REDUCE, cumulate, reduce
from tensorlang.ir.ops.windows import WINDOWS, Window, windows
from tensorlang.ir.sizes import product
from tensorlang.ir.types import boolean, float32, int32, int64, uint8, uint64

_REDUCTIONS = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}
_TOP_BIT = 1 << 63


def _in_order(x: Node) -> Node:
    """`uint64` as signed integers that compare alike."""
    return cast(e.xor(x, _TOP_BIT), int64) if x.dtype is uint64 else x


@rule(REDUCE)
def _reduce(node: Node, x: Node, combine: str, axes: tuple[int, ...]) -> Node:
    if x.dtype is boolean:
        return e.not_equal(reduce(cast(x, uint8), "min" if combine == "and" else "max", axes), 0)
    if combine in ("max", "min"):
        return (combine == "max" and _max_pool(node, x, axes)) or _extreme(node.type, x, combine, axes)
    if x.dtype.is_float:
        return on_widened(_REDUCTIONS[combine], node.type, x, sizes(axes), keepdims=0)
    # ONNX Runtime's reductions of integers saturate, where ours wrap.
    count = product(x.shape[axis] for axis in axes)
    rows = v.reshape(v.transpose(x, [*(a for a in range(x.rank) if a not in axes), *axes]), (*node.shape, count))
    rows = v.concat([v.full(TensorType(x.dtype, (*node.shape, 1)), int(combine == "mul")), rows], node.rank)
    return v.reshape(v.slice_axis(cumulate(rows, combine), node.rank, count, 1), node.shape)


def _extreme(gives: TensorType, x: Node, combine: str, axes: tuple[int, ...]) -> Node:
    """ONNX does not say what becomes of NaN."""
    if x.dtype is uint64:
        return e.xor(cast(reduce(_in_order(x), combine, axes), uint64), _TOP_BIT)
    found = on_widened(_REDUCTIONS[combine], gives, x, sizes(axes), keepdims=0)
    return e.select(reduce(e.not_equal(x, x), "or", axes), math.nan, found) if x.dtype.is_float else found


def _max_pool(node: Node, x: Node, axes: tuple[int, ...]) -> Node | None:
    """The maximum of `x` along `axes`, if those are the taps of windows over an image, or of its tiles."""
    rank = len(axes)
    if x.dtype is not float32 or x.rank != 2 * rank + 2 or not all(isinstance(size, int) for size in x.shape[1:]):
        return None
    taps_axes = tuple(range(rank + 1, 2 * rank + 1))
    if x.op is WINDOWS and axes == taps_axes:
        window, image = x.attrs["window"], padded(x.args[0], x.attrs["window"])
    elif rank > 1 and axes == tuple(range(2, x.rank, 2)):
        taps, places = known(x.shape[2:-1:2]), known(x.shape[1:-1:2])
        window = Window(tuple(t * p for t, p in zip(taps, places)), taps, taps, (1,) * rank, ((0, 0),) * rank)
        image = v.reshape(x, (x.shape[0], *window.space, x.shape[-1]))
    else:
        return None
    window = window._replace(space=window.padded, padding=((0, 0),) * rank)
    inner, margins = _margins(image, window)

    def exactly(inner: Node) -> Node:
        starts = (0, *(low for low, _ in margins), 0)
        whole = v.pad(inner, constant(-math.inf, float32), starts, image.shape)
        return _extreme(node.type, windows(whole, window), "max", taps_axes)

    # `MaxPool` passes over NaN, and never gives minus infinity. The choice is made with the channels first, where
    # the runtime has them, so that no transpose is left between the layers.
    def first(x: Node) -> Node:
        return v.move_axis(x, rank + 1, 1)

    def last(x: Node) -> Node:
        return v.move_axis(x, 1, rank + 1)

    quick = sliding("MaxPool", node.shape, inner, window=window._replace(padding=margins))
    return last(repaired(first(quick), first(inner), lambda x: first(exactly(last(x))), first(inner)))


def _margins(image: Node, window: Window) -> tuple[Node, tuple[tuple[int, int], ...]]:
    """An image without the padding that `MaxPool` can add by itself, and that padding."""
    if (
        image.op is v.PAD
        and v.filled_with(image.args[1]) == -math.inf
        and {*image.attrs["steps"], *window.dilations} == {1}
    ):
        inner, starts = image.args[0], image.attrs["starts"]
        margins = tuple((low, outer - low - size) for low, size, outer in zip(starts, inner.shape, image.shape))
        if margins[0] == margins[-1] == (0, 0) and all(max(m) < taps for m, taps in zip(margins[1:], window.taps)):
            return inner, margins[1:-1]
    return image, window.padding


@rule(CUMULATE)
def _cumulate(node: Node, x: Node, combine: str) -> Node:
    if combine == "add":
        return on_widened("CumSum", node.type, x, constant(-1, int64))
    # Each round takes in the total from twice as far back.
    first, length = v.move_axis(e.convert(x, x.dtype.wide), x.rank - 1, 0), v.size_value(x.shape[-1])
    since = mark()
    going, reach, totals = param(TensorType(boolean)), param(TensorType(int32)), param(first.type)
    back = e.sub(v.iota(x.shape[-1]), reach)
    reaches = v.reshape(e.less_equal(0, back), first.shape[:1] + (1,) * (x.rank - 1))
    carries = [
        (going, e.less(1, length), e.less(reach, e.sub(length, reach))),
        (reach, constant(1, int32), e.mul(reach, 2)),
        (
            totals,
            first,
            e.select(reaches, e.ELEMENTWISE[combine](totals, gather(totals, [e.maximum(back, 0)])), totals),
        ),
    ]
    return e.convert(v.move_axis(while_loop(carries, since)[2], 0, x.rank - 1), x.dtype)


def _ascending(keys: Node) -> Node:
    """`TopK` is stable."""
    keys = widened("TopK", keys)
    return RESULT(
        op("TopK", (keys.type, TensorType(int64, keys.shape)), keys, sizes(keys.shape[-1:]), largest=0), index=1
    )


@rule(ARGSORT)
def _argsort(node: Node, x: Node) -> Node:
    if not x.dtype.is_float:
        return cast(_ascending(_in_order(x)), int32)

    def taken(values: Node, order: Node) -> Node:
        return op("GatherElements", values.type, values, order, axis=-1)

    # NaN sorts as infinity, and then a second pass puts it last.
    undefined = e.not_equal(x, x)
    order = _ascending(e.select(undefined, math.inf, x))
    return cast(taken(order, _ascending(taken(undefined, order))), int32)
