"""The present value of everything that effects change: variables, the order of effects, and carried names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tensorlang.elaborate.values import Value
from tensorlang.ir import TOKEN, Node, Program, TensorType, Variable, param
from tensorlang.ir.ops.effects import start

EFFECTS = Variable("effects", TOKEN)
"""Its value is the token after the latest effect, so conditions and loops treat that as one more variable."""


@dataclass(eq=False)
class Carried:
    """A name that a loop carries. In a run-time loop it keeps the form of `first`, with leaves of `types`."""

    name: str
    first: Value = None
    types: Sequence[TensorType] | None = None
    settling: Sequence[bool] = ()


Slot = Variable | Carried


class State:
    """What has changed in one region of code: a program, a branch or a loop's body.

    A program and a loop's body see each variable through a parameter, which is made when first needed.
    """

    def __init__(self, parent: State | None = None, repeats: bool = False) -> None:
        self.parent = parent
        self.repeats = repeats
        self.changes: dict[Slot, Value] = {}
        self.params: dict[Variable, Node] = {}
        self.root: State = parent.root if parent else self

    def read(self, slot: Slot) -> Value:
        state = self
        while slot not in state.changes:
            if isinstance(slot, Variable) and (state.repeats or not state.parent):
                return state.entry(slot)
            assert state.parent
            state = state.parent
        return state.changes[slot]

    def entry(self, variable: Variable) -> Node:
        """The variable's value at the start of this program or iteration."""
        if variable is EFFECTS and not self.parent:
            return start()
        if variable not in self.params:
            holds = None if variable is EFFECTS else variable
            self.params[variable] = param(variable.type, variable.name, holds=holds)
        return self.params[variable]

    @property
    def writes(self) -> dict[Variable, Node]:
        """The variables that now differ from what they were at the start."""
        changes = {slot: value for slot, value in self.changes.items() if isinstance(slot, Variable)}
        return {variable: node for variable, node in changes.items() if node is not self.params.get(variable)}

    def program(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> Program:
        writes = self.writes
        effects = writes.pop(EFFECTS, start())
        return Program(tuple(inputs), tuple(outputs), dict(self.params), writes, effects)
