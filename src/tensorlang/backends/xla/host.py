"""Calls from a running program into Python.

XLA makes them on threads of its own, and hangs if one raises. So the program runs on a spare thread, and the thread
that called it does the work: with its own locks and context, and able to take Ctrl-C.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import numpy as np
from jax.experimental import io_callback

from tensorlang.backends.xla.library import Tensor, jax, lax
from tensorlang.backends.xla.status import HOST_FAILED
from tensorlang.ir import Array, TensorType, known
from tensorlang.ir.ops.effects import HostFunction

_T = TypeVar("_T")
_calls: dict[int, Call] = {}
_numbers = itertools.count()

# Values travel as unsigned integers of at most 32 bits. JAX would truncate a 64-bit type on a thread that has not
# turned them on, and it shares a result among devices by adding, which would lose the sign of a zero.


def _words(type: TensorType) -> Any:
    pairs = (2,) * (type.dtype.bytes == 8)
    return jax.ShapeDtypeStruct(known(type.shape) + pairs, np.dtype(f"u{min(4, type.dtype.bytes)}"))


def to_words(x: Tensor) -> Tensor:
    return x.astype(np.uint8) if x.dtype == bool else lax.bitcast_convert_type(x, f"u{min(4, x.dtype.itemsize)}")


def _from_words(words: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return words != 0 if dtype.kind == "b" else lax.bitcast_convert_type(words, dtype)


def unpacked(words: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """On the host, a copy of what `to_words` was given."""
    return np.array(words, order="C").reshape(-1).view(dtype).reshape(shape)


def call_host(
    number: Tensor, code: Tensor, function: HostFunction, args: Sequence[Tensor], gives: Sequence[TensorType]
) -> list[Tensor]:
    """A `lowering.Host` for the `Call` of this number. XLA runs it on the job's first device only."""
    forms, wanted = [(x.shape, x.dtype) for x in args], [_words(type) for type in gives]

    def callback(number: Any, code: Any, *words: Any) -> list[Any]:
        if not (code := int(code)):
            arrays = [unpacked(x, *form) for x, form in zip(words, forms)]
            if (results := _calls[int(number)].ask(partial(function, *arrays))) is not None:
                return [np.int32(0), *(unpacked(x, like.shape, like.dtype) for x, like in zip(results, wanted))]
        return [np.int32(code or HOST_FAILED), *(np.zeros(like.shape, like.dtype) for like in wanted)]

    code, *results = io_callback(
        callback, [jax.ShapeDtypeStruct((), np.int32), *wanted], number, code, *map(to_words, args)
    )
    return [code, *(_from_words(x, type.dtype.numpy) for x, type in zip(results, gives))]


class Call:
    """One run of a program that calls Python."""

    def __init__(self) -> None:
        self.number = next(_numbers) % 2**31
        self._requests: SimpleQueue[Callable[[], Sequence[Array]] | None] = SimpleQueue()
        self._replies: SimpleQueue[Sequence[Array] | None] = SimpleQueue()

    def ask(self, request: Callable[[], Sequence[Array]]) -> Sequence[Array] | None:
        """The result of `request` on the caller's thread, or None if the program is to stop."""
        self._requests.put(request)
        return self._replies.get()

    def serve(self, run: Callable[[], _T]) -> _T:
        """The result of `run`. An exception meanwhile makes the program fail, and is raised once it has ended."""
        results: list[_T] = []
        errors: list[BaseException] = []

        def work() -> None:
            _calls[self.number] = self
            try:
                results.append(run())
            except BaseException as error:
                errors.append(error)
            finally:
                del _calls[self.number]
                self._requests.put(None)

        thread = Thread(target=work, daemon=True)
        thread.start()
        try:
            while request := self._requests.get():
                self._replies.put([np.array(result) for result in request()])
        except BaseException:
            self._replies.put(None)
            thread.join()
            raise
        if errors:
            raise errors[0]
        return results[0]
