"""The host functions behind `summary.scalar`, `histogram` and `image`, which write TensorBoard events."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tensorlang.diagnostics import CompileError, RunError
from tensorlang.host.extras import require
from tensorlang.host.files import as_path
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.types import Array, type_of

_FLUSH_SECONDS = 5
_BINS = 30
_writers: dict[Path, Any] = {}


def scalar(tag: str, folder: str = "logs") -> HostFunction:
    """Record one number at a step, as a point on the curve `tag`, for `tensorboard --logdir logs`."""

    def add(writer: Any, value: Array, step: int) -> None:
        if value.size != 1:
            raise RunError(
                f"summary.scalar takes one number, not {type_of(value)}", hint="summary.histogram takes many"
            )
        writer.add_scalar(tag, float(value.item()), step)

    return _recorder(tag, folder, add)


def histogram(tag: str, folder: str = "logs") -> HostFunction:
    """Record how a tensor's elements are distributed at a step. Infinities and NaN are left out."""

    def add(writer: Any, value: Array, step: int) -> None:
        numbers = value.astype(np.float64).ravel()
        if (finite := numbers[np.isfinite(numbers)]).size:
            least, greatest = finite.min(), finite.max()
            edges = np.linspace(least, greatest, _BINS + 1)
            counts = np.histogram(finite, edges)[0]
            moments = finite.size, finite.sum(), finite @ finite
            writer.add_histogram_raw(tag, least, greatest, *moments, edges[1:].tolist(), counts.tolist(), step)

    return _recorder(tag, folder, add)


def image(tag: str, folder: str = "logs") -> HostFunction:
    """Record a picture at a step: `<height, width>`, `<height, width, channels>`, or a batch of the latter.

    There are 1, 3 or 4 channels. Integers run from 0 to 255 and floats from 0 to 1; values beyond are clipped.
    A batch is laid out as a grid.
    """
    require("PIL.Image", "images", "summary.image")

    def add(writer: Any, value: Array, step: int) -> None:
        pixels = value[..., None] if value.ndim == 2 else value
        if pixels.ndim not in (3, 4) or pixels.shape[-1] not in (1, 3, 4) or not pixels.size:
            wanted = "<height, width>, or 1, 3 or 4 channels on the last of three or four axes"
            raise RunError(f"summary.image takes {wanted}, not {type_of(value)}")
        levels = np.nan_to_num(pixels.astype(np.float32)) * (1 if value.dtype.kind in "iu" else 255)
        batch = levels.clip(0, 255).round().astype(np.uint8).reshape(-1, *pixels.shape[-3:])
        writer.add_image(tag, _grid(batch), step, dataformats="HWC")

    return _recorder(tag, folder, add)


WRITERS: dict[str, Callable[..., HostFunction]] = {"scalar": scalar, "histogram": histogram, "image": image}
"""Each takes the compile-time arguments, and gives a host function of the value and the step."""


@atexit.register
def close() -> None:
    """Write out every event so far. A later summary starts a new file in the same folder."""
    while _writers:
        _writers.popitem()[1].close()


def _recorder(tag: str, folder: str, add: Callable[[Any, Array, int], None]) -> HostFunction:
    if not isinstance(tag, str) or not tag:
        raise CompileError(f"a summary's tag is a string that names it, not {tag!r}")
    place = as_path(folder).absolute()
    library = require("tensorboardX", "logs", "writing summaries")

    def record(value: Array, step: Array) -> tuple[()]:
        if step.ndim or step.dtype.kind not in "iu":
            raise RunError(f"a summary's step is one integer, not {type_of(step)}")
        try:
            if place not in _writers:
                _writers[place] = library.SummaryWriter(str(place), flush_secs=_FLUSH_SECONDS)
            add(_writers[place], value, int(step))
        except OSError as error:
            raise RunError(f"cannot write summaries to {folder}: {error.strerror or error}") from error
        return ()

    return record


def _grid(batch: Array) -> Array:
    count, height, width, channels = batch.shape
    columns = int(np.ceil(np.sqrt(count)))
    rows = -(-count // columns)
    cells = np.pad(batch, [(0, rows * columns - count), (0, 0), (0, 0), (0, 0)])
    return cells.reshape(rows, columns, height, width, channels).swapaxes(1, 2).reshape(rows * height, -1, channels)
