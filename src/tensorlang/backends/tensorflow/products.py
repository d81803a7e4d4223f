"""Contractions and convolutions, as TensorFlow's matrix products and convolutions wherever one fits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tensorlang.backends.tensorflow.control import repaired
from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, op
from tensorlang.backends.tensorflow.windows import as_planar, padded, padding_name, unpadded
from tensorlang.ir import Node, Shape, TensorType, known
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import DOT, Guards, Labels, dot
from tensorlang.ir.ops.views import TRANSPOSE, reshape, transpose
from tensorlang.ir.ops.windows import CONV, Window, conv, overlap_add, windows
from tensorlang.ir.sizes import product
from tensorlang.ir.types import float32, float64, int32, int64

Bilinear = Callable[[Node, Node], Node]


def _general(lower: Lowering, bilinear: Bilinear, a: Node, b: Node, guards: Guards) -> Node | None:
    """The product in terms of unguarded ones in a type that TensorFlow multiplies. None if it is one already."""
    if a.dtype not in (float32, float64, int32, int64):
        wide = float32 if a.dtype.is_float else int64
        a_wide, b_wide = e.convert(a, wide), e.convert(b, wide)
        return e.convert(_general(lower, bilinear, a_wide, b_wide, guards) or bilinear(a_wide, b_wide), a.dtype)
    if not any(guards):
        return None
    quick = bilinear(a, b)
    return repaired(lower, quick, quick, lambda _, p, q: _guarded(bilinear, p, q, guards), a, b)


def _guarded(bilinear: Bilinear, a: Node, b: Node, guards: Guards) -> Node:
    """The sum of the finite terms, and the others by counting them. A term whose guarded factor is zero is none."""

    def ones(test: Node) -> Node:
        return e.convert(test, a.dtype)

    def both_ways(first: Callable[[Node, bool], Node], second: Callable[[Node, bool], Node]) -> Node:
        return e.add(
            bilinear(first(a, guards[0]), second(b, guards[1])), bilinear(second(a, guards[0]), first(b, guards[1]))
        )

    def sign(x: Node, _: bool) -> Node:
        return e.sub(ones(e.less(0, x)), ones(e.less(x, 0)))

    def wild(x: Node, _: bool) -> Node:
        return ones(e.not_(e.less(e.abs_(x), math.inf)))

    def infinite_sign(x: Node, guard: bool) -> Node:
        return e.mul(wild(x, guard), sign(x, guard))

    def counts(x: Node, guard: bool) -> Node:
        return ones(e.or_(e.not_equal(x, 0), not guard))

    # The terms that are not finite sum to an infinity if all are that infinity, and else to NaN.
    terms, balance = both_ways(wild, counts), both_ways(infinite_sign, sign)
    finite = bilinear(*(e.select(e.equal(wild(x, False), 0), x, 0) for x in (a, b)))
    unbounded = e.select(e.equal(e.abs_(balance), terms), e.mul(balance, math.inf), math.nan)
    return e.select(e.equal(terms, 0), finite, unbounded)


@rule(DOT)
def _dot(lower: Lowering, node: Node, a: Node, b: Node, labels: tuple[Labels, Labels, Labels], guards: Guards) -> Node:
    if general := _general(lower, lambda p, q: dot(p, q, labels), a, b, guards):
        return general
    (a, left), (b, right), result = _untransposed(a, labels[0]), _untransposed(b, labels[1]), labels[2]
    sizes = dict(zip((*left, *right), a.shape + b.shape))
    own = [label for label in result if (label in left) != (label in right)]
    if own and own[0] in right:
        a, b, left, right = b, a, right, left
    batch = [label for label in result if label not in own]
    rows, columns = ([label for label in own if label in side] for side in (left, right))
    summed = [label for label in left if label not in result]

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


def _untransposed(x: Node, labels: Labels) -> tuple[Node, Labels]:
    if x.op is not TRANSPOSE:
        return x, labels
    return x.args[0], tuple(label for _, label in sorted(zip(x.attrs["order"], labels)))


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
        return _over_windows(node, a, b, solve, window, groups)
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


def _over_windows(node: Node, a: Node, b: Node, solve: str, window: Window, groups: int) -> Node:
    """Any convolution, as one contraction between its windows, its kernel and its output."""
    image, weights = (node if solve == "input" else a), {"output": b, "input": a, "kernel": node}[solve]
    places, taps = image.shape[0] * math.prod(window.places), math.prod(window.taps)
    inputs, outputs = weights.shape[-2], known(weights.shape)[-1] // groups
    forms = {
        "input": ((places, taps, groups, inputs), (0, 1, 2, 3)),
        "kernel": ((taps, inputs, groups, outputs), (1, 3, 2, 4)),
        "output": ((places, groups, outputs), (0, 2, 4)),
    }
    _, labels = forms.pop(solve)
    operands = (a if solve == "input" else windows(a, window), b)
    p, q = (reshape(x, shape) for x, (shape, _) in zip(operands, forms.values()))
    result = dot(p, q, [*(axes for _, axes in forms.values()), labels])
    if solve != "input":
        return reshape(result, node.shape)
    return overlap_add(reshape(result, (node.shape[0], *window.places, *window.taps, node.shape[-1])), window)
