"""Element types and tensor types."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorlang.ir.sizes import Shape, show_shape

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. There is one instance of each, so they compare by identity."""

    name: str
    kind: Literal["bool", "int", "uint", "float", "token"]
    bytes: int

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        count = 1 << 8 * self.bytes
        return (-count // 2, count // 2 - 1) if self.kind == "int" else (0, count - 1)

    @property
    def wide(self) -> DType:
        """The type that arithmetic and sums are carried out in, before rounding to this one."""
        return float32 if self.is_float and self.bytes == 2 else self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is bfloat16:
            import ml_dtypes  # on first use, to keep start-up short

            scalar: type[np.generic] = ml_dtypes.bfloat16
            return np.dtype(scalar)
        return np.dtype(bool if self is token else self.name)

    def __repr__(self) -> str:
        return self.name


boolean = DType("bool", "bool", 1)
int8, int16, int32, int64 = (DType(f"int{8 * n}", "int", n) for n in (1, 2, 4, 8))
uint8, uint16, uint32, uint64 = (DType(f"uint{8 * n}", "uint", n) for n in (1, 2, 4, 8))
float16, float32, float64 = (DType(f"float{8 * n}", "float", n) for n in (2, 4, 8))
bfloat16 = DType("bfloat16", "float", 2)
token = DType("token", "token", 0)
"""Holds no data. Each effect takes a token and gives the next, which is what orders them."""

_INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
DTYPES = {dtype.name: dtype for dtype in (boolean, *_INTEGERS, float16, bfloat16, float32, float64)}


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape = ()

    def __str__(self) -> str:
        return f"{self.dtype}{show_shape(self.shape)}"


TOKEN = TensorType(token)


def type_of(array: Array) -> TensorType:
    return TensorType(_from_numpy(array.dtype), array.shape)


@cache
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    return DTYPES[dtype.name]  # which NumPy works out anew each time
