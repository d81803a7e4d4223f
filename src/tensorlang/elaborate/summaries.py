"""Checking a function once for each signature.

A check needs the types of a call's results and what they depend on, and not how they are computed. So a call is
replaced by a summary of those. The library's summaries last for the whole process, since its text never changes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tensorlang.elaborate.builtins import BUILTINS
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.state import State
from tensorlang.elaborate.values import (
    Builtin,
    Bundle,
    Closure,
    Composed,
    Family,
    Forward,
    Keyword,
    Namespace,
    Sizes,
    Value,
    Weak,
    leaves,
    with_leaves,
)
from tensorlang.elaborate.variables import uses
from tensorlang.ir import CONSTANT, PARAM, DType, Node, Polynomial, TensorType, Variable, walk
from tensorlang.ir.node import SMALL_CONSTANT, Op
from tensorlang.ir.ops.effects import random_bits
from tensorlang.ir.ops.views import SIZE, filled_with

_PLAIN = frozenset({bool, int, float, str, Sizes, DType, Family, Polynomial, type(None)})
_MOST_KEPT = 20_000
_MOST_RESULTS = 10_000
_DEEPEST = 40  # a recursion nests its result once for each level, and to summarise each would take quadratic time


def _batched(lanes: Sequence[bool], *args: Node, type: TensorType) -> Node:
    count = args[list(lanes).index(True)].shape[0]
    return SUMMARY(*args, type=TensorType(type.dtype, (count, *type.shape)))


SUMMARY = Op("summary", lambda *_, type: type, batch=_batched)
"""Some value of a type, computed from the operands. Only checking makes one, so no back end sees it."""


class _Computed(NamedTuple):
    type: TensorType
    operands: tuple[int, ...]
    """Positions among a signature's tensors, after which comes the random stream."""


class _Summary(NamedTuple):
    form: Value
    results: list[Value]
    """For each leaf of the result, its value if that is known, and otherwise a `_Computed`."""
    writes: list[tuple[int, Value]]
    draws: bool
    expansions: int = 0
    """What the call adds to the budget, so that a check refuses what a run would."""


def _is_position(node: Node) -> bool:
    """The length of `x[a..b]` is found from how such values were computed, so their types do not say enough."""
    return not node.rank and node.dtype.is_integer


def _labels(value: Value) -> Iterator[object]:
    if isinstance(value, Bundle):
        yield from value.entries
    for part in value.entries.values() if isinstance(value, Bundle) else value if type(value) is tuple else ():
        yield from [part] if isinstance(part, str) else _labels(part)


class _Signature:
    """All that decides what a call does: its inputs, and whatever its function can reach."""

    def __init__(self, cx: Context, root: Value) -> None:
        self.key: list[Value] = [cx.training, cx.width, cx.differentiated is None]
        self.tensors: list[Node] = []
        self.variables: dict[Variable, int] = {}
        self.lasting = self.usable = True
        seen: dict[Hashable, int] = {}
        key, pending = self.key, [root]
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind in _PLAIN:
                key.append((kind, repr(value) if kind is float else value))
            elif kind is tuple:
                key.append(len(value))
                pending += value
            elif value in seen:
                key.append(-1 - seen[value])
            elif kind is Node:
                seen[value] = len(seen)
                self._add_tensor(value)
            else:
                seen[value] = len(seen)
                key.append(len(parts := self._add(cx, value)))
                pending += parts
        if len(positions := list(filter(_is_position, self.tensors))) > 1:
            key += positions
            self.lasting = False

    def _add(self, cx: Context, value: Value) -> Sequence[Value]:
        """Describe a value, and give its parts."""
        if type(value) is Closure:
            self.key += (value.tree, value.name, value.open, *value.attributes)
            self.lasting &= value.module.library
            return uses(value)
        match value:
            case Variable():
                self.variables[value] = len(self.variables)
                self.key += (Variable, value.trainable, value in (cx.differentiated or ()))
                return [cx.state.read(value)]
            case Bundle():
                self.key.append((value.bare, *value.entries))
                return [*value.entries.values()]
            case Keyword():
                self.key.append((Keyword, value.name))
                return [value.value]
            case Namespace() if value.library:
                self.key.append((Namespace, value.name))
            case Builtin() | Composed() | Forward() | Namespace() | Weak():
                self.key += (value.run, value.open, *value.attributes) if isinstance(value, Builtin) else (value,)
                self.lasting &= isinstance(value, Builtin) and BUILTINS[""].get(value.name) is value
                return uses(value)
            case _:
                self.usable = False
        return ()

    def _add_tensor(self, node: Node) -> None:
        if node.op is PARAM or node.op is SUMMARY:  # nearly all are
            self.key.append(node.type)
            self.tensors.append(node)
            return
        known = node.op is CONSTANT or filled_with(node) is not None
        self.key.append(node if known or node.op is SIZE else node.type)
        self.lasting &= not (node.op is CONSTANT and node.attrs["value"].size > SMALL_CONSTANT)
        if not known and node.op is not SIZE:
            self.tensors.append(node)


_of_library: dict[Hashable, _Summary | None] = {}


class Summaries:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self._own: dict[Hashable, _Summary | None] = {}
        if len(_of_library) > _MOST_KEPT:
            _of_library.clear()

    def call(self, closure: Closure, inputs: dict[str, Value], evaluate: Callable[[], Value]) -> Value:
        cx = self.cx
        # TensorFlow's ops have limits of their own, which only their real nodes can show.
        if cx.skipping or cx.frame.depth > _DEEPEST or cx.library.names.get("tf") is not None:
            return evaluate()
        signature = _Signature(cx, (closure, Bundle(dict(inputs.items()))))
        table, key = _of_library if signature.lasting else self._own, tuple(signature.key)
        if not signature.usable or (summary := table.get(key, False)) is None:
            return evaluate()
        if not summary:
            state, doubts, cx.doubts = State(cx.state), cx.doubts, False
            before = cx.budget.expansions
            try:
                with cx.using(state=state):
                    value = evaluate()
                summary = None if cx.doubts else self._summarise(signature, value, state)
                if not cx.doubts:
                    table[key] = summary and summary._replace(expansions=cx.budget.expansions - before)
            finally:
                cx.doubts |= doubts
            if summary is None:
                cx.state.changes.update(state.changes)
                return value
        return self._replay(signature, summary)  # type: ignore[arg-type]

    def _summarise(self, signature: _Signature, value: Value, state: State) -> _Summary | None:
        if next(islice(leaves(value), _MOST_RESULTS, None), None) is not None:
            return None
        changes = dict(state.changes)
        draws = changes.pop(self.cx.stream, None) is not None
        sources = [*signature.tensors, *([self.cx.state.read(self.cx.stream)] if draws else [])]
        positions = {node: position for position, node in enumerate(sources)}

        def outline(leaf: Value) -> Value:
            if not isinstance(leaf, Node):
                return leaf if type(leaf) in _PLAIN or isinstance(leaf, Weak) else None
            used = walk([leaf], positions.__contains__)
            if any(node.op is PARAM and node not in positions for node in used):
                return None
            operands = tuple([positions[node] for node in used if node in positions])
            return _Computed(leaf.type, operands) if operands else leaf

        names = {variable.name for variable in signature.variables}  # which are no part of the signature
        if not changes.keys() <= signature.variables.keys() or not names.isdisjoint(_labels((value,))):
            return None
        if any(isinstance(leaf, Node) and _is_position(leaf) and leaf.op is not CONSTANT for leaf in leaves(value)):
            return None
        results = [outline(leaf) for leaf in leaves(value)]
        writes = [(signature.variables[slot], outline(node)) for slot, node in changes.items()]  # type: ignore[index]
        if any(leaf is None for leaf in [*results, *(written for _, written in writes)]):
            return None
        return _Summary(with_leaves(value, [0] * len(results)), results, writes, draws)

    def _replay(self, signature: _Signature, summary: _Summary) -> Value:
        state, sources = self.cx.state, signature.tensors
        if summary.expansions:
            self.cx.expand(summary.expansions)
        if summary.draws:
            bits, state.changes[self.cx.stream] = random_bits(state.read(self.cx.stream), ())
            sources = [*sources, bits]

        def made(leaf: Value) -> Value:
            if type(leaf) is not _Computed:
                return leaf
            # Not interned: two functions may give different values of one type from the same operands.
            return Node(SUMMARY, tuple([sources[i] for i in leaf.operands]), {"type": leaf.type}, leaf.type)

        variables = list(signature.variables)
        state.changes.update({variables[position]: made(written) for position, written in summary.writes})
        return with_leaves(summary.form, map(made, summary.results))
