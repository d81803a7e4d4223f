"""A program as a diagram: a box for each library call or operator, inside a group for each call of the user's."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from tensorlang.diagnostics import Origin
from tensorlang.ir import TOKEN, Graph, Node, TensorType, Variable, show_shape, subgraphs, walk
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.markers import BARRIER
from tensorlang.ir.ops.views import BROADCAST, filled_with
from tensorlang.ir.types import float32
from tensorlang.transforms.flow import carries
from tensorlang.views.source.arithmetic import OPERATORS
from tensorlang.views.tracing import Traced


class Group(NamedTuple):
    key: Hashable
    title: str


Path: TypeAlias = tuple[Group, ...]


@dataclass(eq=False)
class Box:
    kind: Literal["input", "output", "variable", "call", "operator", "gradient"]
    title: str
    path: Path = ()
    details: list[str] = field(default_factory=list)


class Edge(NamedTuple):
    source: Box
    target: Box
    type: TensorType
    returns: bool = False
    """Whether it leads to the next iteration of a loop."""


class _Source(NamedTuple):
    """A box that a value comes from, and the type that it has there."""

    box: Box
    type: TensorType


Sources: TypeAlias = dict[Node, list[_Source]]


class Diagram:
    def __init__(self, traced: Traced) -> None:
        self._notes, program = traced.notes, traced.program
        self._boxes: dict[Hashable, Box] = {}
        self.edges: dict[Edge, None] = {}
        ends = [Box("input", x.attrs["name"]) for x in program.inputs]
        sources: Sources = {x: [_Source(box, x.type)] for x, box in zip(program.inputs, ends)}
        held = {variable: Box("variable", variable.name) for variable in traced.variables}
        sources |= {x: [_Source(held[v], x.type)] for v, x in program.reads.items() if v in held}
        self._add(walk(program.roots), sources, ())
        for name, x in zip(traced.outputs, program.outputs):
            ends.append(Box("output", name))
            self._connect(sources[x], ends[-1])
        ends += [box for variable, box in held.items() if not self._absorbed(variable, box)]
        for variable, x in program.writes.items():
            for box in dict.fromkeys(source.box for source in sources[x]):
                box.details.append(f"updates {variable.name}")
        self.boxes = [*ends, *self._boxes.values()]

    def _absorbed(self, variable: Variable, box: Box) -> bool:
        """List a variable in the library call that first reads it, as a layer's weights are in a diagram."""
        edges = [edge for edge in self.edges if edge.source is box]
        if edges and edges[0].target.kind != "call":
            return False
        for edge in edges:
            del self.edges[edge]
        if edges:
            edges[0].target.details.append(f"{variable.name} {brief(variable.type)}")
        return True

    def _connect(self, sources: Iterable[_Source], target: Box, returns: bool = False) -> None:
        self.edges |= {Edge(box, target, type, returns): None for box, type in sources if box is not target}

    def _add(self, nodes: Sequence[Node], sources: Sources, outer: Path) -> None:
        several: dict[Node, list[list[_Source]]] = {}
        for node in nodes:
            if node.op is RESULT and node.args[0] in several:
                sources[node] = several[node.args[0]][node.attrs["index"]]
            elif node.op is RESULT:
                sources[node] = [_Source(box, node.type) for box, _ in sources[node.args[0]]]
            elif not node.args:
                sources.setdefault(node, [])
            elif node.op in (BROADCAST, BARRIER):
                sources[node] = sources[node.args[0]]
            else:
                path, call = self._place(node.origin, outer)
                if node.op in (COND, LOOP, WHILE) and not call:
                    several[node] = self._control(node, sources, path)
                    continue
                given = [source for arg in node.args if arg.type != TOKEN for source in sources[arg]]
                if not given and not node.fallible:  # made of constants alone
                    sources[node] = []
                    continue
                box = self._box(node, path, call)
                self._connect(given, box)
                sources[node] = [_Source(box, node.type)]

    def _place(self, origin: Origin | None, outer: Path) -> tuple[Path, Origin | None]:
        """The groups that a node lies in, and the user's call into the library that made it, if one did."""
        frames, calls = list(origin or ()), self._notes.calls
        prefix = "gradient of " if origin and origin.derived else ""
        inside = next((i for i, frame in enumerate(frames) if not frame.span.source.library), len(frames))
        own = [frame.caller for frame in frames[inside:] if frame.caller in calls and not frame.span.source.library]
        groups = [Group((call, prefix), prefix + calls[call]) for call in reversed(own) if call]
        call = next((frame.caller for frame in reversed(frames[:inside]) if frame.caller in calls), None)
        return (*outer, *(group for group in groups if group not in outer)), call

    def _box(self, node: Node, path: Path, call: Origin | None) -> Box:
        origin = node.origin
        derived = bool(origin and origin.derived)
        key = (path, derived, call or (origin and (origin.span, origin.caller)) or node)
        # Of the nodes of one expression, the last says best what it is.
        title = self._notes.calls[call] if call else self._title(node)
        if derived:
            box = Box("gradient", f"gradient of {title if call else _excerpt(origin)}", path)
        else:
            box = Box("call" if call or node.op is HOST_CALL else "operator", title, path)
        box = self._boxes.setdefault(key, box)
        box.title = title if box.kind == "operator" else box.title
        return box

    def _title(self, node: Node) -> str:
        if effect := node.op is HOST_CALL and self._notes.effects.get(node.attrs["function"]):
            return effect.name
        if not (operator := OPERATORS.get(node.op)):
            return "@" if node.op.name == "dot" else _excerpt(node.origin) or node.op.name
        a, b = ("" if (value := filled_with(x)) is None else f"{value:g}" for x in node.args)
        return f"{operator.replace('<', '>')} {a}" if a and operator[0] == "<" else f"{a} {operator} {b}".strip()

    def _control(self, node: Node, sources: Sources, path: Path) -> list[list[_Source]]:
        """Draw the inside of a condition or a loop. Gives the sources of its results."""
        path = (*path, Group(node, "if" if node.op is COND else _excerpt(node.origin).partition("{")[0].strip()))
        head = self._boxes[node, path] = Box("operator", "choose" if node.op is COND else "each iteration", path)
        given = [sources[arg] for arg in node.args]
        if node.op is COND:
            for title, graph in zip(("then", "else"), subgraphs(node)):
                branch = self._inline(graph, given[1:], (*path, Group((node, title), title)))
                self._connect((source for result in branch for source in result), head)
            self._connect(given[0], head)
            return [[_Source(head, type)] * (type != TOKEN) for type in node.types]
        for i in range(carries(node).stop):
            if node.args[i].type != TOKEN:
                self._connect(given[i], head)
                given[i] = [_Source(head, node.args[i].type)]
        results = self._inline(node.attrs["body"], given, path)
        for result in results[: carries(node).stop - carries(node).start]:
            self._connect(result, head, returns=True)
        return [[_Source(box, type) for box, _ in result] for result, type in zip(results, node.types)]

    def _inline(self, graph: Graph, given: Sequence[list[_Source]], path: Path) -> list[list[_Source]]:
        sources = dict(zip(graph.params, given))
        self._add(graph.nodes, sources, path)
        return [sources[result] * (result.type != TOKEN) for result in graph.results]


def brief(type: TensorType) -> str:
    """The shape, with the element type unless that is the usual one."""
    return show_shape(type.shape) if type.dtype is float32 else str(type)


def _excerpt(origin: Origin | None, most: int = 32) -> str:
    text = " ".join(origin.span.source.text[origin.span.start : origin.span.end].split()) if origin else ""
    return text if len(text) <= most else f"{text[: most - 1]}…"
