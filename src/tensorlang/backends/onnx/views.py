"""The primitives that make or rearrange elements."""

from __future__ import annotations

from functools import reduce

from tensorlang.backends.expansions import spaced
from tensorlang.backends.onnx.operators import cast, on_widened, op, rule, sizes, widened
from tensorlang.ir import DType, Node, Polynomial, Shape, Size, TensorType
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.effects import RANDOM_BITS
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import int64


@rule(v.IOTA)
def _iota(node: Node, count: Size, dtype: DType) -> Node:
    return cast(op("Range", TensorType(int64, node.shape), *(v.size_value(n, int64) for n in (0, count, 1))), dtype)


@rule(v.SIZE)
def _size(node: Node, size: Polynomial, dtype: DType) -> Node:
    """The writer knows each named size as an `int64`."""
    terms = (
        reduce(e.mul, (v.size_value(named_size(name), int64) for name in names), v.size_value(coefficient, int64))
        for names, coefficient in size.terms
    )
    return cast(reduce(e.add, terms), dtype)


@rule(RANDOM_BITS)
def _random_bits(node: Node, stream: Node, shape: Shape) -> Node:
    assert node.op.expand
    return node.op.expand(stream, shape)


@rule(v.BROADCAST)
def _broadcast(node: Node, x: Node, shape: Shape) -> Node:
    return on_widened("Expand", node.type, x, sizes(shape))


@rule(v.RESHAPE)
def _reshape(node: Node, x: Node, shape: Shape) -> Node:
    """ONNX works out one named size by itself, which saves reading shapes at every call."""
    if sum(isinstance(size, Polynomial) for size in shape) == 1 and 0 not in shape:
        shape = tuple(size if isinstance(size, int) else -1 for size in shape)
    return op("Reshape", node.type, x, sizes(shape), allowzero=int(-1 not in shape))


@rule(v.TRANSPOSE)
def _transpose(node: Node, x: Node, order: tuple[int, ...]) -> Node:
    return op("Transpose", node.type, x, perm=order)


@rule(v.REVERSE)
def _reverse(node: Node, x: Node, axes: tuple[int, ...]) -> Node:
    back, past_the_start = sizes([-1] * len(axes)), sizes([int64.limits[0]] * len(axes))
    return op("Slice", node.type, x, back, past_the_start, sizes(axes), back)


@rule(v.CONCAT)
def _concat(node: Node, *parts: Node, axis: int) -> Node:
    return op("Concat", node.type, *(part for part in parts if part.shape[axis] != 0), axis=axis)


@rule(v.SLICE)
def _slice(node: Node, x: Node, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Node:
    axes = [axis for axis in range(x.rank) if shape[axis] != x.shape[axis]]
    bounds = [(starts[axis], starts[axis] + shape[axis] * steps[axis], axis, steps[axis]) for axis in axes]
    return op("Slice", node.type, x, *map(sizes, zip(*bounds)))


@rule(v.PAD)
def _pad(node: Node, x: Node, fill: Node, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Node:
    if 0 in x.shape:
        return v.broadcast(fill, shape)
    for axis, step in enumerate(steps):
        if step > 1:
            x = spaced(x, fill, axis, step)
    ends = [outer - inner - start for start, inner, outer in zip(starts, x.shape, shape)]
    return on_widened("Pad", node.type, x, sizes([*starts, *ends]), widened("Pad", fill))
