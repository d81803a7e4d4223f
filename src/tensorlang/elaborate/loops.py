"""The three kinds of `for`: counted, conditional, and over a list or a bundle at compile time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tensorlang.elaborate import numbers
from tensorlang.elaborate.annotations import annotated
from tensorlang.elaborate.calls import reference
from tensorlang.elaborate.conditions import condition
from tensorlang.elaborate.context import Context, Loop, Scope, rule
from tensorlang.elaborate.limits import bounded
from tensorlang.elaborate.state import Carried, State
from tensorlang.elaborate.values import (
    Bundle,
    Probe,
    Unknowable,
    Value,
    aligned,
    describe,
    leaves,
    map_leaves,
    single,
    unwrapped,
    with_leaves,
)
from tensorlang.ir import Node, TensorType, constant, mark, param, refuse
from tensorlang.ir.ops import control
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import SIZE, broadcast_shapes, filled_with
from tensorlang.ir.types import boolean, int32, int64
from tensorlang.syntax import tree as t

_SUGGESTION = "a loop over a list, such as `for i in indices(n)`, runs at compile time and may hold anything"


@rule(t.For)
def _for(cx: Context, tree: t.For) -> Value:
    frame = cx.frame
    before = frame.scope, frame.loop, frame.place, frame.in_run_time_loop
    try:
        if tree.source is None or isinstance(tree.source, t.Range):
            return _RunTimeLoop(cx, tree).build()
        return bounded(_over_entries(cx, tree, tree.source))
    finally:
        frame.scope, frame.loop, frame.place, frame.in_run_time_loop = before


def _first_values(cx: Context, tree: t.For) -> dict[str, Value]:
    """Evaluate the initialisers in a new scope, which the loop's body then sees."""
    cx.frame.scope = Scope(cx.frame.scope)
    firsts = {}
    for binding in tree.carried:
        value = cx.evaluate_at(binding, binding.name, binding.value)
        if binding.annotation:
            (value,) = annotated(cx, [(binding.name, binding.annotation, value)], fills=True)
        firsts[binding.name] = value
        cx.bind(binding.name, value)
    return firsts


def carry(cx: Context, slot: Carried, value: Value) -> None:
    """What `emit name = value` does in a loop."""
    if slot.types is not None:
        given = aligned(slot.first, cx.snapshot(value), f"the carried `{slot.name}` changes its form")
        for i, (leaf, first, type, settling) in enumerate(zip(given, leaves(slot.first), slot.types, slot.settling)):
            node = numbers.conformed(leaf, type)
            if not node and not (settling and numbers.is_tensor(leaf)):
                message = f"the carried `{slot.name}` starts as {type} but becomes {describe(leaf)}"
                refuse(message, "what a loop carries keeps its type and shape; `yield` collects values", "loop")
            given[i] = leaf if isinstance(first, Probe) or not node else node
        value = with_leaves(slot.first, given)
    cx.state.changes[slot] = value


def _over_entries(cx: Context, tree: t.For, source: t.Tree) -> Value:
    frame, place = cx.frame, cx.frame.place
    entries = unwrapped(reference(cx, source))
    if not isinstance(entries, Bundle | tuple):
        with cx.at(source):
            hint = "count through a tensor with `for i in 0..x.shape[0]`"
            if isinstance(source, t.Call) and getattr(source.left, "name", "") == "range" and source.arguments:
                text, start, end = source.arguments[0].value.span
                hint = f"write `for {tree.names[-1]} in 0..{text.text[start:end]}`"
            elif numbers.is_tensor(entries) and not numbers.type_of(entries).shape:
                hint = f"count up to it with `for {tree.names[-1]} in 0..n`"
            refuse(f"a loop runs over a range, a list or a bundle, not {describe(entries)}", hint, "loop")
    cx.expand(len(entries.entries if isinstance(entries, Bundle) else entries))
    carried = {name: Carried(name, first) for name, first in _first_values(cx, tree).items()}
    cx.state.changes.update({slot: slot.first for slot in carried.values()})
    header = frame.scope
    header.names.update(carried)
    yields: dict[str | int, dict[str | int, Value]] = {key: {} for key in _yielded(tree.body)}
    for key, entry in entries.entries.items() if isinstance(entries, Bundle) else enumerate(entries):
        header.names.update(zip(tree.names[::-1], (entry, key)))
        frame.loop, frame.place = Loop(carried, cx.state), place.child((tree, key), str(key))
        cx.expand(0)
        cx.block(tree.body)
        for name, value in frame.loop.yields.items():
            yields.setdefault(name, {})[key] = value
    last: dict[str | int, Value] = {name: cx.state.changes.pop(slot) for name, slot in carried.items()}
    gathered = [Bundle(v) if isinstance(entries, Bundle) else tuple(v.values()) for v in yields.values()]
    result = _result(last, dict(zip(yields, gathered)))
    result.bare = not last and len(yields) == 1 and [statement.name for statement in _yields(tree.body)] == [None]
    return result


def output_key(tree: t.Emit, position: int) -> str | int:
    """The name that an `emit` or a `yield` gives its value, or else its position."""
    bare = isinstance(tree.value, t.Name) and tree.value.name.isidentifier()
    return tree.name or (tree.value.name if isinstance(tree.value, t.Name) and bare else position)


def _yielded(body: t.Block) -> list[str | int]:
    """What a body always yields, which a loop over nothing must give too."""
    return [output_key(statement, position) for position, statement in enumerate(_yields(body))]


def _yields(body: t.Block) -> list[t.Emit]:
    return [statement for statement in body if isinstance(statement, t.Emit) and statement.keyword == "yield"]


def _result(carried: dict[str | int, Value], yields: dict[str | int, Value]) -> Bundle:
    entries = dict(carried)
    for key, value in yields.items():
        entries[len(entries) if isinstance(key, int) else key] = value
    return Bundle(entries)


@dataclass
class _Leaf:
    """One carried tensor, and the best guess so far at its type."""

    first: Value
    type: TensorType
    weak: bool

    def learn(self, value: Value) -> bool:
        """Take the type that the body gives a weak first value. Says whether that was news."""
        given, before = numbers.type_of(value), (self.type, self.weak)
        if numbers.is_weak(self.first) and given.dtype is not boolean:
            stronger = self.weak and not numbers.is_weak(value) and (given.dtype.is_float or self.type.dtype is int32)
            floats = given.dtype.is_float and not self.type.dtype.is_float
            dtype = given.dtype if stronger or floats else self.type.dtype
            fits = all(1 in pair or pair[0] == pair[1] for pair in zip(self.type.shape[::-1], given.shape[::-1]))
            shape = broadcast_shapes(self.type.shape, given.shape) if fits else self.type.shape
            self.type, self.weak = TensorType(dtype, shape), self.weak and not stronger
        return before != (self.type, self.weak)


class _RunTimeLoop:
    def __init__(self, cx: Context, tree: t.For) -> None:
        self.cx, self.tree = cx, tree
        self.span = self._span(tree.source) if isinstance(tree.source, t.Range) else None
        self.firsts = {name: cx.snapshot(value) for name, value in _first_values(cx, tree).items()}
        self.leaves: dict[str, list[_Leaf]] = {name: [] for name in self.firsts}
        for name, first in self.firsts.items():
            for leaf in leaves(first):
                if not numbers.is_tensor(leaf):
                    refuse(
                        f"a run-time loop carries only tensors, and `{name}` is {describe(leaf)}", _SUGGESTION, "loop"
                    )
                self.leaves[name].append(_Leaf(leaf, numbers.type_of(leaf), numbers.is_weak(leaf)))
        self.all = [leaf for group in self.leaves.values() for leaf in group]

    def _span(self, source: t.Range) -> tuple[Node, Node]:
        """The counter's first value, and the count."""
        with self.cx.at(source):
            if source.start is None or source.stop is None or len(self.tree.names) != 1:
                refuse("a counted loop has one counter and both ends, as in `for i in 0..n`", kind="loop")
            ends = [self.cx.operand(source.start), self.cx.operand(source.stop)]
            start, stop = numbers.unified([numbers.size(x, "an end") if type(x) is float else x for x in ends])
            if start.rank or stop.rank or not start.dtype.is_integer:
                refuse(
                    f"a loop counts between integer scalars, not {describe(ends[0])} and {describe(ends[1])}",
                    "convert with `int32(...)`",
                    "loop",
                )
            if (known := numbers.difference(stop, start)) is not None:
                return start, constant(max(0, known), int32 if known <= int32.limits[1] else int64)
            if start.dtype in (int32, int64):
                return start, e.sub(stop, start)
            return start, e.sub(e.convert(stop, int64), e.convert(start, int64))

    def build(self) -> Value:
        cx = self.cx
        self._settle()
        firsts = [numbers.conformed(leaf.first, leaf.type) or numbers.tensor(leaf.first) for leaf in self.all]
        going = None
        if self.tree.condition:
            cx.frame.scope.names.update(self._named(firsts))
            going = condition(cx, self.tree.condition)
        since = mark()
        params = [param(leaf.type) for leaf in self.all]
        counter, loop, nexts, goes_on = self._body(params, settling=False)
        state, carries = loop.state, list(zip(params, firsts, nexts))
        touched = list(state.params | state.writes)
        carries += [(state.entry(v), cx.state.read(v), state.read(v)) for v in touched]
        yields = {key: map_leaves(value, numbers.tensor) for key, value in loop.yields.items()}
        stacks: list[Node] = []
        if going and goes_on:
            self._check_yields(yields, None)
            last = control.while_loop([(param(going.type), going, goes_on), *carries], since)[1:]
        else:
            assert self.span and counter
            self._check_yields(yields, self.span[1])
            last, stacks = control.loop(self.span[1], counter, carries, list(leaves(Bundle(yields))), since)
        for variable, value in zip(touched, last[len(params) :]):
            if value is not cx.state.read(variable):
                cx.state.changes[variable] = value
        return _result(dict(self._named(last).items()), with_leaves(Bundle(yields), stacks).entries)

    def _check_yields(self, yields: dict[str | int, Value], count: Node | None) -> None:
        if yields and (count is None or (count.op is not SIZE and filled_with(count) is None)):
            if count and numbers.awaits_run(count):
                raise Unknowable
            hint = "count with `for i in 0..n`, where `n` is a number or a size"
            refuse("`yield` needs a trip count that is known at compile time", hint, "loop")

    def _named(self, values: Sequence[Value]) -> dict[str, Value]:
        named: dict[str, Value] = with_leaves(Bundle(dict(self.firsts.items())), values).entries
        return named

    def _settle(self) -> None:
        """Check the body until the types of the weak first values stop changing."""
        unsettled = [leaf for leaf in self.all if leaf.weak]
        for _ in range(3 * len(unsettled)):
            params = [Probe(param(leaf.type)) if leaf.weak else param(leaf.type) for leaf in self.all]
            nexts = self._body(params, settling=True)[2]
            news = [leaf.learn(value) for leaf, value in zip(self.all, nexts)]
            if not any(news) or (len(unsettled) == 1 and not unsettled[0].weak):
                return

    def _body(self, params: Sequence[Value], settling: bool) -> tuple[Node | None, Loop, list[Value], Node | None]:
        """Evaluate one iteration. Gives its counter, what it did, the next carried leaves and the next condition."""
        cx, frame, counter = self.cx, self.cx.frame, None
        cx.expand()
        state = State(cx.state, repeats=True)
        loop = frame.loop = Loop({}, state)
        frame.in_run_time_loop = True
        for name, value in self._named(params).items():
            group = self.leaves[name]
            unsettled = [settling and numbers.is_weak(leaf.first) for leaf in group]
            slot = loop.carried[name] = Carried(name, value, [leaf.type for leaf in group], unsettled)
            state.changes[slot] = value
            cx.bind(name, slot)
        if self.span:
            start, count = self.span
            counter = control.counter_for(count, self.tree.names[0])
            cx.bind(self.tree.names[0], e.add(start, e.convert(counter, start.dtype)))
        with cx.using(state=state):
            cx.block(self.tree.body)
            goes_on = condition(cx, self.tree.condition) if self.tree.condition and not settling else None
        nexts = [single(leaf) for slot in loop.carried.values() for leaf in leaves(state.read(slot))]
        return counter, loop, nexts, goes_on
