"""ONNX's operators as IR nodes, and the table of rules that lead to them.

A rule takes a node, its operands and its attributes, and gives a node that means the same: an operator, or other
primitives that are restated in turn. It may look past its operands: what it passes over is never written.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tensorlang.backends.rules import Rules
from tensorlang.ir import DTYPES, DType, Node, Op, Shape, Size, TensorType, constant
from tensorlang.ir.ops.views import concat, reshape, size_value
from tensorlang.ir.types import bfloat16, float32, int64

RULES: Rules[Node] = Rules()
rule = RULES.register

OPERATOR = Op("onnx", lambda *_, kind, gives, captured, **__: gives)
"""The last `captured` operands are not inputs. They stand for the last parameters of its graphs."""
SEVERAL = Op("several", lambda *values: tuple(x.type for x in values))
"""What a rule gives for a primitive with several results."""

_WIDE = "int32 int64 float32 float64"
_KERNELS = {
    "Neg": f"int8 {_WIDE}",
    "Where": f"uint8 {_WIDE}",
    "Pad": f"bool uint8 {_WIDE}",
    "Expand": f"bool uint8 int8 uint16 int16 uint32 uint64 float16 {_WIDE}",
    "Max": f"{_WIDE} uint64",
    "Min": f"{_WIDE} uint64",
    "ReduceMax": f"uint8 {_WIDE}",
    "ReduceMin": f"uint8 {_WIDE}",
    **dict.fromkeys(("ReduceSum", "ReduceProd", "CumSum", "TopK", "MatMul", "ScatterElements"), _WIDE),
}
"""The element types that ONNX Runtime takes, where those are fewer than all but the half-precision ones."""


def op(
    kind: str, gives: TensorType | tuple[TensorType, ...], *inputs: Node, captured: int = 0, **attributes: Hashable
) -> Node:
    return OPERATOR(*inputs, kind=kind, gives=gives, captured=captured, **attributes)


def cast(x: Node, dtype: DType) -> Node:
    """ONNX's conversion, which wraps integers but is undefined for a float out of an integer's range."""
    if x.dtype is dtype:
        return x
    if bfloat16 in (x.dtype, dtype) and float32 not in (x.dtype, dtype):
        x = cast(x, float32)
    return op("Cast", TensorType(dtype, x.shape), x, to=dtype)


def widened(kind: str, x: Node) -> Node:
    """`x` in a type that the operator takes. That keeps every value, except that `uint64` may wrap into `int64`."""
    if kind not in _KERNELS:
        return cast(x, x.dtype.wide)
    taken = [DTYPES[name] for name in _KERNELS[kind].split()]
    wider = (dtype for dtype in taken if dtype.kind in ("int", "float") and dtype.bytes > x.dtype.bytes)
    fitting = (dtype for dtype in wider if dtype.is_float == x.dtype.is_float)
    return x if x.dtype in taken else cast(x, next(fitting, int64))


def on_widened(kind: str, gives: TensorType, x: Node, *others: Node, **attributes: Hashable) -> Node:
    """An operator whose result has the element type of its first input."""
    x = widened(kind, x)
    return cast(op(kind, TensorType(x.dtype, gives.shape), x, *others, **attributes), gives.dtype)  # type: ignore[arg-type]


def sizes(shape: Shape | Sequence[Size]) -> Node:
    """An `int64` vector."""
    if all(isinstance(size, int) for size in shape):
        return constant(list(shape), int64)
    return concat([reshape(size_value(size, int64), (1,)) for size in shape], 0)
