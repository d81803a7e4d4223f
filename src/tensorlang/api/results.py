"""A function's result in another framework's tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.values import Bundle, Value, describe, single, unwrapped
from tensorlang.ir import Node


def rebuilt(value: Value, tensors: Iterator[Any], bridge: str) -> Any:
    """A result as dictionaries and lists, with the next of `tensors` for each of its nodes."""
    value = unwrapped(value)
    if isinstance(value, Bundle):
        return {str(key): rebuilt(entry, tensors, bridge) for key, entry in value.entries.items()}
    if isinstance(value, tuple):
        return [rebuilt(single(entry), tensors, bridge) for entry in value]
    if not isinstance(value, Node):
        raise CompileError(f"`{bridge}` cannot give {describe(value)}: the outputs must be tensors")
    return next(tensors)
