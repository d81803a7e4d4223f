"""Turns the nodes of a graph into the lines of a block, conditions and loops included."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tensorlang.diagnostics import CompileError
from tensorlang.ir import CONSTANT, PARAM, TOKEN, Array, Graph, Node, Program, TensorType, substitute, walk
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.effects import HOST_CALL, START
from tensorlang.ir.ops.markers import BARRIER
from tensorlang.ir.ops.views import IOTA, SIZE, filled_with
from tensorlang.ir.types import boolean, int32, type_of
from tensorlang.views.recording import Effect, Notes
from tensorlang.views.source import effects, literals
from tensorlang.views.source.arithmetic import elementwise, ordinary_nodes
from tensorlang.views.source.layout import Block, Part, Phrase, joined, tight
from tensorlang.views.source.tensors import FORMS, filled
from tensorlang.views.source.values import Values, binary, braced, call, method

MOST_WRITTEN = 64
"""The most elements of a variable or a constant that are written out, unless all are asked for."""


class Assignment(NamedTuple):
    """The start of a line, the node that ends it, and the parameter whose name no longer holds it afterwards."""

    start: list[Part]
    value: Node
    replaces: Node | None = None


class Writer:
    def __init__(self, program: Program, notes: Notes, all_values: bool) -> None:
        self.notes, self.all_values = notes, all_values
        self.declarations = Block()
        self.imports: dict[str, None] = {}
        self.remarks: dict[str, None] = {}
        self._ordinary = ordinary_nodes(walk(program.roots), [*program.inputs, *program.reads.values()])
        self._tables: dict[Node, Phrase] = {}

    def declare(self, keyword: str, name: str, array: Array) -> Phrase:
        """A variable or a large constant, above the function."""
        phrase, flat, text = Phrase(wish=name), array.reshape(-1), "0"
        if not array.size:
            text = "".join(map(str, filled(type_of(array)).parts))
        elif flat.tobytes() == flat[:1].tobytes() * flat.size:
            text = literals.numbers(np.asarray(flat[0]))
        elif self.all_values or array.size <= MOST_WRITTEN:
            text = literals.numbers(array)
        else:
            text = f"{'false' if array.dtype == bool else 0} // values left out"
            self.remarks["Large tensors are zeros here. --all-values writes them out."] = None
        self.declarations.statement(f"{keyword} ", phrase, f" {type_of(array)} = {text}")
        return phrase

    def write(self, nodes: Iterable[Node], values: Values, block: Block) -> None:
        """Add a phrase for each node to `values`, which has those of the parameters."""
        several: dict[Node, Sequence[Phrase | None]] = {}
        for node in nodes:
            if node.op in (COND, LOOP, WHILE, HOST_CALL):
                rule = self._cond if node.op is COND else self._host_call if node.op is HOST_CALL else self._loop
                several[node] = rule(node, values, block)
            elif node.type == TOKEN:
                if node.op is REQUIRE:
                    block.statement(*effects.check(node, values).parts)
            elif node.op is RESULT:
                result = several[node.args[0]][node.attrs["index"]]
                assert result
                result.wish = result.wish or self.notes.name_of(node)
                values[node] = result
            elif node.op is BARRIER:
                values[node] = values[node.args[0]]
            elif node.op is CONSTANT and node.attrs["value"].size > MOST_WRITTEN:
                if node not in self._tables:
                    self._tables[node] = self.declare("let", self.notes.name_of(node) or "table", node.attrs["value"])
                values[node] = self._tables[node]
            elif node.op not in (PARAM, START):
                values[node] = phrase = self._phrase(node, values)
                if not (node.op in (IOTA, SIZE) or filled_with(node) is not None):  # those are short enough to repeat
                    block.value(phrase).wish = self.notes.name_of(node)

    def _phrase(self, node: Node, values: Values) -> Phrase:
        if 0 in node.shape:
            return filled(node.type)
        if node.op is CONSTANT:
            number = literals.number(node.attrs["value"])
            return number if node.dtype is boolean else call(node.dtype.name, number)
        if node.op is REQUIRE:
            return effects.check(node, values)
        if node.op.elementwise:
            return elementwise(node, values, node in self._ordinary)
        if node.op not in FORMS:
            raise CompileError(f"the primitive `{node.op}` has no form in Tensorlang", node.origin, "try --as ir")
        return FORMS[node.op](node, values)

    def assign(self, assignments: Sequence[Assignment], values: Values, block: Block) -> None:
        """Write lines that take effect one by one, though their values must all come from before the first."""
        first_replaced = {entry.replaces: i for i, entry in reversed(list(enumerate(assignments)))}
        earliest: dict[Node, int] = {}
        for node in walk(entry.value for entry in assignments):
            earliest[node] = min([first_replaced.get(node, len(assignments)), *(earliest[arg] for arg in node.args)])
        phrases = []
        for i, (_, node, _) in enumerate(assignments):
            phrase = values[node]
            if earliest[node] < i:
                phrase = phrase if phrase.block is block else block.value(Phrase([phrase]))
                phrase.named = True
            phrases.append(phrase)
        for entry, phrase in zip(assignments, phrases):
            block.statement(*entry.start, phrase)

    def _inside(self, graph: Graph, operands: Sequence[Node], outer: Values) -> Values:
        """What the last parameters of a body stand for."""
        pairs = zip(graph.params[len(graph.params) - len(operands) :], operands)
        return Values({parameter: outer[x] for parameter, x in pairs if x.type != TOKEN})

    def _results(self, types: Sequence[TensorType], whole: Phrase, mark: str, block: Block) -> list[Phrase | None]:
        """The parts of what a statement gives, which has no entries for tokens."""
        places = [i for i, type in enumerate(types) if type != TOKEN]
        whole.named = True
        parts = {i: block.value(Phrase([whole, mark.format(n)])) for n, i in enumerate(places)}
        return [whole if places == [i] else parts.get(i) for i in range(len(types))]

    def _host_call(self, node: Node, values: Values, block: Block) -> list[Phrase | None]:
        function = node.attrs["function"]
        effect = self.notes.effects.get(function) or Effect("host", {}, node.args[1:], node.args[1:])
        if statement := effects.import_for(effect, function):
            self.imports[statement] = None
        elif effect.name not in ("print", "progress", "data.exists") and not effect.name.startswith("summary."):
            self.remarks[f"The call of {effect.name} is only a sketch, and will not run as the original does."] = None
        return self._results(node.types, block.statement(*effects.host_call(node, effect, values).parts), ":{}", block)

    def _cond(self, node: Node, values: Values, block: Block) -> list[Phrase | None]:
        then, otherwise = Block(), Block()
        for inner, graph in ((then, node.attrs["then"]), (otherwise, node.attrs["otherwise"])):
            inside = self._inside(graph, node.args[1:], values)
            self.write(graph.nodes, inside, inner)
            if results := [inside[result] for result in graph.results if result.type != TOKEN]:
                inner.statement(results[0] if len(results) == 1 else braced(results))
        parts: list[Part] = ["if ", values[node.args[0]], " ", then]
        if otherwise.statements:
            parts += [" else ", otherwise]
        return self._results(node.types, block.statement(*parts), "[{}]", block)

    def _loop(self, node: Node, values: Values, block: Block) -> list[Phrase | None]:
        graph, body = node.attrs["body"], Block()
        first, count = (1, node.attrs["carried"]) if node.op is LOOP else (0, len(node.types))
        inside = self._inside(graph, node.args[first + count :], values)
        test = _plain_condition(node) if node.op is WHILE else None
        carried = {i: graph.params[first + i] for i in range(bool(test), count) if node.types[i] != TOKEN}
        header: list[Part] = []
        for i, parameter in carried.items():
            wish = self.notes.name_of(parameter) or self.notes.name_of(graph.results[i])
            inside[parameter] = Phrase(wish=wish or ("going" if node.op is WHILE and i == 0 else "c"))
            header.append(Phrase([inside[parameter], " = ", values[node.args[first + i]]]))
        if node.op is LOOP:
            header.insert(0, self._counter(node, values, inside, body))
        self.write(graph.nodes, inside, body)
        if test:
            self.write([arg for arg in test.args if arg not in inside], inside, block)
        if node.op is WHILE:
            header.append(self._phrase(test, inside) if test else inside[graph.params[0]])
        names = {i: inside[parameter] for i, parameter in carried.items()}
        stacks = {
            i: Phrase(wish=f"{self.notes.name_of(x) or 'value'}s") for i, x in enumerate(graph.results) if i >= count
        }
        lines = [Assignment(["yield ", name, " = "], graph.results[i]) for i, name in stacks.items()]
        lines += [Assignment(["emit ", names[i], " = "], graph.results[i], x) for i, x in carried.items()]
        self.assign(lines, inside, body)
        whole = block.statement("for ", *joined(header, "; "), " ", body)
        whole.named, whole.wish = True, "loop"
        results = {i: Phrase([whole, ":", name]) for i, name in (names | stacks).items()}
        if node.attrs.get("backward"):
            results |= {i: block.value(method(results[i], "reversed", "alongAxes: 0")) for i in stacks}
        return [results.get(i) or Phrase(["false"]) for i in range(len(node.types))]  # a condition ends as false

    def _counter(self, node: Node, values: Values, inside: Values, body: Block) -> Phrase:
        count, parameter = node.args[0], node.attrs["body"].params[0]
        end = values.weak(count) if count.dtype is int32 else values[count]
        counter = inside[parameter] = Phrase(wish=self.notes.name_of(parameter) or "i")
        if node.attrs["backward"]:
            known = filled_with(count)
            last = binary(end, "-", Phrase(["1"])) if known is None else Phrase([str(known - 1)])
            inside[parameter] = body.value(binary(last, "-", counter))
            inside[parameter].wish, counter.wish = counter.wish, "back"
        return Phrase([counter, " in 0..", tight(end, 0)])


def _plain_condition(node: Node) -> Node | None:
    """The test that a `while` makes of its first values and of its next ones, if it is one comparison."""
    body = node.attrs["body"]
    following = body.results[0]
    before = dict(zip(body.results[1:], body.params[1:]))
    if not following.op.elementwise or body.params[0] in body.nodes:
        return None
    invariant = set(body.params[len(body.results) :])
    if not all(arg in before or arg in invariant or arg.op is CONSTANT for arg in following.args):
        return None
    test: Node = following.op(*(before.get(arg, arg) for arg in following.args), **following.attrs)
    return test if substitute([test], dict(zip(body.params, node.args))) == [node.args[0]] else None
