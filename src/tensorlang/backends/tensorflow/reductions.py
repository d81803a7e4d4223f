"""Reductions, running totals and sorting."""

from __future__ import annotations

from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, cast, ints, op, operation
from tensorlang.backends.tensorflow.windows import max_pool
from tensorlang.ir import DTYPES, Node, TensorType, constant, mark, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import while_loop
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.reductions import ARGSORT, CUMULATE, REDUCE
from tensorlang.ir.ops.views import iota, move_axis, size_value, zeros
from tensorlang.ir.sizes import product
from tensorlang.ir.types import boolean, float64, int32

_REDUCTIONS = {"add": "Sum", "mul": "Prod", "max": "Max", "min": "Min", "and": "All", "or": "Any"}
_LONGEST_SERIAL_SUM = 1024


@rule(REDUCE)
def _reduce(lower: Lowering, node: Node, x: Node, combine: str, axes: tuple[int, ...]) -> Tensor | Node:
    if combine == "max" and (pooled := max_pool(lower, x, axes)):
        return pooled
    # TensorFlow sums pairwise only along the last axes. Along others, a long sum needs more precision.
    terms = product(x.shape[axis] for axis in axes)
    serial = axes[0] < x.rank - len(axes) and not (isinstance(terms, int) and terms <= _LONGEST_SERIAL_SUM)
    dtype = float64 if combine == "add" and x.dtype.is_float and serial and not lower.target.lite else x.dtype.wide
    return cast(op(_REDUCTIONS[combine], cast(lower(x), dtype), ints(axes)), x.dtype)


@rule(CUMULATE)
def _cumulate(lower: Lowering, node: Node, x: Node, combine: str) -> Tensor | Node:
    if 0 in x.shape:
        return x
    if combine in ("add", "mul"):
        dtype = float64 if x.dtype.is_float and not lower.target.lite else x.dtype.wide
        return cast(op("Cumsum" if combine == "add" else "Cumprod", cast(lower(x), dtype), ints(-1)), x.dtype)
    # The rest can count an element twice, so each round takes in the total from twice as far back.
    first, length, since = move_axis(x, x.rank - 1, 0), size_value(x.shape[-1]), mark()
    going, reach, totals = param(TensorType(boolean)), param(TensorType(int32)), param(first.type)
    earlier = gather(totals, [e.maximum(e.sub(iota(x.shape[-1]), reach), 0)])
    carries = [
        (going, e.less(1, length), e.less(reach, e.sub(length, reach))),
        (reach, constant(1, int32), e.mul(reach, 2)),
        (totals, first, e.ELEMENTWISE[combine](totals, earlier)),
    ]
    return move_axis(while_loop(carries, since)[2], 0, x.rank - 1)


@rule(ARGSORT)
def _argsort(lower: Lowering, node: Node, x: Node) -> Tensor | Node:
    """`TopKV2` is stable, but descends and has no place for NaN. So it gets integers in the opposite order."""
    if 0 in x.shape:
        return zeros(node.type)
    if x.dtype.is_float:
        x = e.convert(x, x.dtype.wide)
        integer = DTYPES[f"int{8 * x.dtype.bytes}"]
        magnitude = e.bitcast(e.abs_(x), integer)
        signed = e.select(e.less(e.bitcast(x, integer), 0), magnitude, e.neg(magnitude))
        keys = e.select(e.equal(x, x), signed, integer.limits[0])
    else:
        keys = e.sub(sum(x.dtype.limits), x)
    return operation("TopKV2", lower(keys), lower.size(x.shape[-1])).outputs[1]
