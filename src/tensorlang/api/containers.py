"""Several tensors at once: by name in a `TensorMap`, or by position in a `TensorList`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar, overload

from tensorlang.api.tensor import Tensor

Contents = TypeVar("Contents")
Kind = TypeVar("Kind", bound="Tensor | TensorMap | TensorList")


class _Container(Generic[Contents]):
    __slots__ = ("_contents",)
    _contents: Contents | None

    @classmethod
    def holding(cls, contents: Contents) -> Self:
        """For contents that need no copy and no conversion."""
        container = object.__new__(cls)
        container._contents = contents
        return container

    def _live(self) -> Contents:
        if self._contents is None:
            raise ValueError(f"this {type(self).__name__} was released, so it can no longer be used")
        return self._contents

    def release(self) -> None:
        """Release every tensor inside, however deeply nested. Releasing again does nothing.

        Any later use of the container or of those tensors is a ValueError. Arrays taken earlier stay valid.
        """
        contents: Any
        contents, self._contents = self._contents, None
        for entry in contents.values() if isinstance(contents, dict) else contents or ():
            if isinstance(entry, Tensor | _Container):
                entry.release()

    def __enter__(self) -> Self:
        self._live()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"<released {name}>" if self._contents is None else f"{name}({self._contents!r})"


def _entry(value: Any) -> Any:
    """Arrays become tensors. Whatever else a program emits, such as a string, stays as it is."""
    return Tensor(value) if not isinstance(value, Tensor) and hasattr(value, "__array__") else value


def _checked(key: object, entry: object, kind: type[Kind]) -> Kind:
    if not isinstance(entry, kind):
        raise TypeError(f"expected {key!r} to be {kind.__name__}, but it is {type(entry).__name__}")
    return entry


class TensorMap(_Container[dict[str, Any]], Mapping[str, Any]):
    """A function's outputs by name, in the order that it emits them. It is a read-only mapping.

    `r["sum"]` and `r[0]` give a tensor, or another container where bundles nest. Leaving a `with` block releases
    them all.
    """

    __slots__ = ()

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        self._contents = {name: _entry(value) for name, value in mapping.items()}

    def __getitem__(self, key: str | int) -> Any:
        entries = self._live()
        if isinstance(key, int) and -len(entries) <= key < len(entries):
            return list(entries.values())[key]
        if isinstance(key, int) or key not in entries:
            raise KeyError(f"there is no {key!r} among: {', '.join(entries)}")
        return entries[key]

    @overload  # type: ignore[override]
    def get(self, key: str | int, kind: type[Kind], /) -> Kind: ...
    @overload
    def get(self, key: str | int, default: object = None, /) -> Any: ...
    def get(self, key: str | int, kind: Any = None, /) -> Any:
        """`get(key, Float32)` gives that entry: a KeyError if it is absent, a TypeError if not of that type or family.

        With anything but a class in second place, this is a mapping's usual `get` with a default.
        """
        return _checked(key, self[key], kind) if isinstance(kind, type) else super().get(key, kind)  # type: ignore[arg-type]

    def __contains__(self, key: object) -> bool:
        return key in self._live()

    def __iter__(self) -> Iterator[str]:
        return iter(self._live())

    def __len__(self) -> int:
        return len(self._live())


class TensorList(_Container[list[Any]], Sequence[Any]):
    """Tensors by position. It is a read-only sequence, and leaving a `with` block releases them all.

    A slice is another `TensorList` of the same tensors.
    """

    __slots__ = ()

    def __init__(self, iterable: Iterable[Any] = ()) -> None:
        self._contents = [_entry(value) for value in iterable]

    def __getitem__(self, position: int | slice) -> Any:
        entries = self._live()
        return TensorList(entries[position]) if isinstance(position, slice) else entries[position]

    def get(self, position: int, kind: type[Kind], /) -> Kind:
        """That entry: an IndexError if it is absent, a TypeError if it is not of the type or family `kind`."""
        return _checked(position, self[position], kind)

    def __len__(self) -> int:
        return len(self._live())
