"""How the primitives that make, rearrange, reduce and multiply tensors are written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from string import ascii_letters

from tensorlang.ir import Node, Op, Shape, TensorType, show_shape
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.effects import RANDOM_BITS
from tensorlang.ir.ops.indexing import GATHER, SCATTER
from tensorlang.ir.ops.products import DOT, Labels
from tensorlang.ir.ops.reductions import ARGSORT, CUMULATE, REDUCE
from tensorlang.ir.ops.windows import CONV, OVERLAP_ADD, WINDOWS, Window
from tensorlang.ir.types import float32, int32
from tensorlang.views.source import literals
from tensorlang.views.source.layout import Part, Phrase, joined, tight
from tensorlang.views.source.values import Values, binary, braced, call, keyword, method, unbroadcast

_REDUCTIONS = {"add": "sum", "mul": "product", "max": "max", "min": "min", "and": "all", "or": "any"}
_LETTERS = ascii_letters[8:] + ascii_letters[:8]


def filled(type: TensorType, name: str = "zeros") -> Phrase:
    return call(name, show_shape(type.shape), None if type.dtype is float32 else type.dtype.name)


def _iota(node: Node, values: Values) -> Phrase:
    return call("range", str(node.attrs["count"]), None if node.dtype is int32 else node.dtype.name)


def _broadcast(node: Node, values: Values) -> Phrase:
    if name := {"0": "zeros", "0.0": "zeros", "False": "zeros", "1": "ones", "1.0": "ones", "True": "ones"}.get(
        str(views.filled_with(node))
    ):
        return filled(node.type, name)
    return method(values[node.args[0]], "broadcasted", f"to: {show_shape(node.shape)}")


def _reduce(node: Node, values: Values, form: str = "squeezingAxes") -> Phrase:
    axes = None if form == "squeezingAxes" and not node.rank else f"{form}: {literals.axes(node.attrs['axes'])}"
    return method(values[node.args[0]], _REDUCTIONS[node.attrs["combine"]], axes)


def _reshape(node: Node, values: Values) -> Phrase:
    (x,) = node.args
    if x.op is REDUCE and node.shape == tuple(1 if i in x.attrs["axes"] else n for i, n in enumerate(x.args[0].shape)):
        return _reduce(x, values, "alongAxes")
    if x.op is views.SLICE and max(x.attrs["steps"]) == 1:
        picked = [n == 1 and whole != 1 for n, whole in zip(x.shape, x.args[0].shape)]
        if node.shape == tuple(n for n, gone in zip(x.shape, picked) if not gone):
            return _slice(x, values, picked)
    return method(values[x], "reshaped", f"to: {show_shape(node.shape)}")


def _transpose(node: Node, values: Values) -> Phrase:
    order = node.attrs["order"]
    reverses = list(order) == sorted(order, reverse=True)
    return method(values[node.args[0]], "transposed", None if reverses else f"permutation: {literals.listed(order)}")


def _grid(starts: Shape, shape: Shape, steps: Sequence[int]) -> list[Part]:
    """For each axis, the positions of a strided part."""
    return [
        f"{start} + " * (start != 0)
        + f"{step} * " * (step != 1)
        + f"range({count})"
        + f".reshaped(to: {show_shape((count, *[1] * later))})" * (later > 0)
        for start, count, step, later in zip(starts, shape, steps, reversed(range(len(shape))))
    ]


def _indexed(x: Phrase, items: Sequence[Part]) -> Phrase:
    return Phrase([tight(x), "[", *joined(items), "]"])


def _slice(node: Node, values: Values, picked: Sequence[bool] = ()) -> Phrase:
    (x,), starts, steps = node.args, node.attrs["starts"], node.attrs["steps"]
    if max(steps) > 1:
        return _indexed(values[x], _grid(starts, node.shape, steps))
    items = [
        str(start) if pick else f"{start or ''}..{'' if start + count == size else start + count}"
        for start, count, size, pick in zip(starts, node.shape, x.shape, picked or [False] * x.rank)
    ]
    while items[-1] == "..":
        items.pop()
    return _indexed(values[x], items)


def _pad(node: Node, values: Values) -> Phrase:
    (x, fill), starts, steps = node.args, node.attrs["starts"], node.attrs["steps"]
    widths = [(start, size - start - count) for start, size, count in zip(starts, node.shape, x.shape)]
    if max(steps) == 1 and all(isinstance(width, int) for pair in widths for width in pair):
        value = None if str(views.filled_with(fill)) in ("0", "0.0") else keyword("value", values.weak(fill))
        return call("pad", values[x], _pairs(widths), value)
    whole = call("full", show_shape(node.shape), values[fill])
    if 0 in x.shape:
        return whole
    return method(whole, "updated", keyword("at", braced(_grid(starts, x.shape, steps))), keyword("to", values[x]))


def _pairs(pairs: Sequence[Sequence[object]]) -> str:
    return literals.listed(a if a == b else literals.listed((a, b)) for a, b in pairs)


def _positions(x: Node, positions: Sequence[Node], values: Values) -> list[Phrase]:
    """Positions as the user gave them, since indexing checks them again."""

    def unchecked(position: Node, size: object) -> Node:
        if position.op is not REQUIRE or position.attrs["message"][0] != "index ":
            return position
        _, ok, index, limit = position.args
        return index if ok.op is e.and_ and views.size_value(size, limit.dtype) is views.filler(limit) else position  # type: ignore[arg-type]

    return [values.weak(unchecked(*pair)) for pair in zip(unbroadcast(positions), x.shape)]


def _gather(node: Node, values: Values) -> Phrase:
    return _indexed(values[node.args[0]], _positions(node.args[0], node.args[1:], values))


def _scatter(node: Node, values: Values) -> Phrase:
    x, updates, *positions = node.args
    phrases = _positions(x, positions, values)
    at = keyword("at", braced(phrases) if len(phrases) > 1 else phrases[0])
    new = values.weak(updates.args[0] if updates.op is views.BROADCAST else updates)
    if node.attrs["add"]:
        return method(values[x], "adding", new, at)
    return method(values[x], "updated", at, keyword("to", new))


def _cumulate(node: Node, values: Values) -> Phrase:
    x, combine = values[node.args[0]], node.attrs["combine"]
    if combine in ("max", "min"):
        return call(f"running[{combine}]", x)
    return method(x, f"cumulative{_REDUCTIONS[combine].title()}", "alongAxis: -1" if node.rank > 1 else None)


def _is_matmul(a: Labels, b: Labels, result: Labels) -> bool:
    if not a or not b or a[-1] != b[-min(2, len(b))] or a[-1] in result:
        return False
    batch, other = sorted((a[:-2], b[:-2]), key=len, reverse=True)
    return batch[len(batch) - len(other) :] == other and result == (*batch, *a[-2:-1], *b[-1:] * (len(b) > 1))


def _dot(node: Node, values: Values) -> Phrase:
    *labels, result = node.attrs["labels"]
    terms = list(zip((values[arg] for arg in node.args), labels))
    for turns, pair in product(((0, 0), (0, 1), (1, 0), (1, 1)), (terms, terms[::-1])):
        (a, left), (b, right) = (
            (method(x, "transposed"), axes[::-1]) if turn and len(axes) == 2 else (x, axes)
            for turn, (x, axes) in zip(turns, pair)
        )
        if _is_matmul(left, right, result):
            return binary(a, "@", b)
    left, right, result = ("".join(_LETTERS[label] for label in axes) for axes in node.attrs["labels"])
    return call("einsum", f'"{left},{right}->{result}"', *(x for x, _ in terms))


def _window(window: Window, with_defaults: bool = False) -> list[str]:
    """The keywords that describe a window. `with_defaults` leaves out those that `nn.conv2d` assumes."""
    steps = {"strides": window.strides, "dilations": window.dilations}
    options = [f"{name}: {literals.listed(s)}" for name, s in steps.items() if max(s) > 1 or not with_defaults]
    spans = [(taps - 1) * dilation for taps, dilation in zip(window.taps, window.dilations)]
    same = max(window.strides) == 1 and window.padding == tuple((span // 2, span - span // 2) for span in spans)
    return options if same and with_defaults else [*options, f"padding: {_pairs(window.padding)}"]


def _windows(node: Node, values: Values) -> Phrase:
    (x,), window = node.args, node.attrs["window"]
    options = [f"size: {literals.listed(window.taps)}", *_window(window)]
    if node.op is WINDOWS:
        return call("windows", values[x], *options)
    return (
        filled(node.type)
        if 0 in x.shape
        else call("inputGradient[windows]", values[x], show_shape(node.shape), *options)
    )


def _conv(node: Node, values: Values) -> Phrase:
    a, b = (values[arg] for arg in node.args)
    name, groups = {3: "nn.conv1d", 4: "nn.conv2d"}.get(node.rank, "convolution"), node.attrs["groups"]
    options = _window(node.attrs["window"], name != "convolution") + [f"groups: {groups}"] * (groups > 1)
    if node.attrs["solve"] == "output":
        return call(name, a, b, *options)
    return call(f"{node.attrs['solve']}Gradient[{name}]", b, show_shape(node.shape), a, *options)


def _concat(node: Node, values: Values) -> Phrase:
    axis = node.attrs["axis"]
    return call("concat", braced(values.mixed(node.args)), f"axis: {axis}" if axis else None)


def _reverse(node: Node, values: Values) -> Phrase:
    return method(values[node.args[0]], "reversed", f"alongAxes: {literals.axes(node.attrs['axes'])}")


FORMS: dict[Op, Callable[[Node, Values], Phrase]] = {
    views.IOTA: _iota,
    views.SIZE: lambda node, _: call(node.dtype.name, str(node.attrs["size"])),
    views.BROADCAST: _broadcast,
    views.RESHAPE: _reshape,
    views.TRANSPOSE: _transpose,
    views.REVERSE: _reverse,
    views.SLICE: _slice,
    views.PAD: _pad,
    views.CONCAT: _concat,
    GATHER: _gather,
    SCATTER: _scatter,
    REDUCE: _reduce,
    CUMULATE: _cumulate,
    ARGSORT: lambda node, values: method(values[node.args[0]], "argsort"),
    DOT: _dot,
    WINDOWS: _windows,
    OVERLAP_ADD: _windows,
    CONV: _conv,
    RANDOM_BITS: lambda node, values: call("randomBits", values[node.args[0]], show_shape(node.attrs["shape"])),
}
