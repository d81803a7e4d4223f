"""The devices that programs run on, and moving arrays to and from them."""

from __future__ import annotations

import mmap
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorlang.backends.xla.library import Tensor, jax
from tensorlang.diagnostics import Error
from tensorlang.ir import Array, Node

_AXIS = "devices"
_LARGE_BYTES = 1 << 16
_INSTALL = {
    "cpu": "add cpu to JAX_PLATFORMS, or unset it",
    "gpu": 'for an NVIDIA card, install its driver and run: pip install "jax[cuda13]" (or "jax[cuda12]")',
    "tpu": 'on a machine with a TPU, run: pip install "jax[tpu]"',
}


def find(kind: str) -> list[Any]:
    """Every device of a kind, in all the processes of the job."""
    try:
        return list(jax.devices(kind))
    except RuntimeError as error:
        raise Error(f"XLA finds no {kind.upper()}: {error}", hint=_INSTALL[kind]) from None


class Devices:
    """Some devices in a row. A tensor is either whole on each, or split evenly along one axis."""

    def __init__(self, devices: list[Any]) -> None:
        self.count = len(devices)
        self.platform: str = devices[0].platform
        self._devices = devices
        self._shardings = cache(self._sharding)
        self._constants: WeakKeyDictionary[Node, Tensor] = WeakKeyDictionary()

    @cached_property
    def _mesh(self) -> Any:
        return jax.sharding.Mesh(np.array(self._devices), (_AXIS,))

    def sharding(self, axis: int | None = None) -> Any:
        """The same object each time, so that a call can tell at a glance that a variable is in place."""
        return self._shardings(axis if self.count > 1 else None)

    def _sharding(self, axis: int | None) -> Any:
        if self.count == 1:
            return jax.sharding.SingleDeviceSharding(self._devices[0])
        axes = () if axis is None else (*[None] * axis, _AXIS)
        return jax.sharding.NamedSharding(self._mesh, jax.sharding.PartitionSpec(*axes))

    def put(self, array: Array, sharding: Any) -> Tensor:
        """Each process gives its own devices their parts. On a CPU they may share the array's memory."""
        with jax.enable_x64(True):
            return jax.make_array_from_callback(array.shape, sharding, lambda part: array[(*part, ...)])

    def fetch(self, x: Tensor) -> Array:
        """The whole of `x`, read-only. If other processes hold parts of it, they must ask at the same point."""
        if not (x.is_fully_replicated or x.is_fully_addressable):
            with jax.enable_x64(True):
                x = jax.jit(_same, out_shardings=self.sharding())(x)
        return on_host(x)

    def meet(self) -> None:
        """Wait until every process of the job has come here."""
        self.fetch(self.put(np.zeros(self.count, np.int32), self.sharding(0)))

    def is_split(self, constant: Node) -> bool:
        """Whether each device holds only some rows of a constant: a data set that is mapped from a file."""
        array = base = constant.attrs["value"]
        while isinstance(base, np.ndarray):
            base = base.base
        return self.count > 1 and isinstance(base, mmap.mmap) and len(array) >= self.count

    def constant(self, node: Node) -> Tensor:
        """A large constant, copied once for all programs. A split one gets rows of zeros to make the shares equal."""
        if node not in self._constants:
            array = node.attrs["value"]
            self._constants[node] = self._shares(array) if self.is_split(node) else self.put(array, self.sharding())
        return self._constants[node]

    def _shares(self, array: Array) -> Tensor:
        rows = -(-len(array) // self.count)

        def share(part: tuple[slice, ...]) -> Array:
            found = array[part]
            return (
                found if len(found) == rows else np.pad(found, [(0, rows - len(found))] + [(0, 0)] * (array.ndim - 1))
            )

        with jax.enable_x64(True):
            return jax.make_array_from_callback((rows * self.count, *array.shape[1:]), self.sharding(0), share)


@cache
def devices_of(kind: str) -> Devices:
    return Devices(find(kind))


def _same(x: Tensor) -> Tensor:
    return x


def on_host(x: Tensor) -> Array:
    """Waiting first raises XLA's error, such as for lack of memory. NumPy's own wait would abort the process."""
    return np.asarray(x.block_until_ready())


def taken(array: Array) -> Array:
    """An output that nothing else refers to, as a writable array. A large one keeps the memory that it is in."""
    if array.nbytes < _LARGE_BYTES or not array.flags.c_contiguous:
        return array.copy()
    layout = {"version": 3, "typestr": "|u1", "shape": (array.nbytes,), "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=layout, owner=array)).view(array.dtype).reshape(array.shape)
