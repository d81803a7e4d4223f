"""Maps a computation over lanes, by giving a first axis to each value that differs between them.

Where lanes part ways, every course is run for all of them under a mask. Work that can fail runs only while some
lane is in the mask, so the checks that are the same for all lanes need no masking.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from tensorlang.ir.graph import Graph, rebuild, since_any
from tensorlang.ir.node import Node, at, mark, param, refuse
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE, cond, loop, while_loop
from tensorlang.ir.ops.effects import HOST_CALL, random_bits
from tensorlang.ir.ops.markers import BARRIER, CHECKPOINT, checkpoint, custom_grad
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import broadcast, move_axis, reshape, zeros
from tensorlang.ir.sizes import Size
from tensorlang.ir.types import TOKEN, TensorType
from tensorlang.transforms.flow import CONTROL, PYTHON_CALL, Flow, callee, carries, custom_counts, renewed
from tensorlang.transforms.sinking import sink


def vmap(
    roots: Sequence[Node],
    bindings: Mapping[Node, Node],
    lanes: Size,
    stream: tuple[Node, Node] | None = None,
    stream_before: Node | None = None,
) -> tuple[list[Node], Node | None]:
    """The roots for each lane of the bindings, stacked on axis 0, and the random stream afterwards.

    `stream` is a parameter that stood for the random stream, and its value afterwards.
    """
    given = {parameter: _Value(x, True) for parameter, x in bindings.items()}
    stream_after = stream_before
    if stream is not None and stream_before is not None:
        # Each lane draws from a stream of its own, so it does not matter how many draws the others make.
        streams, advanced = random_bits(stream_before, (lanes,))
        given[stream[0]] = _Value(streams, True)
        stream_after = stream_before if stream[1] is stream[0] else advanced
    roots, batcher = sink(roots, given), _Batcher(lanes)
    return [batcher.stacked(x) for x in batcher.run(since_any(roots, given), roots, given, None)], stream_after


class _Value(NamedTuple):
    node: Node
    mapped: bool = False


class _Batcher:
    def __init__(self, lanes: Size) -> None:
        self._lanes = lanes
        self._flow = Flow(_passes_lanes, lambda node: True, steered=True)

    def run(
        self, nodes: Sequence[Node], roots: Sequence[Node], given: Mapping[Node, _Value], mask: Node | None
    ) -> list[_Value]:
        """`mask` says which lanes really run this code, if not all do."""
        values = dict(given)
        several: dict[Node, list[_Value]] = {}
        for node in nodes:
            if node.op is RESULT and node.args[0] in several:
                values[node] = several[node.args[0]][node.attrs["index"]]
            elif any(arg in values for arg in node.args):
                operands = [values.get(arg, _Value(arg)) for arg in node.args]
                with at(node.origin):
                    if not any(x.mapped and _passes_lanes(node, index) for index, x in enumerate(operands)):
                        values[node] = _Value(rebuild(node, [x.node for x in operands]))
                    elif node.op in CONTROL:
                        several[node] = self._control(node, operands, mask)
                    else:
                        values[node] = _Value(self._primitive(node, operands, mask), True)
        return [values.get(root, _Value(root)) for root in roots]

    def stacked(self, x: _Value) -> Node:
        if x.node.type == TOKEN:
            _refuse_effect()
        return x.node if x.mapped else broadcast(x.node, (self._lanes, *x.node.shape))

    def _as(self, values: Sequence[_Value], mapped: Sequence[bool]) -> list[Node]:
        return [self.stacked(x) if flag else x.node for x, flag in zip(values, mapped)]

    def _parameters(self, params: Sequence[Node], mapped: Sequence[bool]) -> list[_Value]:
        return [
            _Value(param(TensorType(x.dtype, (self._lanes, *x.shape)), bounds=x.bounds) if flag else renewed(x), flag)
            for x, flag in zip(params, mapped)
        ]

    def _inline(self, graph: Graph, operands: Sequence[_Value], mask: Node | None) -> list[_Value]:
        return self.run(graph.nodes, graph.results, dict(zip(graph.params, operands, strict=True)), mask)

    def _primitive(self, node: Node, operands: list[_Value], mask: Node | None) -> Node:
        if node.op is HOST_CALL and callee(node) != PYTHON_CALL:
            refuse(f"vmap cannot map over {callee(node)}, and so neither can jacobian or hessian", "use a `for` loop")
        if node.op is HOST_CALL or node.type == TOKEN:
            _refuse_effect()
        if node.op is REQUIRE and mask and any(x.mapped for x in operands[1:]):
            ok = self.stacked(operands[1])
            operands[1] = _Value(e.or_(ok, e.not_(_aligned(mask, ok))), True)
        assert node.op.batch is not None, f"{node.op} has no batching rule"
        return node.op.batch([x.mapped for x in operands], *(x.node for x in operands), **node.attrs)

    def _control(self, node: Node, operands: list[_Value], mask: Node | None) -> list[_Value]:
        given = tuple(x.mapped for x in operands)
        mapped, since = self._flow.results(node, given), mark()
        if node.op is COND:
            results = self._cond(node, operands, mapped, mask)
        elif node.op in (LOOP, WHILE):
            results = self._loop(node, operands, mapped, mask)
        elif node.op is CHECKPOINT:
            params = self._parameters(node.attrs["body"].params, given)
            body = self._as(self._inline(node.attrs["body"], params, mask), mapped)
            results = checkpoint(body, {p.node: x.node for p, x in zip(params, operands)}, since)
        else:
            return self._custom(node, operands, mask)
        return list(map(_Value, results, mapped))

    def _cond(self, node: Node, operands: list[_Value], mapped: Sequence[bool], mask: Node | None) -> list[Node]:
        choice, branches = operands[0].node, (node.attrs["then"], node.attrs["otherwise"])
        if not operands[0].mapped:
            since = mark()
            then, otherwise = (self._as(self._inline(branch, operands[1:], mask), mapped) for branch in branches)
            return cond(choice, then, otherwise, since)
        sides = []
        for branch, chosen in zip(branches, (choice, e.not_(choice))):
            taking = _within(mask, chosen)
            needed, since = _any(taking), mark()
            side = self._as(self._inline(branch, operands[1:], taking), mapped)
            sides.append(cond(needed, side, [zeros(x.type) for x in side], since) if branch.fallible else side)
        return [e.select(_aligned(choice, a), a, b) for a, b in zip(*sides)]

    def _loop(self, node: Node, operands: list[_Value], mapped: Sequence[bool], mask: Node | None) -> list[Node]:
        body, where = node.attrs["body"], carries(node)
        carried, count = where.stop - where.start, operands[0].node
        firsts = self._as(operands[where], mapped)
        parting = mapped[0] if node.op is WHILE else operands[0].mapped
        if parting and node.op is LOOP:
            counts = e.select(mask, count, 0) if mask else count
            count = reduce(counts, "max", [0])
        going = _any(_within(mask, firsts[0])) if parting and node.op is WHILE else None

        since = mark()
        params = self._parameters(body.params[: where.stop], [False] * where.start + [*mapped[:carried]])
        state, running = [x.node for x in params[where]], mask
        if parting:
            running = e.less(params[0].node, counts) if node.op is LOOP else _within(mask, state[0])
        results = self._as(self._inline(body, params + operands[where.stop :], running), mapped)
        nexts = results[:carried]
        if parting and running:
            nexts = [e.select(_aligned(running, old), new, old) for old, new in zip(state, nexts)]
        triples = list(zip(state, firsts, nexts))

        if node.op is LOOP:
            lasts, stacks = loop(count, params[0].node, triples, results[carried:], since, node.attrs["backward"])
            return [*lasts, *(move_axis(x, 1, 0) if flag else x for x, flag in zip(stacks, mapped[carried:]))]
        if going is None:
            return while_loop(triples, since)
        return while_loop([(param(going.type), going, _any(_within(mask, nexts[0]))), *triples], since)[1:]

    def _custom(self, node: Node, operands: list[_Value], mask: Node | None) -> list[_Value]:
        # Every input is given lanes, so that a shared one's gradient is the sum of those of the lanes.
        outputs, inputs = custom_counts(node)
        gradients = node.attrs["gradients"]
        params = self._parameters(gradients.params, [True] * (2 * outputs + inputs))
        own = params[2 * outputs :]
        results = self._inline(node.attrs["body"], own + operands[inputs:], mask)
        mapped = [index < outputs or x.mapped for index, x in enumerate(results)]
        grads = self._as(self._inline(gradients, params + operands[inputs:], mask), [True] * inputs)
        bindings = {p.node: self.stacked(x) for p, x in zip(own, operands)}
        nodes = [p.node for p in params]
        marked = custom_grad(self._as(results, mapped), bindings, nodes[:outputs], nodes[outputs : 2 * outputs], grads)
        return list(map(_Value, marked, mapped))


def _passes_lanes(node: Node, index: int) -> bool:
    return node.op is not BARRIER or index == 0


def _refuse_effect() -> NoReturn:
    refuse("vmap cannot map over an effect, such as print, assert or a Python call")


def _within(mask: Node | None, lanes: Node) -> Node:
    return e.and_(mask, lanes) if mask else lanes


def _any(lanes: Node) -> Node:
    return reduce(lanes, "or", [0])


def _aligned(mask: Node, x: Node) -> Node:
    return reshape(mask, mask.shape + (1,) * (x.rank - 1))
