"""A context that notes what the IR forgets: the user's names, the calls, and how each effect was written."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tensorlang.diagnostics import Origin
from tensorlang.elaborate.context import Context, Frame
from tensorlang.elaborate.state import Carried
from tensorlang.elaborate.values import Builtin, Keyword, Value, single
from tensorlang.ir import Node, TensorType
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.syntax import tree as t


class Effect(NamedTuple):
    """A call such as `print("loss", x)`, and the nodes that it passed to the host."""

    name: str
    attributes: dict[str, Value]
    args: tuple[Value, ...]
    operands: tuple[Node, ...] = ()


@dataclass
class Notes:
    names: dict[Hashable, str] = field(default_factory=dict)
    calls: dict[Origin, str] = field(default_factory=dict)
    """What was called, by the `caller` of the frames inside that one call."""
    effects: dict[HostFunction, Effect] = field(default_factory=dict)

    def name_of(self, node: Node) -> str:
        return self.names.get(_lasting(node)) or node.attrs.get("name", "")


def _lasting(node: Node) -> Hashable:
    """What stays the same when a transformation rebuilds a node on other operands."""
    return (node.origin, node.op, node.attrs.get("index")) if node.args else node


class Recorder(Context):
    """Stands in for a session's context, with which it shares the library and the variables."""

    def __init__(self, context: Context) -> None:
        vars(self).update(vars(context))
        self.notes = Notes()
        self._entered: set[Frame] = set()
        self._calling: Effect | None = None

    def bind(self, name: str, value: Value) -> None:
        node = single(value.first if isinstance(value, Carried) else value)
        if isinstance(node, Node) and not self.frame.module.library and name.isidentifier():
            self.notes.names.setdefault(_lasting(node), name)
        super().bind(name, value)

    def statements(self, body: t.Block) -> Value:
        frame = self.frame
        if frame.caller and frame not in self._entered:
            self._entered.add(frame)
            frame.caller = replace(frame.caller)  # the stages of a pipe have one caller, but are separate calls
            self.notes.calls[frame.caller] = _title(frame)
        return super().statements(body)

    def present(self, value: Value) -> Value:
        """Every callee passes through here just before it is called."""
        if not isinstance(value, Builtin) or value.macro:
            return super().present(value)

        def run(cx: Context, attributes: dict[str, Value], args: list[Value], keywords: dict[str, Value]) -> Value:
            given = (*args, *(Keyword(*entry) for entry in keywords.items()))
            with self.using(_calling=Effect(value.name, value.attributes, given)):
                return value.run(cx, attributes, args, keywords)

        return replace(value, run=run)

    def effect(self, function: HostFunction, args: list[Node], gives: list[TensorType] | None = None) -> list[Node]:
        if call := self._calling:
            self.notes.effects[function] = call._replace(args=self.snapshot(call.args), operands=tuple(args))
        return super().effect(function, args, gives)


def _title(frame: Frame) -> str:
    """A library function as users write it. One that a macro made, as `nn.Dense` does, has the macro's name."""
    name, place = frame.function, frame.place
    if not frame.module.library:
        return name
    while place.parent and not (place.macro and not place.label.startswith("_")):
        place = place.parent
    name = place.label or name
    return name if frame.module.name == "std" else f"{frame.module.name}.{name}"
