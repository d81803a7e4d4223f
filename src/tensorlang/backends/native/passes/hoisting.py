"""Moves work that is the same in every iteration, such as packing a weight, in front of its loop."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tensorlang.backends.native.loops.stages import Block, Loop, Nest


def hoist_invariants(block: Block, depth: int) -> Block:
    result: Block = []
    for stage in block:
        if isinstance(stage, Loop):
            writers = Counter(buffer for inner in stage.inner for buffer in inner.writes)
            kept: Block = []
            for inner in stage.inner:
                if (
                    isinstance(inner, Nest)
                    and all(b.slot is None and b.depth > depth and writers[b] == 1 for b in inner.writes)
                    and not any(writers[buffer] for buffer in inner.reads)
                    and not any(stage.counter in term.axes for term in inner.terms)
                ):
                    result.append(inner)
                    writers.subtract(inner.writes.keys())
                else:
                    kept.append(inner)
            stage = replace(stage, blocks=(kept,))
        result.append(stage)
    return result
