"""Chooses the nests that are written inline, and the buffers that then need no memory but registers."""

from __future__ import annotations

from tensorlang.backends.native.loops.stages import Block, Control, Loop, Nest, Tiles
from tensorlang.backends.native.loops.terms import Buffer

_MOST_POINTS = 64
_MOST_WEIGHT = 2000
"""LLVM's time grows faster than a function's size, so past this, small nests are called like the rest."""


def plan_registers(block: Block) -> tuple[set[Nest], set[Buffer]]:
    """The inline nests, and the small temporaries that only those of one function touch."""
    inline: set[Nest] = set()
    homes: dict[Buffer, object] = {}
    budget = _MOST_WEIGHT

    def visit(stages: Block, function: object) -> None:
        nonlocal budget
        for stage in stages:
            home: object = None
            if isinstance(stage, Control):
                for buffer in stage.tested:
                    homes[buffer] = function if homes.get(buffer, function) is function else None
                visit(list(stage.inner), stage if isinstance(stage, Tiles) and stage.parallel else function)
                continue
            if isinstance(stage, Nest) and stage.style == "plain" and stage.points <= _MOST_POINTS and budget > 0:
                budget -= stage.weight
                inline.add(stage)
                home = function
            for buffer in (*stage.reads, *stage.writes):
                homes[buffer] = home if homes.get(buffer, home) is home else None

    main = object()
    visit([stage for stage in block if isinstance(stage, Loop)], main)  # loops gain most, so they go first
    visit([stage for stage in block if not isinstance(stage, Loop)], main)
    return inline, {b for b, home in homes.items() if home and b.slot is None and b.size <= _MOST_POINTS}
