"""`if`, `&&` and `||`: choosing at compile time where possible, and otherwise joining two branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.context import Context, Scope, rule
from tensorlang.elaborate.state import State
from tensorlang.elaborate.values import (
    Invalid,
    Unknowable,
    Value,
    aligned,
    describe,
    leaves,
    with_leaves,
)
from tensorlang.ir import PARAM, Node, Shape, TensorType, current_origin, mark, refuse, walk
from tensorlang.ir.ops import control
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import broadcast, filled_with
from tensorlang.ir.types import boolean, float32
from tensorlang.syntax import tree as t


def logical(value: Value, operator: str) -> Value:
    if not numbers.is_tensor(value) or numbers.type_of(value).dtype is not boolean:
        refuse(f"`{operator}` takes bool, not {describe(value)}", "compare it, as in `x != 0`", "type")
    return value


def condition(cx: Context, tree: t.Tree) -> Node:
    value = cx.operand(tree)
    if not numbers.is_tensor(value) or numbers.type_of(value) != TensorType(boolean):
        hint = "compare it, as in `x != 0`"
        if isinstance(value, Node) and value.dtype is boolean:
            hint = "reduce it with `.any()` or `.all()`, or choose element by element with `where`"
        with cx.at(tree):
            refuse(f"a condition must be a scalar bool, not {describe(value)}", hint, "condition")
    return numbers.tensor(value)


@rule(t.If)
def _if(cx: Context, tree: t.If) -> Value:
    def otherwise() -> Value:
        if tree.otherwise is None:
            message = "this `if` has no `else`, so it has no value"
            return Invalid(CompileError(message, current_origin(), "add `else { ... }`", "condition"))
        return cx.block(tree.otherwise)

    choice = condition(cx, tree.condition)
    if (known := filled_with(choice)) is not None:
        cx.passing_over((tree.otherwise or []) if known else tree.then)
        return cx.block(tree.then) if known else otherwise()
    with _unless_known_when_run(cx, choice):
        value = _branch(cx, choice, lambda: cx.block(tree.then), otherwise)
    return Invalid(Unknowable()) if isinstance(value, Invalid) and _known_when_run(cx, choice) else value


def _known_when_run(cx: Context, choice: Node) -> bool:
    """Whether a real run may know this condition, and so would not check the branch that it does not take."""
    return not cx.host.runs and all(n.op is not PARAM or n.attrs["holds"] is numbers.UNRUN for n in walk([choice]))


@contextmanager
def _unless_known_when_run(cx: Context, choice: Node) -> Iterator[None]:
    """Keep back an error in code that a real run may skip."""
    noted = len(cx.faults)
    try:
        yield
    except CompileError:
        if _known_when_run(cx, choice):
            raise Unknowable from None
        raise
    finally:
        if len(cx.faults) > noted and _known_when_run(cx, choice):
            del cx.faults[noted:]


def _joined(a: Value, b: Value, problem: str) -> tuple[Node, Node]:
    """Two leaves in the one type that they must share."""
    if numbers.is_tensor(a) and numbers.is_tensor(b):
        types = numbers.type_of(a), numbers.type_of(b)
        if numbers.is_weak(a) and numbers.is_weak(b):
            dtype = float32 if types[1].dtype is float32 else types[0].dtype
            type = TensorType(dtype, max(types[0].shape, types[1].shape, key=len))
        else:
            type = types[0] if isinstance(a, Node) or numbers.is_weak(b) else types[1]
        first, second = numbers.conformed(a, type), numbers.conformed(b, type)
        if first and second:
            return first, second
        refuse(f"{problem}: {describe(a)} and {describe(b)}", "give both the same type and shape", "condition")
    hint = "only a condition that is known at compile time can choose between such values"
    refuse(f"{problem}: {describe(a)} and {describe(b)}", hint, "condition")


def _branch(cx: Context, choice: Node, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    since, outer = mark(), cx.state
    states, values = (State(outer), State(outer)), []
    for state, run in zip(states, (then, otherwise)):
        with cx.using(state=state):
            value = run()
            values.append(value if isinstance(value, Invalid) else cx.snapshot(value))
    pairs: list[tuple[Node, Node]] = []

    def join(a: Value, b: Value, problem: str) -> Callable[[list[Node]], Value]:
        """Add the leaves that differ to `pairs`. Gives the way to make the value from the results."""
        sides = list(zip(leaves(a), aligned(a, b, problem)))
        places = {}
        for i, (x, y) in enumerate(sides):
            if isinstance(x, Node) or not (x is y or (type(x) is type(y) and x == y and x != 0.0)):
                places[i] = len(pairs)
                pairs.append(_joined(x, y, problem))
        return lambda results: with_leaves(
            a, [numbers.keeping_probe(results[places[i]], s) if i in places else s[0] for i, s in enumerate(sides)]
        )

    slots = {
        slot: join(states[0].read(slot), states[1].read(slot), f"the branches give `{slot.name}` different types")
        for slot in states[0].changes | states[1].changes
    }
    result = next((value for value in values if isinstance(value, Invalid)), None)
    try:
        make = None if result else join(values[0], values[1], "the branches of this `if` disagree")
    except CompileError as error:
        make, result = None, Invalid(error)
    results = control.cond(choice, [a for a, _ in pairs], [b for _, b in pairs], since)
    outer.changes.update({slot: build(results) for slot, build in slots.items()})
    return make(results) if make else result


def _skipped_shape(cx: Context, right: Callable[[], Value]) -> Shape:
    """The shape of a right side that is not needed. As in `x.rank > 0 && x[0] > 0`, it need not be valid."""
    if cx.skipping or cx.frame.module.library:  # the library uses this form only for guards
        return ()
    frame = replace(cx.frame, scope=Scope(cx.frame.scope), outputs={})
    with suppress(CompileError, Unknowable), cx.using(frame=frame, state=State(cx.state), skipping=True):
        return numbers.type_of(right()).shape
    return ()


def short_circuit(cx: Context, tree: t.Binary, left: Value) -> Value:
    decisive, op = (False, e.and_) if tree.operator == "&&" else (True, e.or_)

    def right() -> Value:
        return logical(cx.operand(tree.right), tree.operator)

    node = numbers.tensor(logical(left, tree.operator))
    known = None if node.rank else filled_with(node)
    if known == decisive:
        shape = _skipped_shape(cx, right)
        return broadcast(node, shape) if shape else left
    if known is not None or node.rank:
        return numbers.elementwise(op, left, right())
    since, outer, inner = mark(), cx.state, State(cx.state)
    with cx.using(state=inner), _unless_known_when_run(cx, left):
        value = numbers.tensor(right())
    newer = walk([value], lambda node: node.serial < since)
    if not inner.changes and not any(node.fallible or node.rank > value.rank for node in newer):
        return op(left, value)  # so cheap and safe that a branch would cost more
    decided = broadcast(numbers.tensor(decisive), value.shape)
    needed = e.not_(left) if decisive else left
    before = [outer.read(slot) for slot in inner.changes]
    result, *after = control.cond(needed, [value, *inner.changes.values()], [decided, *before], since)
    outer.changes.update(zip(inner.changes, after))
    return result
