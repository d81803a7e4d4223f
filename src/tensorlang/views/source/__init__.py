"""A compiled function as Tensorlang again: a whole file, which parses and gives the same results."""

from __future__ import annotations

import re

from tensorlang.ir import Node, show_shape, walk
from tensorlang.views.source import helpers
from tensorlang.views.source.layout import Block, Phrase, identifier, joined, laid_out
from tensorlang.views.source.values import Values
from tensorlang.views.source.writer import Assignment, Writer
from tensorlang.views.tracing import Traced


def source(traced: Traced, all_values: bool = False) -> str:
    program, body = traced.program, Block()
    writer = Writer(program, traced.notes, all_values)
    values = Values({x: Phrase(wish=x.attrs["name"] or "x") for x in program.inputs})
    variables = {v: writer.declare("var" if v.trainable else "state", v.name, v.storage) for v in traced.variables}
    values |= {x: variables[variable] for variable, x in program.reads.items() if variable in variables}
    # An output has the name of an input or a variable if it is the gradient by it, and hides that from then on.
    hidden = {identifier(phrase.wish): x for x, phrase in values.items() if x.attrs["holds"] not in program.writes}
    first = [*values.values()]
    writer.write(nodes := walk(program.roots), values, body)
    lines, operands = [], {arg for node in nodes for arg in node.args}
    for label, node in zip(traced.outputs, program.outputs):
        if traced.outputs == ["result"]:
            lines.append(Assignment(["emit "], node))
            continue
        replaced = hidden.pop(identifier(label), None)
        phrase = values[node]
        if not replaced and phrase.wish == label and phrase.block and (phrase.named or node in operands):
            phrase.named = True
            lines.append(Assignment(["emit "], node))
            first.append(phrase)
        else:
            first.append(name := values[replaced] if replaced else Phrase(wish=label))
            lines.append(Assignment(["emit ", name, " = "], node, replaced))
    lines += [Assignment([variables[v], " = "], x, program.reads.get(v)) for v, x in program.writes.items()]
    writer.assign(lines, values, body)

    top, name = writer.declarations, Phrase(wish=_camel_case(traced.name))
    inputs = [Phrase([values[x], f" {_annotation(x)}"]) for x in program.inputs]
    top.statement("\n" * bool(top.lines) + "func ", name, "(", *joined(inputs), ") ", body)
    text = laid_out(top, [*first, name], " ".join(writer.imports))
    heads = ["\n".join(f"// {remark}" for remark in writer.remarks), "\n".join(writer.imports)]
    return "\n\n".join(filter(None, [*heads, *helpers.used_in(text), text])) + "\n"


def _annotation(x: Node) -> str:
    return f"{x.dtype}{show_shape('?' if '.shape[' in str(size) else size for size in x.shape)}"


def _camel_case(name: str) -> str:
    """`grad[loss]` as `gradLoss`."""
    first, *rest = re.findall(r"\w+", name) or ["f"]
    return "f" if name == "func" else first + "".join(word[0].upper() + word[1:] for word in rest)
