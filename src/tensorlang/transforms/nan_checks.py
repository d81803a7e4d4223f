"""`--check-nan`: the same program, which stops when a NaN that it made is about to matter.

Beside each value runs its blame: an `int64` for each element, which is 0 unless a NaN led to that element. An
operation that makes a NaN tells a `NanLog`, and gets a ticket as the blame. Blame moves with the elements, so a NaN
that is discarded takes its blame along. Where several meet, the greatest stays, and that is the earliest.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce as fold
from typing import NamedTuple, TypeAlias

from tensorlang.diagnostics import Origin
from tensorlang.ir import TOKEN, Graph, Node, Program, TensorType, at, constant, mark, param, rebuild, walk
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE, cond, results_of
from tensorlang.ir.ops.effects import HOST_CALL, host_call, start
from tensorlang.ir.ops.indexing import GATHER, SCATTER
from tensorlang.ir.ops.markers import BARRIER
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.reductions import CUMULATE, REDUCE, cumulate, reduce
from tensorlang.ir.ops.windows import CONV, OVERLAP_ADD, WINDOWS
from tensorlang.ir.sizes import product
from tensorlang.ir.types import boolean, int64
from tensorlang.transforms.flow import carries
from tensorlang.transforms.nan_log import GIVEN, SITES, NanLog
from tensorlang.transforms.preparation import prepare

_MOVES = (views.BROADCAST, views.RESHAPE, views.TRANSPOSE, views.REVERSE, views.SLICE, views.PAD, views.CONCAT, WINDOWS)
_MAKE_NAN = (
    *(e.add, e.sub, e.mul, e.div, e.mod, e.floor_div, e.pow_, e.chain_mul, e.chain_div),
    *(e.sqrt, e.log, e.log1p, e.sin, e.cos, REDUCE, CUMULATE, DOT, CONV, OVERLAP_ADD, SCATTER),
)
_PASS_NAN = (e.add, e.sub, e.mul, e.div, e.neg, e.abs_, e.sqrt, e.exp, e.log, e.sin, e.cos, e.tanh, e.sigmoid)
"""These give a NaN wherever an operand has one."""


class _Value(NamedTuple):
    node: Node
    blame: Node


Loops: TypeAlias = Sequence[tuple[Origin | None, Node]]
"""The loops around some code, outermost first, each with its counter."""


def with_nan_checks(program: Program) -> Program:
    program, checker = prepare(program), _Checker()
    reads = {v: param(v.type, v.name, holds=v) for v in program.writes} | dict(program.reads)
    given = {x: _Value(x, _given(x)) for x in (*program.inputs, *reads.values())}
    *values, effects = checker.run(walk(program.roots), program.roots, given, ())
    count = len(program.outputs)
    reached = ["an output"] * count + [f"the variable `{variable.name}`" for variable in program.writes]
    token, stops = checker.check(effects.node, dict(zip(values, reached)))
    # A back end may update a variable in place, before the check has run.
    writes = {v: e.select(stops, reads[v], x.node) for v, x in zip(program.writes, values[count:])}
    return Program(program.inputs, tuple(x.node for x in values[:count]), reads, writes, token)


class _Checker:
    def __init__(self) -> None:
        self._log = NanLog()

    def check(self, token: Node, reached: Mapping[_Value, str]) -> tuple[Node, Node]:
        """Stop if any of these values is to blame. Gives the next token, and whether it stops."""
        worst = {_greatest(x.blame): what for x, what in reached.items() if views.filled_with(x.blame) is None}
        if not worst:
            return token, constant(False)
        stops, since = e.less(GIVEN, fold(e.maximum, worst)), mark()
        stopped = host_call(token, self._log.stopper(list(worst.values())), list(worst), [TensorType(boolean)])
        token, did_stop = cond(stops, stopped, [token, constant(False)], since)
        return token, did_stop

    def _checked(self, choice: _Value) -> Node:
        return e.and_(choice.node, e.not_(self.check(start(), {choice: "a condition"})[1]))

    def run(
        self, nodes: Sequence[Node], roots: Sequence[Node], values: dict[Node, _Value], loops: Loops
    ) -> list[_Value]:
        several: dict[Node, list[_Value]] = {}
        for node in nodes:
            if node in values:
                continue
            if node.op is RESULT:
                values[node] = several[node.args[0]][node.attrs["index"]]
                continue
            args = [values[arg] for arg in node.args]
            with at(node.origin):
                if node.op is COND:
                    several[node] = self._cond(node, args, loops)
                elif node.op in (LOOP, WHILE):
                    several[node] = self._loop(node, args, loops)
                elif node.op is HOST_CALL:
                    token = self.check(args[0].node, dict.fromkeys(args[1:], "an effect"))[0]
                    results = results_of(rebuild(node, [token, *(x.node for x in args[1:])]))
                    several[node] = [_Value(x, _given(x)) for x in results]
                else:
                    if node.op is REQUIRE and node.type == TOKEN:
                        args[0] = args[0]._replace(node=self.check(args[0].node, {args[1]: "an assertion"})[0])
                    values[node] = self._primitive(node, args, loops)
        return [values[root] for root in roots]

    def _primitive(self, node: Node, args: list[_Value], loops: Loops) -> _Value:
        x = rebuild(node, [arg.node for arg in args])
        if not args:
            return _Value(x, _given(x))
        blame = _inherited(node, args)
        moves = node.op in (*_MOVES, GATHER, REQUIRE, BARRIER, e.select)
        if moves or not x.dtype.is_float:
            return _Value(x, blame)
        is_nan = e.not_equal(x, x)
        if _may_make_nan(node):
            made = e.and_(is_nan, e.equal(blame, 0))
            occurs, since = reduce(made, "or", range(x.rank)), mark()
            recorder = self._log.recorder(node, [origin for origin, _ in loops])
            operands = [
                made,
                *(counter for _, counter in loops),
                *(arg.node for arg in args if arg.node.dtype.is_float),
            ]
            _, ticket = host_call(start(), recorder, operands, [TensorType(int64)])
            (ticket,) = cond(occurs, [ticket], [constant(0, int64)], since)
            positions = views.reshape(views.iota(product(x.shape), int64), x.shape)
            blame = e.select(made, e.sub(ticket, e.mul(positions, SITES)), blame)
        if node.op in _PASS_NAN:
            return _Value(x, blame)
        # A number that came from a NaN, as `float32(y > 0)` does, is no NaN, and is left to the user.
        return _Value(x, e.select(is_nan, blame, 0))

    def _body(self, graph: Graph, params: Sequence[_Value], loops: Loops) -> list[_Value]:
        return self.run(graph.nodes, graph.results, dict(zip(graph.params, params)), loops)

    def _cond(self, node: Node, args: list[_Value], loops: Loops) -> list[_Value]:
        graphs = {}
        for name in ("then", "otherwise"):
            params, inner = _parameters(node.attrs[name]), _inner(loops)
            results = self._body(node.attrs[name], params, inner)
            graphs[name] = Graph((*_flat(params), *(x for _, x in inner)), _flat(results))
        return _paired(results_of(COND(self._checked(args[0]), *_flat(args[1:]), *(x for _, x in loops), **graphs)))

    def _loop(self, node: Node, args: list[_Value], loops: Loops) -> list[_Value]:
        body, where, inner = node.attrs["body"], carries(node), _inner(loops)
        params = _parameters(body)
        counter = params[0].node if node.op is LOOP else param(TensorType(int64))
        if node.op is LOOP:
            params[0] = _Value(counter, _clean(counter))
        results = self._body(body, params, [*inner, (node.origin, counter)])
        count = where.stop - where.start
        firsts = self._kept(params[where], args[where], None)
        nexts = self._kept(params[where], results[:count], params[where])
        invariants = (*_flat(params[where.stop :]), *(x for _, x in inner))
        given = (*_flat(args[where.stop :]), *(x for _, x in loops))
        if node.op is LOOP:
            graph = Graph((counter, *_flat(params[where]), *invariants), _flat([*nexts, *results[count:]]))
            attrs = node.attrs | {"body": graph, "carried": 2 * count}
            steps = e.select(self.check(start(), {args[0]: "the count of a loop"})[1], 0, args[0].node)
            return _paired(results_of(LOOP(steps, *_flat(firsts), *given, **attrs)))
        for values in (firsts, nexts):
            values[0] = values[0]._replace(node=self._checked(values[0]))
        graph = Graph((*_flat(params[where]), counter, *invariants), (*_flat(nexts), e.add(counter, 1)))
        return _paired(results_of(WHILE(*_flat(firsts), constant(0, int64), *given, body=graph))[:-1])

    def _kept(self, params: Sequence[_Value], new: Sequence[_Value], old: Sequence[_Value] | None) -> list[_Value]:
        """What a loop carries next. Variables may be carried in their own storage, so they are checked first."""
        held = {i: variable for i, x in enumerate(params) if (variable := x.node.attrs["holds"])}
        stops = self.check(start(), {new[i]: f"the variable `{variable.name}`" for i, variable in held.items()})[1]
        values = list(new)
        for i in held:
            x = new[i].node
            values[i] = new[i]._replace(node=e.select(stops, old[i].node, x) if old else _after(x, stops))
        return values


def _may_make_nan(node: Node) -> bool:
    """Each operation that may costs a branch, so the common ones that cannot are left out."""
    if node.op in (e.add, e.sub, e.mul, e.div):
        factors = (views.filled_with(x) for x in node.args)
        doubles_or_squares = node.op in (e.add, e.mul) and node.args[0] is node.args[1]
        return not doubles_or_squares and not any(x and math.isfinite(x) for x in factors)
    return node.op in _MAKE_NAN and node.attrs.get("combine") not in ("max", "min") and node.attrs.get("add", True)


def _after(x: Node, stops: Node) -> Node:
    """`x`, once the check that gave `stops` has passed."""
    return REQUIRE(x, e.not_(stops), message=("stopped at a NaN",))


def _inherited(node: Node, args: Sequence[_Value]) -> Node:
    """The blame that a result takes over from the operands."""
    op, blames = node.op, [arg.blame for arg in args]
    if node.type == TOKEN or _tests_for_nan(node) or all(views.filled_with(blame) == 0 for blame in blames):
        return _clean(node)
    if op in _MOVES:
        return op(*blames, **node.attrs)
    if op in (REQUIRE, BARRIER):
        return blames[0]
    if op is e.select:
        return e.select(args[0].node, *blames[1:])
    if op is GATHER or (op is SCATTER and not node.attrs["add"]):
        moved = 1 if op is GATHER else 2
        return op(*blames[:moved], *(arg.node for arg in args[moved:]), **node.attrs)
    if op in (e.and_, e.or_) and node.dtype is boolean:
        # One side that settles it discards the other, as in `x > 0 && log(x) < 1`.
        settles = [e.and_(x if op is e.or_ else e.not_(x), e.equal(blame, 0)) for x, blame in args]
        return e.select(e.or_(*settles), 0, e.maximum(*blames))
    if op.elementwise:
        return fold(e.maximum, blames)
    if op is REDUCE:
        return e.maximum(reduce(blames[0], "max", node.attrs["axes"]), 0)
    if op is CUMULATE:
        return cumulate(blames[0], "max")
    if op is DOT:
        *labels, result = node.attrs["labels"]
        spread = [_along(blame, axes, result) for blame, axes in zip(blames, labels)]
        return e.maximum(*spread)
    # Any NaN in an operand is taken to be the cause of every NaN in the result.
    return views.broadcast(fold(e.maximum, map(_greatest, blames)), node.shape)


def _along(blame: Node, labels: Sequence[int], result: Sequence[int]) -> Node:
    """The blame of one operand of a product, on the axes of the result."""
    kept = {label: size for label, size in zip(labels, blame.shape) if label in result}
    blame = reduce(blame, "max", [axis for axis, label in enumerate(labels) if label not in kept])
    blame = views.transpose(blame, [list(kept).index(label) for label in result if label in kept])
    return views.reshape(blame, [kept.get(label, 1) for label in result])


def _tests_for_nan(node: Node) -> bool:
    """Whether this is how `isNaN`, `isFinite` or `isInfinite` asks, so that the program expects a NaN."""
    if node.op not in (e.equal, e.not_equal, e.less):
        return False
    a, b = node.args
    return a is b or (a.op is e.abs_ and views.filled_with(b) == math.inf)


def _clean(x: Node) -> Node:
    return views.zeros(TensorType(int64, x.shape))


def _given(x: Node) -> Node:
    """The blame of a value that no operation of this program made."""
    if not x.dtype.is_float or views.is_finite(x):
        return _clean(x)
    return e.select(e.not_equal(x, x), constant(GIVEN, int64), 0)


def _greatest(blame: Node) -> Node:
    return e.maximum(reduce(blame, "max", range(blame.rank)), 0)


def _parameters(graph: Graph) -> list[_Value]:
    return [_Value(x, param(TensorType(int64, x.shape))) for x in graph.params]


def _inner(loops: Loops) -> Loops:
    """The same loops, as a closed body sees them."""
    return [(origin, param(counter.type)) for origin, counter in loops]


def _flat(values: Sequence[_Value]) -> tuple[Node, ...]:
    return tuple(node for value in values for node in value)


def _paired(nodes: Sequence[Node]) -> list[_Value]:
    return [_Value(*pair) for pair in zip(nodes[::2], nodes[1::2])]
