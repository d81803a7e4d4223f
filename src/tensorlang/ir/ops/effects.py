"""Effects: the first token, calls into the host, and the stream of random bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tensorlang.ir.node import Node, Op
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import results_of
from tensorlang.ir.ops.views import iota, reshape
from tensorlang.ir.sizes import Shape, Size, product
from tensorlang.ir.types import TOKEN, Array, TensorType, uint64

HostFunction: TypeAlias = Callable[..., Sequence[Array]]
"""Takes arrays that are valid only during the call, and gives arrays of exactly the declared types.

A `tensorlang.Error` that it raises without an origin is given the call's.
"""

START = Op("start", lambda: TOKEN, lambda: False)
HOST_CALL = Op("host_call", lambda *_, function, gives: (TOKEN, *gives), fallible=lambda *_, **__: True)


def start() -> Node:
    """The token before a program's first effect."""
    return START()


def host_call(
    token: Node, function: HostFunction, args: Sequence[Node], gives: Sequence[TensorType] = ()
) -> list[Node]:
    """Call Python after the effect that gave `token`. The next token, then the function's results."""
    return results_of(HOST_CALL(token, *args, function=function, gives=tuple(gives)))


_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def _mix(z: Node) -> Node:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = e.mul(e.xor(z, e.shift_right(z, shift)), factor)
    return e.xor(z, e.shift_right(z, 31))


def _expand_random_bits(stream: Node, shape: Shape) -> Node:
    counters = reshape(iota(product(shape), uint64), shape)
    keys = reshape(_mix(stream), stream.shape + (1,) * len(shape))
    return _mix(e.add(keys, e.mul(e.add(counters, 1), _GOLDEN_GAMMA)))


RANDOM_BITS = Op(
    "random_bits", lambda stream, shape: TensorType(uint64, stream.shape + shape), expand=_expand_random_bits
)
RANDOM_BITS.batch = lambda _, streams, shape: RANDOM_BITS(streams, shape=shape)


def random_bits(stream: Node, shape: Sequence[Size]) -> tuple[Node, Node]:
    """Fresh `uint64` bits, and the stream's next state.

    The stream is a `uint64` scalar that starts at the seed. Each element is a hash of the state and its own
    position, so every back end gives the same bits in any order.
    """
    return RANDOM_BITS(stream, shape=tuple(shape)), e.add(stream, _GOLDEN_GAMMA)
