"""Contractions and convolutions, as TensorFlow's matrix products and convolutions wherever one fits."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlang.backends.expansions import Bilinear, as_matrices, guarded, over_windows, padded, unpadded
from tensorlang.backends.tensorflow.control import repaired
from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, op
from tensorlang.backends.tensorflow.windows import as_planar, padding_name
from tensorlang.ir import Node, Shape, TensorType, known
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import DOT, Guards, Labels, dot
from tensorlang.ir.ops.views import reshape, transpose
from tensorlang.ir.ops.windows import CONV, Window, conv
from tensorlang.ir.sizes import product
from tensorlang.ir.types import float32, float64, int32, int64


def _general(lower: Lowering, bilinear: Bilinear, a: Node, b: Node, guards: Guards) -> Node | None:
    """The product in terms of unguarded ones in a type that TensorFlow multiplies. None if it is one already."""
    if a.dtype not in (float32, float64, int32, int64):
        wide = float32 if a.dtype.is_float else int64
        a_wide, b_wide = e.convert(a, wide), e.convert(b, wide)
        return e.convert(_general(lower, bilinear, a_wide, b_wide, guards) or bilinear(a_wide, b_wide), a.dtype)
    if not any(guards):
        return None
    quick = bilinear(a, b)
    return repaired(lower, quick, quick, lambda _, p, q: guarded(bilinear, p, q, guards), a, b)


@rule(DOT)
def _dot(lower: Lowering, node: Node, a: Node, b: Node, labels: tuple[Labels, Labels, Labels], guards: Guards) -> Node:
    if general := _general(lower, lambda p, q: dot(p, q, labels), a, b, guards):
        return general
    (a, left), (b, right), batch, rows, columns, summed = as_matrices(a, b, labels)
    sizes, result = dict(zip((*left, *right), a.shape + b.shape)), labels[2]

    def shape(*groups: Sequence[int]) -> Shape:
        return tuple(product(sizes[label] for label in group) for group in (*[batch] * bool(batch), *groups))

    def matrix(x: Node, axes: Labels, first: list[int], second: list[int]) -> tuple[Tensor, bool]:
        flipped = list(axes) == batch + second + first != batch + first + second
        first, second = (second, first) if flipped else (first, second)
        ordered = transpose(x, [axes.index(label) for label in batch + first + second])
        return lower(reshape(ordered, shape(first, second))), flipped

    (p, flip_p), (q, flip_q) = matrix(a, left, rows, summed), matrix(b, right, summed, columns)
    if batch:
        made = op("BatchMatMulV2", p, q, adj_x=flip_p, adj_y=flip_q)
    else:
        made = op("MatMul", p, q, transpose_a=flip_p, transpose_b=flip_q)
    order = batch + rows + columns
    whole = reshape(lower.lift(made, TensorType(a.dtype, shape(rows, columns))), [sizes[label] for label in order])
    return transpose(whole, [order.index(label) for label in result])


_CONVOLUTIONS = {
    "planar": ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    "solid": ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    "depthwise": tuple(f"DepthwiseConv2dNative{part}" for part in ("", "BackpropInput", "BackpropFilter")),
}


def _family(window: Window, solve: str, groups: int, kernel: Shape) -> str | None:
    """The ops whose CPU kernels do this convolution, if any."""
    rank, dilated = len(window.space), set(window.dilations) != {1}
    if dilated and (solve != "output" or rank != 2 or groups > 1 or set(window.strides) != {1}):
        return None
    if groups > 1:
        return "depthwise" if rank == 2 and kernel[-2] == 1 and len(set(window.strides)) == 1 else None
    return {2: "planar", 3: "solid"}.get(rank)


@rule(CONV)
def _conv(
    lower: Lowering, node: Node, a: Node, b: Node, solve: str, window: Window, groups: int, guards: Guards
) -> Tensor | Node:
    if general := _general(lower, lambda p, q: conv(p, q, window, groups, solve), a, b, guards):
        return general
    if len(window.space) == 1:
        p, q = (reshape(x, (*x.shape[:-2], 1, *x.shape[-2:])) for x in (a, b))
        if solve == "kernel":
            return reshape(conv(p, q, as_planar(window), groups, solve), node.shape)
        p, q = (p, reshape(b, (1, *b.shape))) if solve == "output" else (reshape(a, (1, *a.shape)), q)
        return reshape(conv(p, q, as_planar(window), groups, solve), node.shape)
    kernel = {"output": b, "input": a, "kernel": node}[solve].shape
    family = _family(window, solve, groups, kernel) if a.dtype.is_float else None
    if family is None:
        return over_windows(node, a, b, solve, window, groups)
    if family == "depthwise":
        kernel = (*window.taps, groups, known(kernel)[-1] // groups)
    forward, by_input, by_kernel = _CONVOLUTIONS[family]
    padding = padding_name(window)
    attrs = {"strides": (1, *window.strides, 1), "dilations": (1, *window.dilations, 1), "padding": padding or "VALID"}
    if solve == "input":
        shape = node.shape if padding else (node.shape[0], *window.padded, node.shape[-1])
        made = op(by_input, lower.sizes(shape), lower(reshape(a, kernel)), lower(b), **attrs)
        return made if padding else unpadded(lower.lift(made, TensorType(a.dtype, shape)), window)
    image = lower(a if padding else padded(a, window))
    if solve == "output":
        return op(forward, image, lower(reshape(b, kernel)), **attrs)
    made = op(by_kernel, image, lower.sizes(kernel), lower(b), **attrs)
    return reshape(lower.lift(made, TensorType(a.dtype, kernel)), node.shape)
