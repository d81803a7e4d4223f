"""Printing a line that has opaque values in it."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlang.elaborate.values import Opaque
from tensorlang.host.printing import Printer
from tensorlang.ir import Array, Node
from tensorlang.ir.ops.effects import HostFunction


def opaque_printer(words: Sequence[str | Node | Opaque]) -> HostFunction:
    """A host function that takes an array for each word that is not text."""

    def show(*arrays: Array) -> Sequence[Array]:
        given = dict(zip((i for i, word in enumerate(words) if not isinstance(word, str)), arrays))
        texts = [word.text(given.pop(i)) if isinstance(word, Opaque) else word for i, word in enumerate(words)]
        return Printer([text if isinstance(text, str) else None for text in texts])(*given.values())

    return show
