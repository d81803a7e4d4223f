"""Checks, calls into the host and random bits. A token is a `bool` that exists once the effect before it is over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn, Protocol, runtime_checkable

from tensorlang.backends import located
from tensorlang.backends.tensorflow.control import branch
from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import (
    Operation,
    Tensor,
    cast,
    const,
    identity,
    ints,
    op,
    operation,
    text,
)
from tensorlang.backends.tensorflow.protos import describe, frames_of
from tensorlang.diagnostics import RunError
from tensorlang.host.printing import Printer
from tensorlang.ir import Array, Node, Shape, TensorType, refuse
from tensorlang.ir.ops.checks import REQUIRE, Message, failure
from tensorlang.ir.ops.effects import HOST_CALL, RANDOM_BITS, START, HostFunction
from tensorlang.ir.sizes import product
from tensorlang.ir.types import int32


@runtime_checkable
class Exportable(Protocol):
    """A host function that an exported graph can hold, because it knows a TensorFlow node that does the same.

    Any function object with this method is one. While a program runs in this process, it is called as usual.
    """

    def tensorflow_node(self, *inputs: Tensor) -> Operation:
        """The node for one call, made with `operations.operation`, whose outputs are the call's results in order.

        `inputs` are the call's arguments. The node may stand on others that this method makes, such as constants.
        It is given its source line and its turn among the effects afterwards. Its outputs keep TensorFlow's
        types, whatever the call declares, so a string or a resource reaches the next such node as itself.
        """


@rule(START)
def _start(lower: Lowering, node: Node) -> Tensor:
    return const(False)


@rule(RANDOM_BITS)
def _random_bits(lower: Lowering, node: Node, stream: Node, shape: Shape) -> Node:
    assert node.op.expand
    return node.op.expand(stream, shape)


def _joined(parts: Sequence[str | Tensor], separator: str = "") -> Tensor:
    """Text never goes into a template, where braces would mean something."""
    pieces = [text(p) if isinstance(p, str) else op("StringFormat", [p], template="%s") for p in parts or [""]]
    return op("StringJoin", pieces, separator=separator)


@rule(HOST_CALL)
def _host_call(
    lower: Lowering, node: Node, token: Node, *args: Node, function: HostFunction, gives: Sequence[TensorType]
) -> list[Tensor]:
    before, inputs = lower(token), lower.all(args)
    if lower.target.python:
        done, *results = lower.target.python(located(function, node.origin), inputs, gives)
        made = done.operation
    elif isinstance(function, Exportable):
        made = function.tensorflow_node(*inputs)
        results = made.outputs
    elif not isinstance(function, Printer):
        hint = "Python functions, `progress`, `summary` and files work only in Tensorlang; use them in another function"
        refuse("cannot export this call: it runs Python, which the exported graph must do without", hint)
    elif lower.target.lite:
        lower.target.dropped.append(node.origin)
        return [before]
    else:
        remaining = iter(inputs)
        line = _joined([next(remaining) if part is None else part for part in function.parts], " ")
        made, results = operation("PrintV2", line, output_stream="stdout"), []
    made.after.append(identity(before).operation)
    return [identity(before, [lower.in_turn(made)]), *results]


@rule(REQUIRE)
def _require(lower: Lowering, node: Node, value: Node, ok: Node, *details: Node, message: Message) -> Tensor | Node:
    if lower.target.lite:
        lower.target.dropped.append(node.origin)
        return value
    origin = node.origin

    def fail(flags: Array, *arrays: Array) -> NoReturn:
        raise RunError(failure(message, flags, arrays), origin)

    def report(inner: Lowering, params: list[Tensor]) -> list[Tensor]:
        if inner.target.python:
            return [inner.target.python(fail, params, ())[0]._replace(dims=())]
        flags, *values = params
        first = op("ArgMin", cast(inner.reshaped(flags, (product(ok.shape),)), int32), ints(0))
        rows = [inner.reshaped(x, (product(ok.shape), *d.shape[ok.rank :])) for x, d in zip(values, details)]
        parts = [part if isinstance(part, str) else op("GatherV2", rows[part], first, ints(0)) for part in message]
        # The place is in the message, since a loaded SavedModel has no other way to show it.
        place = f" (at {describe(frames_of(origin))})" if origin else ""
        never = op("All", flags, ints(range(ok.rank)))
        return [identity(const(False), [operation("Assert", never, [_joined([*parts, place])])])]

    passed = op("All", lower(ok), ints(range(ok.rank))) if ok.rank else lower(ok)
    check = branch(lower, passed, lower.all([ok, *details]), lambda *_: [const(True)], report)
    check.after.append(identity(lower(value)).operation)
    return identity(lower(value), [identity(lower.in_turn(check).outputs[0]).operation])
