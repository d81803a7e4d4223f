"""The host functions behind `summary.scalar`, `histogram` and `image`, which write TensorBoard events."""

from __future__ import annotations

import atexit
import os
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tensorlang.diagnostics import CompileError, RunError
from tensorlang.host.extras import require
from tensorlang.host.files import as_path
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.types import Array, type_of

_BINS = 30
_logs: dict[Path, _Log] = {}
_lock = threading.Lock()


def scalar(tag: str, folder: str = "logs") -> HostFunction:
    """Record one number at a step, as a point on the curve `tag`, for `tensorboard --logdir logs`."""

    def encode(summaries: Any, value: Array) -> Any:
        if value.size != 1:
            raise RunError(
                f"summary.scalar takes one number, not {type_of(value)}", hint="summary.histogram takes many"
            )
        return summaries.scalar(tag, float(value.item()))

    return _recorder(tag, folder, encode)


def histogram(tag: str, folder: str = "logs") -> HostFunction:
    """Record how a tensor's elements are distributed at a step. Infinities and NaN are left out."""

    def encode(summaries: Any, value: Array) -> Any:
        numbers = value.astype(np.float64).ravel()
        if not (finite := numbers[np.isfinite(numbers)]).size:
            return None
        least, greatest = finite.min(), finite.max()
        edges = np.linspace(least, greatest, _BINS + 1)
        counts = np.histogram(finite, edges)[0]
        moments = finite.size, finite.sum(), finite @ finite
        return summaries.histogram_raw(tag, least, greatest, *moments, edges[1:].tolist(), counts.tolist())

    return _recorder(tag, folder, encode)


def image(tag: str, folder: str = "logs") -> HostFunction:
    """Record a picture at a step: `<height, width>`, `<height, width, channels>`, or a batch of the latter.

    There are 1, 3 or 4 channels. Integers run from 0 to 255 and floats from 0 to 1; values beyond are clipped.
    A batch is laid out as a grid.
    """
    require("PIL.Image", "images", "summary.image")

    def encode(summaries: Any, value: Array) -> Any:
        pixels = value[..., None] if value.ndim == 2 else value
        if pixels.ndim not in (3, 4) or pixels.shape[-1] not in (1, 3, 4) or not pixels.size:
            wanted = "<height, width>, or 1, 3 or 4 channels on the last of three or four axes"
            raise RunError(f"summary.image takes {wanted}, not {type_of(value)}")
        levels = np.nan_to_num(pixels.astype(np.float32)) * (1 if value.dtype.kind in "iu" else 255)
        batch = levels.clip(0, 255).round().astype(np.uint8).reshape(-1, *pixels.shape[-3:])
        return summaries.image(tag, _grid(batch), dataformats="HWC")

    return _recorder(tag, folder, encode)


WRITERS: dict[str, Callable[..., HostFunction]] = {"scalar": scalar, "histogram": histogram, "image": image}
"""Each takes the compile-time arguments, and gives a host function of the value and the step."""


class _Log:
    """An event file. tensorboardX's writer has a thread that dies on a full disk, and the program then hangs."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.file = open(folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}", "ab", buffering=0)  # noqa: SIM115
        self._length = 0

    def append(self, **event: Any) -> None:
        """A write that fails is taken back, since TensorBoard reads nothing beyond a damaged record."""
        rest = memoryview((b"" if self._length else _record(file_version="brain.Event:2")) + _record(**event))
        try:
            while rest:
                rest = rest[self.file.write(rest) :]
            self._length = self.file.tell()
        except OSError:
            with suppress(OSError):
                self.file.truncate(self._length)
            raise


def _record(**event: Any) -> bytes:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    content = Event(wall_time=time.time(), **event).SerializeToString()
    parts = struct.pack("<Q", len(content)), content
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


@atexit.register
def close() -> None:
    """A later summary starts a new file in the same folder."""
    with _lock:
        while _logs:
            _logs.popitem()[1].file.close()


def _recorder(tag: str, folder: str, encode: Callable[[Any, Array], Any]) -> HostFunction:
    if not isinstance(tag, str) or not tag:
        raise CompileError(f"a summary's tag is a string that names it, not {tag!r}")
    place = as_path(folder).absolute()
    summaries = require("tensorboardX", "logs", "writing summaries").summary

    def record(value: Array, step: Array) -> tuple[()]:
        if step.ndim or step.dtype.kind not in "iu":
            raise RunError(f"a summary's step is one integer, not {type_of(step)}")
        if (summary := encode(summaries, value)) is None:
            return ()
        try:
            with _lock:
                if place not in _logs:
                    _logs[place] = _Log(place)
                _logs[place].append(step=int(step), summary=summary)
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
