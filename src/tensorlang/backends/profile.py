"""Time and arithmetic by source line, for every program of this process that was compiled with profiling."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tensorlang.diagnostics import Origin, Source
from tensorlang.ir import Array

_MOST_LINES = 25
_programs: list[tuple[Sequence[tuple[Origin | None, float]], Array]] = []


def counters(kernels: Sequence[tuple[Origin | None, float]]) -> Array:
    """Where compiled code adds up each kernel's nanoseconds and runs, given its origin and operations."""
    _programs.append((kernels, np.zeros((len(kernels), 2), np.int64)))
    return _programs[-1][1]


def report() -> str:
    """The costliest lines so far. Time is summed over threads, so GFLOP/s is that of one core."""
    totals: dict[tuple[Source, int, bool], Array] = defaultdict(lambda: np.zeros(2))
    for kernels, counts in _programs:
        for (origin, flops), (nanoseconds, runs) in zip(kernels, counts):
            if origin is not None and runs:
                frame = next((frame for frame in origin if not frame.span.source.library), origin)
                derived = any(frame.derived for frame in origin)
                totals[frame.span.source, frame.span.line, derived] += (nanoseconds, flops * runs)
    if not totals:
        return "profile: no native code ran"
    whole = sum(time for time, _ in totals.values())
    lines = [f"{'ms':>10} {'share':>6} {'GFLOP/s':>8}  line"]
    for (source, line, derived), (time, flops) in sorted(totals.items(), key=lambda row: -row[1][0])[:_MOST_LINES]:
        place = f"{source.path}:{line}{' (gradient)' if derived else ''}"
        text = source.text.split("\n")[line - 1].strip()
        lines.append(f"{time / 1e6:10.3f} {time / whole:6.1%} {flops / max(time, 1):8.1f}  {place}  {text[:70]}")
    return "\n".join(lines)
