"""Lowers graphs to blocks: decides which values are stored, and handles control flow and calls into Python."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from tensorlang.backends.native.interface import Interface
from tensorlang.backends.native.kept import Kept, is_worth_keeping
from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Block, Branch, HostCall, Loop
from tensorlang.backends.native.loops.terms import ZERO, Axis, Buffer, Place, position
from tensorlang.backends.native.lower.keeping import Keeper
from tensorlang.backends.native.lower.layouts import Order, natural_order, row_major, wished_orders
from tensorlang.backends.native.lower.primitives import RULES, Result, reduction
from tensorlang.backends.native.lower.products import contraction
from tensorlang.backends.native.lower.tensors import Builder, Tensor, elementwise, filled, stored
from tensorlang.ir import CONSTANT, Graph, Node, TensorType, known, walk
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.markers import BARRIER
from tensorlang.ir.ops.views import SLICE
from tensorlang.ir.types import boolean, int64, token

_RULES: dict[str, Callable[..., Tensor]] = RULES | {"dot": contraction}
_NOTHING = filled(token, (0,), 0)

# Limits on one fused expression, which also bound the recursion over it.
_DEEPEST, _COSTLIEST = 40, 200
_RECOMPUTED_COST = 3


def lower(interface: Interface, target: Target) -> tuple[Block, list[Kept]]:
    program = interface.program
    slots = iter(range(1 << 62))

    def given(type: TensorType, holds: object = None) -> Tensor:
        shape = known(type.shape)
        return stored(Buffer(type.dtype, math.prod(shape), next(slots), holds=holds), shape)

    values = {node: given(node.type) for node in program.inputs}
    outputs = [given(node.type) for node in program.outputs]
    next(slots)  # the arena's
    variables = {variable: given(variable.type, variable) for variable in interface.variables}
    constants = {node: given(node.type) for node in interface.constants}
    values |= {node: variables[variable] for variable, node in program.reads.items()}
    targets = [*outputs, *(variables[variable] for variable in program.writes), _NOTHING]
    orders = [row_major(len(tensor.shape)) for tensor in targets]
    keeper = _keeper(interface, [*variables.values(), *constants.values()])
    builder = Builder(lambda dtype: target.vector_bytes // dtype.bytes, target.registers, keeper)
    _Lowering(builder, constants, interface.sites).block(program.roots, values, targets, orders)
    return keeper.block + builder.block, list(keeper.buffers)


def _keeper(interface: Interface, fixed: Sequence[Tensor]) -> Keeper:
    weights: dict[Buffer, tuple[int, Buffer | None]] = {}
    stamps = interface.stamp_slots
    for number, (source, tensor) in enumerate(zip(interface.sources, fixed, strict=True)):
        if is_worth_keeping(source.type) and source not in interface.program.writes:
            (buffer,) = tensor.sources
            weights[buffer] = number, None if isinstance(source, Node) else Buffer(int64, 1, stamps[source])
    return Keeper(weights, interface.kept_slot)


class _Lowering:
    def __init__(self, builder: Builder, constants: Mapping[Node, Tensor], sites: Mapping[Node, int]) -> None:
        self.builder = builder
        self.constants = constants
        self.sites = sites

    def block(
        self, roots: Sequence[Node], values: dict[Node, Tensor], targets: Sequence[Tensor], orders: Sequence[Order]
    ) -> None:
        """Compute `roots` from the parameters' `values`, and write them to `targets`, which lie in `orders`."""
        builder, nodes = self.builder, walk(roots)
        wishes = wished_orders(nodes, dict(zip(roots, orders)))
        readers: dict[Node, list[Node | None]] = defaultdict(list)
        for root in roots:
            readers[root].append(None)
        for node in nodes:
            for arg in dict.fromkeys(node.args):
                readers[arg].append(node)

        several: dict[Node, Sequence[Tensor]] = {}
        for node in nodes:
            builder.origin = node.origin or builder.origin
            if node.op is RESULT:
                values[node] = several[node.args[0]][node.attrs["index"]]
            elif node.op in (COND, LOOP, WHILE, HOST_CALL):
                rule = {COND: self._branch, HOST_CALL: self._host_call}.get(node.op, self._loop)
                several[node] = rule(node, [values[arg] for arg in node.args])
            elif node not in values:
                value = self._value(node, [values[arg] for arg in node.args], wishes.get(node))
                keep = value.depth > _DEEPEST or value.cost > _COSTLIEST or _worth_keeping(value, readers[node])
                values[node] = builder.materialise(value, wishes.get(node)) if keep else value

        # A target may be the source of another, so all are computed before any is written.
        moves = [(target, values[root], order) for target, root, order in zip(targets, roots, orders)]
        ready = [(target, builder.materialise(value, order)) for target, value, order in moves if target is not value]
        for target, value in ready:
            builder.assign(target, value)

    def _value(self, node: Node, args: list[Tensor], order: Order | None) -> Tensor:
        shape = known(node.shape)
        if node.op is REQUIRE:
            self._check(node, args[1], args[2:])
            return args[0]
        if node.dtype is token:
            return _NOTHING
        if 0 in shape:
            return filled(node.dtype, shape, 0)
        if node.op is CONSTANT:
            return self.constants[node] if shape else filled(node.dtype, (), node.attrs["value"].item())
        if node.op is BARRIER:
            return args[0]
        if node.op.elementwise:
            return elementwise(node.op.name, node.dtype, *args)
        return _RULES[node.op.name](Result(self.builder, node.dtype, shape, order), *args, **node.attrs)

    def _whole(self, value: Tensor) -> Place:
        (buffer,) = self.builder.materialise(value, row_major(len(value.shape))).sources
        return buffer, ZERO

    def _check(self, node: Node, ok: Tensor, details: Sequence[Tensor]) -> None:
        """Nothing waits for a check but later effects: the checked value is safe to use even when it is wrong."""
        passed = reduction(Result(self.builder, boolean, (), None), ok, "and", row_major(len(ok.shape)))
        with self.builder.nested() as report:
            report.append(HostCall(self.sites[node], tuple(map(self._whole, (ok, *details))), ()))
        self.builder.block.append(Branch(passed.at([]), ([], report), node.origin))

    def _host_call(self, node: Node, args: list[Tensor]) -> list[Tensor]:
        shapes = [known(type.shape) for type in node.types[1:]]
        results = [self.builder.allocate(t.dtype, s, row_major(len(s))) for t, s in zip(node.types[1:], shapes)]
        places = tuple((buffer, ZERO) for result in results for buffer in result.sources)
        self.builder.block.append(HostCall(self.sites[node], tuple(map(self._whole, args[1:])), places))
        return [_NOTHING, *results]

    def _body(self, graph: Graph, args: Sequence[Tensor], targets: Sequence[Tensor], orders: Sequence[Order]) -> Block:
        with self.builder.nested() as block:
            self.block(graph.results, dict(zip(graph.params, args, strict=True)), targets, orders)
        return block

    def _carried(self, first: Tensor, holds: object) -> tuple[Tensor, Order]:
        """A buffer that starts as `first`. One that may become a variable's storage is laid out as that is."""
        order = row_major(len(first.shape)) if holds else natural_order(first.shape)
        return _NOTHING if first.dtype is token else self.builder.materialise(first, order, holds), order

    def _branch(self, node: Node, args: list[Tensor]) -> list[Tensor]:
        branches: tuple[Graph, Graph] = node.attrs["then"], node.attrs["otherwise"]
        operands = [self.builder.settle(x) for x in args[1:]]
        results, orders, updated = [], [], set()
        for index, type in enumerate(node.types):
            # What one branch passes through is updated in place by the other, like a carried value.
            passed = [g.params.index(g.results[index]) for g in branches if g.results[index] in g.params]
            if passed and passed[0] not in updated:
                updated.add(passed[0])
                # It may become a variable's next value, so it is kept as whole as one, without being one.
                state = any(buffer.holds for buffer in operands[passed[0]].sources)
                result, order = self._carried(operands[passed[0]], node if state else None)
                operands[passed[0]] = result
            else:
                order = natural_order(known(type.shape))
                result = _NOTHING if type.dtype is token else self.builder.allocate(type.dtype, known(type.shape))
            results.append(result)
            orders.append(order)
        blocks = tuple(self._body(graph, operands, results, orders) for graph in branches)
        self.builder.block.append(Branch(args[0].at([]), blocks, node.origin))
        return results

    def _loop(self, node: Node, args: list[Tensor]) -> list[Tensor]:
        builder, body = self.builder, node.attrs["body"]
        counted = node.op is LOOP
        carried = node.attrs["carried"] if counted else len(body.results)
        firsts, params = args[counted:], body.params[counted:]
        carries = [self._carried(first, param.attrs["holds"]) for first, param in zip(firsts[:carried], params)]
        results, orders = [tensor for tensor, _ in carries], [order for _, order in carries]
        operands = results + [builder.settle(x) for x in firsts[carried:]]
        test = (builder.settle(args[0]) if counted else results[0]).at([])
        targets, counter = list(results), None
        if counted:
            counter = steps = Axis(test.value if test.op == "constant" else test.dtype.limits[1])
            operands.insert(0, Tensor(test.dtype, (), lambda _: position(steps.index, test.dtype)))
            for type in node.types[carried:]:
                shape = known(type.shape)
                orders.append(natural_order(shape[1:]))
                results.append(builder.allocate(type.dtype, shape, (0, *(axis + 1 for axis in orders[-1]))))
                targets.append(results[-1].entry(steps.index))
            if steps.extent <= 0:
                return results
        builder.loops.append((builder.depth + 1, {b for tensor, _ in carries for b in tensor.sources}, counter))
        block = self._body(body, operands, targets, orders)
        builder.loops.pop()
        loop = Loop(test, (block,), node.origin, counter, node.attrs.get("backward", False))
        builder.block.append(loop.interruptible())
        return results


def _worth_keeping(value: Tensor, readers: Sequence[Node | None]) -> bool:
    """Whether to store a value, rather than have each of its readers compute it."""
    if len(readers) < 2 or value.cost == 0:
        return False
    slices = [node for node in readers if node is not None and node.op is SLICE]
    if len(slices) == len(readers) and sum(math.prod(known(node.shape)) for node in slices) <= value.size:
        return value.cost * len(slices) > _COSTLIEST
    # Recomputing wins when it is little work and reads no more memory than a stored copy would.
    # So a mask is stored, which lets the floats that it came from go before the backward pass.
    read = sum(source.dtype.bytes for source in value.sources if 2 * source.size > value.size)
    return value.cost > _RECOMPUTED_COST or read > value.dtype.bytes
