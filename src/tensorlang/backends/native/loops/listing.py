"""Stages as text, for people who work on the compiler."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlang.backends.native.loops.stages import Block, HostCall, Loop, Nest, Refresh, Tiles
from tensorlang.backends.native.loops.terms import Buffer


def listing(block: Block) -> str:
    """A line for each stage: its style, its axes (`+` reduced, `v` vector), and its buffers with their sizes."""
    numbers: dict[Buffer, int] = {}

    def names(buffers: dict[Buffer, None]) -> str:
        return " ".join(
            f"{'t' if b.slot is None else 'g'}{numbers.setdefault(b, len(numbers))}:{b.size}" for b in buffers
        )

    def lines(stages: Block, indent: str) -> Iterator[str]:
        for stage in stages:
            if isinstance(stage, Nest):
                axes = (f"{'+' * (a in stage.reduced)}{a.extent}{'v' * (a is stage.vector)}" for a in stage.axes)
                ops = " ".join(term.op for term in stage.terms if term.args)
                yield f"{indent}{stage.style} <{' '.join(axes)}> {names(stage.reads)} -> {names(stage.writes)}: {ops}"
            elif isinstance(stage, HostCall):
                yield f"{indent}host call {names(stage.reads)} -> {names(stage.writes)}"
            else:
                if isinstance(stage, Tiles):
                    yield f"{indent}{stage.tile.extent} tiles{' in parallel' * stage.parallel}"
                elif isinstance(stage, Refresh):
                    yield f"{indent}if stale"
                else:
                    yield f"{indent}loop {stage.count or ''}" if isinstance(stage, Loop) else f"{indent}if"
                for position, inner in enumerate(stage.blocks):
                    yield from [f"{indent}else"] * position
                    yield from lines(inner, indent + "  ")

    return "\n".join(lines(block, ""))
