"""Places every temporary in one arena, reusing the space of those that are no longer needed."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass

from tensorlang.backends.native.loops.stages import Block, Control, Stage, Tiles, flatten
from tensorlang.backends.native.loops.terms import Buffer
from tensorlang.ir.program import ALIGNMENT

_PAGE = 4096


@dataclass(frozen=True)
class Arena:
    """The shared temporaries come first, then the private ones of each worker in turn."""

    offsets: dict[Buffer, int]
    private: frozenset[Buffer]
    worker_bytes: int
    bytes: int


def plan_memory(block: Block, threads: int, elsewhere: Container[Buffer]) -> Arena:
    groups = [stage for stage in flatten(block) if isinstance(stage, Tiles)]
    private = frozenset(buffer for group in groups for buffer in group.private)

    def wanted(buffer: Buffer) -> bool:
        return buffer.slot is None and buffer not in elsewhere

    lives = _Lives(block).spans
    offsets, shared_bytes = _pack((b, span) for b, span in lives.items() if wanted(b) and b not in private)
    worker_bytes = 0
    nested = {stage for group in groups for stage in flatten(group.inner)}
    for group in (group for group in groups if group not in nested):
        lives = _Lives(group.blocks[0]).spans  # the last tile's block differs only in its sizes
        own, size = _pack((buffer, span) for buffer, span in lives.items() if wanted(buffer) and buffer in private)
        offsets |= {buffer: shared_bytes + offset for buffer, offset in own.items()}
        worker_bytes = max(worker_bytes, size + _PAGE)  # a gap, so that no worker prefetches another's lines
    workers = threads if any(group.parallel for group in groups) else 1
    return Arena(offsets, private, worker_bytes, shared_bytes + workers * worker_bytes)


class _Lives:
    """When each buffer is first and last needed, counting stages in the order that they are written."""

    def __init__(self, block: Block) -> None:
        self.spans: dict[Buffer, tuple[int, int]] = {}
        self._now = 0
        self._entered: dict[Buffer, int] = {}
        for stage in block:
            self._visit(stage)

    def _visit(self, stage: Stage) -> None:
        start = self._now = self._now + 1
        buffers = {**stage.reads, **stage.writes}
        if isinstance(stage, Control) and not isinstance(stage, Tiles):
            # What is made inside may die inside, unless it is used afterwards; what comes in lasts throughout.
            outside = {buffer: None for buffer in buffers if buffer in self.spans}
            for inner in stage.inner:
                self._visit(inner)
            for buffer in buffers.keys() - outside.keys():
                self._entered[buffer] = start
            buffers = outside
        for buffer in buffers:
            first = self.spans.get(buffer, (start, start))[0]
            self.spans[buffer] = (min(first, self._entered.get(buffer, first)), self._now)


def _pack(spans: Iterable[tuple[Buffer, tuple[int, int]]]) -> tuple[dict[Buffer, int], int]:
    """Offsets at which no two buffers that are needed at once overlap, and the bytes that they take."""
    starts: dict[int, list[Buffer]] = defaultdict(list)
    ends: dict[int, list[Buffer]] = defaultdict(list)
    for buffer, (first, last) in spans:
        starts[first].append(buffer)
        ends[last].append(buffer)
    offsets: dict[Buffer, int] = {}
    gaps: list[tuple[int, int]] = [(0, 1 << 200)]
    top = 0
    for now in sorted({*starts, *ends}):
        for buffer in starts[now]:
            size = _padded(buffer)
            at = next(i for i, (low, high) in enumerate(gaps) if high - low >= size)
            offsets[buffer], high = gaps[at]
            gaps[at : at + 1] = [(offsets[buffer] + size, high)] if offsets[buffer] + size < high else []
            top = max(top, offsets[buffer] + size)
        for buffer in ends[now]:
            low, high = offsets[buffer], offsets[buffer] + _padded(buffer)
            at = bisect(gaps, (low, high))
            if gaps[at][0] == high:
                high = gaps.pop(at)[1]
            if at and gaps[at - 1][1] == low:
                at, low = at - 1, gaps.pop(at - 1)[0]
            gaps.insert(at, (low, high))
    return offsets, top


def _padded(buffer: Buffer) -> int:
    """Whole cache lines, and never whole pages: buffers a page apart compete for the same cache sets."""
    size = max(1, -(-buffer.bytes // ALIGNMENT)) * ALIGNMENT
    return size + 5 * ALIGNMENT if size % _PAGE == 0 else size
