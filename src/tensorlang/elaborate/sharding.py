"""`shard`, and the sharding of a trainer's batch."""

from __future__ import annotations

from tensorlang.elaborate.builtins import Whole, builtin
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Value, map_leaves
from tensorlang.ir import CONSTANT, Node, refuse
from tensorlang.ir.node import SMALL_CONSTANT
from tensorlang.ir.ops.markers import SHARD
from tensorlang.ir.ops.views import filled_with


@builtin("shard")
def _shard(x: Node, axis: int = 0) -> Node:
    """`x`, split along `axis` over the devices when there are several. As a first value, it splits the variable."""
    if not -x.rank <= axis < x.rank:
        refuse(f"cannot shard {x.type} along axis {axis}: it has rank {x.rank}")
    return SHARD(x, axis=axis % x.rank)


@builtin("__shardBatch")
def _shard_batch(cx: Context, inputs: Whole) -> Value:
    """Shard each tensor's first axis, unless the user chose another. What the compiler could fold is left alone."""

    def shard(leaf: Value) -> Value:
        if not isinstance(leaf, Node) or not leaf.rank or leaf.op is SHARD or filled_with(leaf) is not None:
            return leaf
        is_small = leaf.op is CONSTANT and leaf.attrs["value"].size <= SMALL_CONSTANT
        return leaf if is_small else SHARD(leaf, axis=0)

    return map_leaves(cx.snapshot(inputs), shard)
