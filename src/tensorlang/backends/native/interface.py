"""What compiled code exchanges with its caller, and the fingerprint that its cache entry goes by.

Both are found from the IR alone, so a cached program is never lowered.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from typing import NoReturn

from tensorlang.backends import located
from tensorlang.backends.native.kept import is_worth_keeping
from tensorlang.backends.native.runtime.image import Site
from tensorlang.diagnostics import RunError
from tensorlang.ir import CONSTANT, PARAM, Array, Graph, Node, Program, Variable
from tensorlang.ir.ops.checks import REQUIRE, failure
from tensorlang.ir.ops.effects import HOST_CALL


class Interface:
    """A program's variables, constant tensors and calls into Python, each in the order of the runtime's tables."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.variables: list[Variable] = list({**program.reads, **program.writes})
        self.stamped = [variable for variable in self.variables if is_worth_keeping(variable.type)]
        self.constants: dict[Node, int] = {}
        self.sites: dict[Node, int] = {}
        self._holders: dict[object, int] = {variable: number for number, variable in enumerate(self.variables)}
        self._digest = hashlib.blake2b(digest_size=20)
        self._note([self._holders[variable] for variable in program.writes], len(program.inputs), len(program.reads))
        self._visit((*program.inputs, *program.reads.values()), program.roots)
        self.fingerprint = self._digest.hexdigest()

    @property
    def arena_slot(self) -> int:
        return len(self.program.inputs) + len(self.program.outputs)

    @property
    def sources(self) -> list[Variable | Node]:
        """Whose values follow the arena. After them come the stamps, and then the kept copies."""
        return [*self.variables, *self.constants]

    @property
    def values(self) -> list[Array]:
        return [variable.storage for variable in self.variables] + [node.attrs["value"] for node in self.constants]

    @property
    def stamp_slots(self) -> dict[Variable, int]:
        return {variable: slot for slot, variable in enumerate(self.stamped, self.arena_slot + 1 + len(self.sources))}

    @property
    def kept_slot(self) -> int:
        return self.arena_slot + 1 + len(self.sources) + len(self.stamped)

    def _note(self, *facts: object) -> None:
        self._digest.update(repr(facts).encode())

    def _visit(self, params: Sequence[Node], roots: Sequence[Node]) -> None:
        numbers: dict[Node, int] = {}
        for node in dict.fromkeys([*params, *_by_structure(roots)]):
            numbers[node] = len(numbers)
            self._note(node.op, node.types, [numbers[arg] for arg in node.args])
            if node.op is PARAM:
                holder = node.attrs["holds"]
                self._note(node.bounds, holder and self._holders.setdefault(holder, len(self._holders)))
            elif node.op is CONSTANT and node.rank:
                self._note(self.constants.setdefault(node, len(self.constants)))
            elif node.op in (REQUIRE, HOST_CALL):
                self._note(self.sites.setdefault(node, len(self.sites)))
            else:
                for name, value in sorted(node.attrs.items()):
                    if isinstance(value, Graph):
                        self._visit(value.params, value.results)
                    else:
                        self._note(name, value.tobytes() if node.op is CONSTANT else value)
        self._note([numbers[root] for root in roots])


def _by_structure(roots: Sequence[Node]) -> Iterator[Node]:
    """Operands first, in an order that does not depend on when the nodes were made."""
    seen: set[Node] = set()
    pending = [(root, False) for root in roots]
    while pending:
        node, entered = pending.pop()
        if entered:
            yield node
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((arg, False) for arg in node.args)]


def site_of(node: Node) -> Site:
    takes = tuple(arg.type for arg in node.args[1:])
    if node.op is HOST_CALL:
        return Site(located(node.attrs["function"], node.origin), takes, node.attrs["gives"])
    message, origin = node.attrs["message"], node.origin

    def fail(ok: Array, *details: Array) -> NoReturn:
        raise RunError(failure(message, ok, details), origin)

    return Site(fail, takes, ())
