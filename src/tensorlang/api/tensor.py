"""Tensors in Python: one class for each element type, under one for each family."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tensorlang.api.tensor_exchange import BufferBase, from_dlpack, to_dlpack
from tensorlang.ir.types import DTYPES, Array, DType, boolean, float32, int32, type_of

__all__ = [
    "BFloat16", "Bool", "Float16", "Float32", "Float64", "Floating", "Int8", "Int16", "Int32", "Int64", "Integral",
    "Number", "Tensor", "UInt8", "UInt16", "UInt32", "UInt64", "wrap",
]  # fmt: skip

Kind = TypeVar("Kind", bound="Tensor")


class ReleasedTensor:
    """Stands in for the array of a released tensor. Python names it when it refuses a buffer."""


class Tensor(BufferBase, NDArrayOperatorsMixin):
    """An array of one element type, whose class says which: `Float32` is a `Floating`, a `Number` and a `Tensor`.

    A tensor is its data. `numpy.asarray`, `memoryview` and any library's `from_dlpack` share its memory.
    Indexing and iterating give tensors that share it too. Operators, NumPy's functions and the methods of
    NumPy's arrays (`t + 1`, `t > 0`, `t.sum()`) work on it, and give NumPy's results.

    `Tensor(data)` shares the memory of a NumPy, PyTorch or JAX array, and keeps its type. Python numbers and
    lists become `bool`, `int32` or `float32`, or the type of the class that is called: `Float64([1, 2])`.
    An array of another type than that class is a TypeError, never a silent copy.

    After `release`, or the end of a `with` block, any use is a ValueError. Arrays taken earlier stay valid.
    """

    __slots__ = ("_array",)  # BufferBase and the native shortcut rely on this being the only one
    _array: Array | ReleasedTensor

    def __new__(cls, data: object) -> Self:
        if type(data) is np.ndarray:
            array = data
        elif isinstance(data, Tensor):
            array = data.numpy()
        elif hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
            array = from_dlpack(data)
        elif hasattr(data, "__array__") or isinstance(data, memoryview):
            array = np.asarray(data)
        else:
            array = _from_python(data, cls)
        return wrap(array).expect(cls)

    def numpy(self) -> Array:
        """The data as a NumPy array, without a copy."""
        if isinstance(self._array, ReleasedTensor):
            raise ValueError("this tensor was released, so it can no longer be used")
        return self._array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numpy().shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.numpy().dtype

    def expect(self, kind: type[Kind]) -> Kind:
        """This same tensor, which a type checker now knows to be of the type or family `kind`; else a TypeError."""
        array = self.numpy()
        if not isinstance(self, kind):
            raise TypeError(f"expected a tensor of {kind.__name__}, but this one is {type_of(array)}")
        return self

    def release(self) -> None:
        """Let go of the data, which is freed once no array shares it. Releasing again does nothing."""
        self._array = ReleasedTensor()

    def __enter__(self) -> Self:
        self.numpy()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self.numpy().data

    def __dlpack__(self, **options: Any) -> Any:
        return to_dlpack(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = options.get("out", ())
        options = {name: _unwrapped(option) for name, option in options.items()}
        result = getattr(ufunc, method)(*_unwrapped(inputs), **options)
        return targets[0] if len(targets) == 1 else result  # so that `t += 1` leaves a tensor in `t`

    def __eq__(self, other: object) -> Any:
        return self.numpy() == _unwrapped(other)

    def __ne__(self, other: object) -> Any:
        return self.numpy() != _unwrapped(other)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.numpy(), name)

    def __getitem__(self, index: Any) -> Self:
        return wrap(np.asarray(self.numpy()[_unwrapped(index)])).expect(type(self))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.numpy()[_unwrapped(index)] = _unwrapped(value)

    def __len__(self) -> int:
        return len(self.numpy())

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return _unwrapped(value) in self.numpy()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.numpy().item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.numpy().item() if self.shape == () else self.numpy(), spec) if spec else str(self)

    def __str__(self) -> str:
        from tensorlang.ir.text import show

        return show(self.numpy())

    def __repr__(self) -> str:
        from tensorlang.ir.text import show

        name = type(self).__name__
        released = isinstance(self._array, ReleasedTensor)
        return f"<released {name}>" if released else f"{name}({show(self.numpy(), indent=len(name) + 1)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (self.numpy(),)


def _arithmetic(name: str) -> Callable[[Tensor, Any], Any]:
    """An operator that goes straight to the array's for the usual operands, past NumPy's dispatch."""
    direct, general = getattr(np.ndarray, name), getattr(NDArrayOperatorsMixin, name)

    def operator(self: Tensor, other: Any) -> Any:
        if isinstance(other, Tensor):
            return direct(self.numpy(), other.numpy())
        return direct(self.numpy(), other) if type(other) in (int, float, np.ndarray) else general(self, other)

    return operator


for _name in "add", "sub", "mul", "truediv", "radd", "rsub", "rmul", "rtruediv":
    setattr(Tensor, f"__{_name}__", _arithmetic(f"__{_name}__"))


class Bool(Tensor):
    """A tensor of `bool`, which is not a `Number`."""

    __slots__ = ()


class Number(Tensor):
    """The family that holds `Floating` and `Integral`."""

    __slots__ = ()


class Floating(Number):
    """The family of `Float16`, `BFloat16`, `Float32` and `Float64`."""

    __slots__ = ()


class Integral(Number):
    """The family of the signed and unsigned integers. A scalar one serves as an index."""

    __slots__ = ()

    def __index__(self) -> int:
        return self.numpy().__index__()


# fmt: off
class Int8(Integral): __slots__ = ()  # noqa: E701
class Int16(Integral): __slots__ = ()  # noqa: E701
class Int32(Integral): __slots__ = ()  # noqa: E701
class Int64(Integral): __slots__ = ()  # noqa: E701
class UInt8(Integral): __slots__ = ()  # noqa: E701
class UInt16(Integral): __slots__ = ()  # noqa: E701
class UInt32(Integral): __slots__ = ()  # noqa: E701
class UInt64(Integral): __slots__ = ()  # noqa: E701
class Float16(Floating): __slots__ = ()  # noqa: E701
class BFloat16(Floating): __slots__ = ()  # noqa: E701
class Float32(Floating): __slots__ = ()  # noqa: E701
class Float64(Floating): __slots__ = ()  # noqa: E701
# fmt: on

_KINDS: list[type[Tensor]] = [Bool, *Integral.__subclasses__(), *Floating.__subclasses__()]
_BY_NAME = {kind.__name__.lower(): kind for kind in _KINDS}


class _Classes(dict[np.dtype[Any], type[Tensor]]):
    """Filled on demand, because a dtype's name is slow to get and bfloat16 is slow to import."""

    def __missing__(self, dtype: np.dtype[Any]) -> type[Tensor]:
        if dtype.name not in _BY_NAME:
            raise TypeError(f"a tensor holds booleans, integers or floats, not {dtype}")
        return self.setdefault(dtype, _BY_NAME[dtype.name])


CLASSES = _Classes()
ARRAY_OFFSET = Tensor.__basicsize__ - struct.calcsize("P")
_allocate = object.__new__


def wrap(array: Array) -> Tensor:
    """The tensor that shares `array`. Every call's result passes through here, so it checks nothing else."""
    tensor = _allocate(CLASSES[array.dtype])
    tensor._array = array
    return tensor


def _unwrapped(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_unwrapped, value))
    return value.numpy() if isinstance(value, Tensor) else value


def _from_python(data: object, kind: type[Tensor]) -> Array:
    wanted = DTYPES.get(kind.__name__.lower()) or (float32 if kind is Floating else None)
    array = from_numbers(data, wanted, booleans_convert=True)
    if wanted and array.dtype != wanted.numpy:
        raise TypeError(f"{kind.__name__} cannot hold these values without changing them")
    return array


def from_numbers(data: object, declared: DType | None, booleans_convert: bool = False) -> Array:
    """Python's numbers and lists in the `declared` type if it can hold them, or else as bool, int32 or float32."""
    found = np.asarray(data)
    if found.dtype.kind not in "biuf" and not all(type(entry) is int for entry in found.flat):
        raise TypeError(f"a {type(data).__name__} is not a number, a list of numbers or an array")
    dtype = boolean if found.dtype.kind == "b" else float32 if found.dtype.kind == "f" else int32
    whole = dtype is int32 or (dtype is boolean and booleans_convert)
    if declared and (not found.size or (whole and declared is not boolean) or (dtype.is_float and declared.is_float)):
        dtype = declared
    with np.errstate(over="ignore"):
        return np.array(found.tolist(), dtype.numpy).reshape(found.shape)  # from a list, NumPy refuses overflow
