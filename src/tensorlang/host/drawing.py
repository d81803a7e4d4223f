"""The host functions behind `plot` and `image`, which draw with Matplotlib."""

from __future__ import annotations

import io
import itertools
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlang.diagnostics import CompileError, RunError
from tensorlang.host.extras import require
from tensorlang.host.files import as_path, replace_atomically
from tensorlang.host.terminal import status
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.types import Array

_MOST_NAMED_CURVES = 10
_MOST_MARKED_POINTS = 30

screen: Callable[[bytes], None] | None = None
"""What shows a PNG picture in place. A notebook sets this."""


def plotter(title: str, to: str, runs: bool) -> HostFunction:
    def draw(axes: Any, x: Array, y: Array) -> None:
        lines = axes.plot(x.astype(float), y.astype(float), marker="." if len(x) <= _MOST_MARKED_POINTS else "")
        axes.grid(alpha=0.3)
        if 1 < len(lines) <= _MOST_NAMED_CURVES:
            axes.legend(lines, [f"column {column}" for column in range(len(lines))])

    return _drawer("plot", draw, title, to, runs)


def painter(title: str, to: str, runs: bool) -> HostFunction:
    def draw(axes: Any, x: Array) -> None:
        values = x.astype(float)
        if x.ndim == 2 or x.shape[2] == 1:
            colours = require("matplotlib", "notebook", "`image`").colormaps["gray"].with_extremes(bad="red")
            axes.figure.colorbar(axes.imshow(values.reshape(x.shape[:2]), cmap=colours))
        else:
            axes.imshow(np.nan_to_num(values / (255 if x.dtype.kind in "iu" else 1)).clip(0, 1))
        axes.locator_params(integer=True, min_n_ticks=1)

    return _drawer("image", draw, title, to, runs)


def _drawer(name: str, draw: Callable[..., None], title: str, to: str, runs: bool) -> HostFunction:
    """`runs` is false when a program is only being checked, which needs no Matplotlib."""
    if to and as_path(to).suffix.lower() != ".png":
        raise CompileError(f'`{name}` writes a PNG file, so its name must end in .png, unlike "{to}"')
    figures: Any = require("matplotlib.figure", "notebook", f"`{name}`") if runs else None

    def show(*arrays: Array) -> tuple[()]:
        figure, picture = figures.Figure(figsize=(6.4, 4), layout="constrained"), io.BytesIO()
        axes = figure.subplots()
        axes.set_title(title, parse_math=False)
        try:
            draw(axes, *arrays)
            with warnings.catch_warnings():  # the picture itself shows a box for such a character
                warnings.filterwarnings("ignore", "Glyph .* missing from")
                figure.savefig(picture, format="png", dpi=100)
        except (ValueError, OverflowError) as error:  # such as a range too wide for a float
            raise RunError(f"`{name}` cannot draw these values: {error}") from error
        if to:
            replace_atomically(to, picture.getvalue())
        if screen:
            screen(picture.getvalue())
        elif not to:
            status.erase()
            print(f"wrote {_write_new(name, picture.getvalue())}", file=sys.stderr, flush=True)
        return ()

    return show


def _write_new(stem: str, content: bytes) -> str:
    """Write to the first numbered file that does not exist, and give its name."""
    numbers = itertools.count(1)
    while True:
        name = f"{stem}-{next(numbers)}.png"
        try:
            with open(name, "xb") as file:
                file.write(content)
            return name
        except FileExistsError:
            continue
        except OSError as error:
            with suppress(OSError):
                os.remove(name)  # what was written of it
            raise RunError(f"cannot write {name}: {error.strerror}", hint='name a file with `to: "..."`') from error
