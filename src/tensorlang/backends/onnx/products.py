"""Contractions and convolutions, as `MatMul`, `Conv` and `ConvTranspose` wherever one fits."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tensorlang.backends.expansions import Bilinear, as_matrices, guarded, over_windows, unpadded
from tensorlang.backends.onnx.control import repaired
from tensorlang.backends.onnx.operators import cast, op, rule, widened
from tensorlang.ir import Node, Shape, TensorType, constant
from tensorlang.ir.ops.products import DOT, Guards, Labels, dot
from tensorlang.ir.ops.views import move_axis, pad, reshape, transpose
from tensorlang.ir.ops.windows import CONV, Window, conv
from tensorlang.ir.sizes import product
from tensorlang.ir.types import float32


def _general(bilinear: Bilinear, a: Node, b: Node, guards: Guards) -> Node | None:
    """The product in terms of unguarded ones in a type that ONNX Runtime multiplies. None if it is one already."""
    if (p := widened("MatMul", a)) is not a:
        q = widened("MatMul", b)
        return cast(_general(bilinear, p, q, guards) or bilinear(p, q), a.dtype)
    if not any(guards):
        return None
    quick = bilinear(a, b)
    return repaired(quick, quick, lambda p, q: guarded(bilinear, p, q, guards), a, b)


@rule(DOT)
def _dot(node: Node, a: Node, b: Node, labels: tuple[Labels, Labels, Labels], guards: Guards) -> Node:
    if general := _general(lambda p, q: dot(p, q, labels), a, b, guards):
        return general
    (a, left), (b, right), batch, rows, columns, summed = as_matrices(a, b, labels)
    sizes, result = dict(zip((*left, *right), a.shape + b.shape)), labels[2]
    # Without a batch, `MatMul` takes the leading axes as they are, and so the bias that follows can join it.
    outer = [[label] for label in batch or rows[:-1]]
    last_rows = rows if batch else rows[-1:]

    def shape(groups: Sequence[list[int]]) -> Shape:
        return tuple(product(sizes[label] for label in group) for group in groups)

    def matrices(x: Node, axes: Labels, *groups: list[int]) -> Node:
        return reshape(transpose(x, [axes.index(label) for group in groups for label in group]), shape(groups))

    p, q = matrices(a, left, *outer, last_rows, summed), matrices(b, right, *outer[: len(batch)], summed, columns)
    made = op("MatMul", TensorType(a.dtype, shape([*outer, last_rows, columns])), p, q)
    order = batch + rows + columns
    return transpose(reshape(made, [sizes[label] for label in order]), [order.index(label) for label in result])


def sliding(kind: str, shape: Shape, image: Node, *others: Node, window: Window, **attributes: Hashable) -> Node:
    """An operator over windows, whose image and result have their channels last. Runtimes cancel the transposes."""
    lows, highs = zip(*window.padding)
    attributes |= {"kernel_shape": window.taps, "strides": window.strides, "dilations": window.dilations}
    gives, last = TensorType(image.dtype, (shape[0], shape[-1], *shape[1:-1])), image.rank - 1
    return move_axis(op(kind, gives, move_axis(image, last, 1), *others, pads=lows + highs, **attributes), 1, last)  # type: ignore[arg-type]


@rule(CONV)
def _conv(node: Node, a: Node, b: Node, solve: str, window: Window, groups: int, guards: Guards) -> Node:
    if general := _general(lambda p, q: conv(p, q, window, groups, solve), a, b, guards):
        return general
    rank = len(window.space)
    if solve == "kernel" or a.dtype is not float32 or not rank:
        return over_windows(node, a, b, solve, window, groups)
    kernel = transpose(b if solve == "output" else a, (rank + 1, rank, *range(rank)))
    if solve == "output":
        return sliding("Conv", node.shape, a, kernel, window=window, group=groups)
    along = zip(window.places, window.strides, window.taps, window.dilations)
    covered = [(places - 1) * stride + (taps - 1) * dilation + 1 for places, stride, taps, dilation in along]
    batch, channels, whole = node.shape[0], node.shape[-1], window._replace(padding=((0, 0),) * rank)
    spread = sliding("ConvTranspose", (batch, *covered, channels), b, kernel, window=whole, group=groups)
    return unpadded(pad(spread, constant(0, float32), (0,) * node.rank, (batch, *window.padded, channels)), window)
