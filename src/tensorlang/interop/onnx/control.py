"""If, Loop and Scan. A graph has no effects, so they are built straight from the IR's conditions and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Value, describe
from tensorlang.interop import NeedsValues
from tensorlang.interop.onnx import folding
from tensorlang.interop.onnx.graphs import Body, Step
from tensorlang.ir import Node, TensorType, constant, mark, param, refuse
from tensorlang.ir.ops import control, views
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.types import boolean, int64

Run: TypeAlias = Callable[[Body, Sequence[Value]], list[Value]]
"""Evaluates a subgraph, which sees the names around its node."""

_MOST_UNROLLED = 1000


def _scalar(x: Value, dtype: object) -> Node:
    if not isinstance(x, Node) or x.dtype is not dtype:
        refuse(f"expected one {dtype}, found {describe(x)}")
    return views.reshape(x, ())


def _alike(a: Sequence[Value], b: Sequence[Value]) -> bool:
    return all(isinstance(x, Node) and isinstance(y, Node) and x.type == y.type for x, y in zip(a, b, strict=True))


def _if(cx: Context, run: Run, step: Step, args: list[Value]) -> list[Value]:
    choice, branches = _scalar(args[0], boolean), [step.attributes[f"{name}_branch"] for name in ("then", "else")]
    if folding.value_of(cx, choice) is None:
        since = mark()
        try:
            then, otherwise = (run(branch, []) for branch in branches)
        except CompileError as error:  # which does not matter if the caller knows that the other branch is taken
            needs = NeedsValues(error.message, folding.unknowns(choice), error.hint)
            needs.origin = error.origin
            raise (error if isinstance(error, NeedsValues) else needs) from None
        if _alike(then, otherwise):
            return control.cond(choice, then, otherwise, since)
    chosen = folding.numbers_of(cx, choice, "the condition of an If whose branches differ in shape")
    return run(branches[0 if chosen else 1], [])


def _loop(cx: Context, run: Run, step: Step, args: list[Value]) -> list[Value]:
    most, going = (None if x is None else _scalar(x, dtype) for x, dtype in zip(args, (int64, boolean)))
    body, firsts = step.attributes["body"], args[2:]
    if most is None and going is None:
        refuse("this Loop has neither a count nor a condition, so it never ends")

    def once(counter: Node, carried: Sequence[Value]) -> tuple[Node, list[Value], list[Value]]:
        goes_on, *results = run(body, [counter, constant(True), *carried])
        goes_on = constant(True) if going is None else _scalar(goes_on, boolean)
        return goes_on, results[: len(firsts)], results[len(firsts) :]

    if all(isinstance(first, Node) for first in firsts):
        if most is not None and len(body.outputs) > 1 + len(firsts):
            most = _trip_count(cx, most, going)
        with suppress(NeedsValues):  # the shapes in the body may depend on the counter
            if (results := _rolled(once, most, going or constant(True), firsts)) is not None:
                return results
    return _unrolled(cx, once, most, going or constant(True), firsts)


def _trip_count(cx: Context, most: Node, going: Node | None) -> Node:
    what = "the trip count of a Loop with scan outputs"
    runs = going is None or folding.numbers_of(cx, going, what)
    count = folding.numbers_of(cx, most, what) if runs else 0
    return views.size_value(max(count, 0) if isinstance(count, int) else count, int64)


_Once: TypeAlias = Callable[[Node, Sequence[Value]], tuple[Node, list[Value], list[Value]]]


def _rolled(once: _Once, most: Node | None, going: Node, firsts: list[Node]) -> list[Value] | None:
    """The loop as a loop, if what it carries keeps its shape and its outputs have a known length."""
    since = mark()
    counter = param(TensorType(int64)) if most is None else control.counter_for(most)
    params = [param(first.type) for first in firsts]
    goes_on, nexts, scanned = once(counter, params)
    if not _alike(params, nexts):
        return None
    carries = list(zip(params, firsts, nexts))
    if most is not None and views.filled_with(goes_on):
        count = most if scanned else e.select(going, most, 0)
        last, stacks = control.loop(count, counter, carries, scanned, since)
        return [*last, *stacks]
    if scanned:
        return None
    start, following = constant(0, int64), e.add(counter, 1)
    if most is not None:
        going, goes_on = e.and_(going, e.less(start, most)), e.and_(goes_on, e.less(following, most))
    return control.while_loop([(param(going.type), going, goes_on), (counter, start, following), *carries], since)[2:]


def _unrolled(cx: Context, once: _Once, most: Node | None, going: Node, carried: list[Value]) -> list[Value]:
    what = "the trip count of a Loop that decides the shapes of its results"
    rows: list[list[Value]] = []
    while True:
        counter = constant(len(rows), int64)
        if not folding.numbers_of(cx, going if most is None else e.and_(going, e.less(counter, most)), what):
            break
        if len(rows) == _MOST_UNROLLED:
            refuse(f"the shapes in this Loop change as it runs, which is supported for {_MOST_UNROLLED} iterations")
        going, carried, scanned = once(counter, carried)
        rows.append(scanned)
    if not rows:
        return [*carried, *(views.broadcast(x, (0, *x.shape)) for x in once(counter, carried)[2])]
    return [*carried, *map(numbers.stacked, zip(*rows))]


def _scan(cx: Context, run: Run, step: Step, args: list[Value]) -> list[Value]:
    if step.opset < 9:
        refuse("the Scan of opset 8 is not supported", "convert the model to opset 9 or later")
    attributes, kept = step.attributes, len(args) - step.attributes["num_scan_inputs"]

    def settings(side: str, count: int) -> list[tuple[int, int]]:
        axes, directions = (attributes.get(f"scan_{side}_{name}", (0,) * count) for name in ("axes", "directions"))
        return list(zip(axes, directions, strict=True))

    inputs = []
    for x, (axis, backward) in zip(args[kept:], settings("input", len(args) - kept), strict=True):
        x = views.move_axis(x, numbers.axes(axis, x.rank)[0], 0)
        inputs.append(views.reverse(x, [0] * bool(backward)))
    if len(lengths := {x.shape[0] for x in inputs}) != 1:
        refuse(f"the inputs of a Scan must have one length, not {' and '.join(sorted(map(str, lengths)))}")
    count, since = views.size_value(lengths.pop(), int64), mark()
    counter, params = control.counter_for(count), [param(first.type) for first in args[:kept]]
    results = run(attributes["body"], [*params, *(gather(x, [counter]) for x in inputs)])
    if not _alike(params, results[:kept]):
        refuse("the states of a Scan must keep their types and shapes")
    last, stacks = control.loop(count, counter, list(zip(params, args, results)), results[kept:], since)
    for x, (axis, backward) in zip(stacks, settings("output", len(stacks)), strict=True):
        last.append(views.move_axis(views.reverse(x, [0] * bool(backward)), 0, numbers.axes(axis, x.rank)[0]))
    return last


CONTROL: dict[str, Callable[[Context, Run, Step, list[Value]], list[Value]]] = {"If": _if, "Loop": _loop, "Scan": _scan}
