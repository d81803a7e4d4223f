"""Knowing a call again from the kinds of its arguments, which is far quicker than converting each afresh."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from tensorlang.api.tensor import Tensor
from tensorlang.ir.types import Array, type_of

_T = TypeVar("_T")
_Number: TypeAlias = tuple[int, np.dtype[Any], float, float]
"""A Python number's position, the type that it takes, and the range in which that needs no care."""

_FLOAT_RANGE = {2: 6e4, 4: 3e38, 8: 1e308}
"""By bytes."""


class Recall(Generic[_T]):
    """What was compiled for calls whose arguments are all arrays, tensors and Python numbers."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[_T, list[_Number]]] = {}

    def remember(self, args: Sequence[Any], keywords: dict[str, Any], arrays: Sequence[Array], compiled: _T) -> None:
        """`arrays` are what the arguments became."""
        given = _unwrapped(args, keywords)
        if all(type(x) in (np.ndarray, bool, int, float) for x in given):
            numbers = [(i, x.dtype, *_range(x)) for i, x in enumerate(arrays) if type(given[i]) is not np.ndarray]
            self._known[_key(given, keywords)] = compiled, numbers

    def find(self, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[_T, list[Any]] | None:
        """What such a call runs, and the arguments as arrays, which may yet have the wrong layout."""
        given = _unwrapped(args, keywords)
        if (known := self._known.get(_key(given, keywords))) is None:
            return None
        for i, dtype, least, greatest in known[1]:
            if not least <= given[i] <= greatest:
                return None
            given[i] = np.array(given[i], dtype)
        return known[0], given


def _unwrapped(args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    return [x._array if isinstance(x, Tensor) else x for x in ((*args, *keywords.values()) if keywords else args)]


def _key(given: Iterable[Any], keywords: Iterable[str]) -> tuple[Any, ...]:
    return *[(x.dtype, x.shape) if type(x) is np.ndarray else type(x) for x in given], *keywords


def _range(array: Array) -> tuple[float, float]:
    dtype = type_of(array).dtype
    if dtype.is_float:
        return -_FLOAT_RANGE[dtype.bytes], _FLOAT_RANGE[dtype.bytes]
    return dtype.limits if dtype.is_integer else (0, 1)
