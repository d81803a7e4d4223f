"""What the compiler hands to the runtime: machine code, and how to call it.

The code defines `i32 main(ptr table, ptr context)`. The table holds the addresses of the inputs, the outputs,
the arena, and the fixed buffers (variables, large constants, stamps and kept copies), in that order. `main` gives 0, or
passes on the first other status that one of these functions of the runtime gave it:

- `void tl_parallel(ptr context, ptr task, ptr data, i64 count)` calls `void task(ptr data, i64 index, i64 worker)`
  for every index below `count`, and returns when all are done. `worker` is below the image's `threads`, and no two
  tasks of one call run at once with the same one.
- `i32 tl_host(ptr context, i64 site, ptr addresses)` runs a site's Python function. The addresses are those of
  its arguments, then those of its results.
- `i32 tl_poll(ptr context)` lets Python handle signals. It costs a few nanoseconds when there are none.
"""

from __future__ import annotations

from dataclasses import dataclass

from tensorlang.ir import TensorType
from tensorlang.ir.ops.effects import HostFunction


@dataclass(frozen=True)
class Site:
    """A place where generated code calls Python. What `function` raises is raised by the whole call."""

    function: HostFunction
    takes: tuple[TensorType, ...]
    gives: tuple[TensorType, ...]


@dataclass(frozen=True)
class Image:
    """An object file and its needs. Buffers are row-major, and a `bool` is a byte."""

    code: bytes
    inputs: tuple[TensorType, ...]
    outputs: tuple[TensorType, ...]
    arena_bytes: int
    """Scratch memory, aligned to 64 bytes, whose content need not last between calls."""
    threads: int
    brief: bool
    """Whether every call ends within microseconds, so that releasing the GIL would cost more than it gives."""
