"""The IR as text: one line for each node, with bodies indented."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tensorlang.ir import CONSTANT, PARAM, Graph, Node, walk
from tensorlang.ir.text import show
from tensorlang.views.tracing import Traced

_MOST_ELEMENTS = 8


def listing(traced: Traced) -> str:
    program, numbers = traced.program, dict[Node, int]()

    def refer(nodes: Sequence[Node]) -> str:
        return ", ".join(f"%{numbers.setdefault(node, len(numbers))}" for node in nodes)

    def attribute(name: str, value: Any) -> str:
        if name == "function":
            effect = traced.notes.effects.get(value)
            value = effect.name if effect else "host"
        return f"{name}: {value}"

    def lines(nodes: Sequence[Node], margin: str) -> Iterator[str]:
        for node in nodes:
            if node.op is PARAM:
                continue
            graphs = {name: value for name, value in node.attrs.items() if isinstance(value, Graph)}
            parts = [refer(node.args), *(attribute(*entry) for entry in node.attrs.items() if entry[0] not in graphs)]
            if node.op is CONSTANT:
                value = node.attrs["value"]
                parts = [" ".join(show(value).split()) if value.size <= _MOST_ELEMENTS else "..."]
            types = ", ".join(map(str, node.types))
            yield f"{margin}{refer([node])} {types} = {node.op}({', '.join(filter(None, parts))})"
            for name, graph in graphs.items():
                yield f"{margin}  {name}({', '.join(f'{refer([p])} {p.type}' for p in graph.params)})"
                yield from lines(graph.nodes, margin + "    ")
                yield f"{margin}    gives {refer(graph.results)}"

    text = [f"{refer([x])} {x.type} = input {x.attrs['name']}" for x in program.inputs]
    text += [f"{refer([x])} {x.type} = read {variable.name}" for variable, x in program.reads.items()]
    effects = [program.effects] if program.effects.args else []
    text += lines(walk([*program.roots[:-1], *effects]), "")
    text += [f"output {name} = {refer([x])}" for name, x in zip(traced.outputs, program.outputs)]
    text += [f"write {variable.name} = {refer([x])}" for variable, x in program.writes.items()]
    return "\n".join(text + [f"effects {refer([x])}" for x in effects]) + "\n"
