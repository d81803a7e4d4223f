"""Readers for pictures, through Pillow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tensorlang.diagnostics import CompileError
from tensorlang.host import extras
from tensorlang.host.classes import Numbering, record
from tensorlang.host.data.arguments import require, require_class_names
from tensorlang.host.files import as_path, reading
from tensorlang.ir.types import Array

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")
_NOTES = (".txt", ".md", ".csv", ".json", ".xml", "")


def image(path: str, channels: int = 3, size: Sequence[int] | None = None) -> Array:
    """A PNG, JPEG, GIF, BMP, TIFF, WebP or PPM picture, as `uint8<height, width, channels>`.

    `channels` is 1 for grey, 3 for RGB or 4 for RGBA; with 1 or 3, what is transparent becomes white.
    `size: <height, width>` resizes it. A photograph is turned upright, as a viewer shows it.
    Needs the extra `images`.
    """
    require(isinstance(channels, int) and channels in _MODES, "channels", "1, 3 or 4", channels)
    sized = isinstance(size, Sequence) and len(size) == 2 and all(isinstance(n, int) and n > 0 for n in size)
    require(size is None or sized, "size", "<height, width>", size)
    pillow, operations = (extras.require(f"PIL.{name}", "images", "reading pictures") for name in ("Image", "ImageOps"))
    with reading(path) as file, file.open("rb") as stream:
        try:
            picture = operations.exif_transpose(pillow.open(stream, formats=_FORMATS))
        except pillow.UnidentifiedImageError:
            raise CompileError(f"{path} is not a picture in one of these formats: {', '.join(_FORMATS)}") from None
        except Exception as error:  # each decoder has its own
            raise CompileError(f"cannot decode {path}: {error}") from error
    if picture.mode.startswith("I;16"):  # Pillow would clip these, not scale them
        picture = pillow.fromarray((np.asarray(picture) / 257).round().astype(np.uint8))
    elif picture.mode in ("I", "F"):
        raise CompileError(f"{path} has 32-bit samples, whose range is unknown", hint="save it as a .npy file")
    if picture.has_transparency_data and channels != 4:
        picture = pillow.alpha_composite(pillow.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert(_MODES[channels])
    if size is not None:
        picture = picture.resize((size[1], size[0]), pillow.Resampling.BILINEAR)
    return np.asarray(picture).reshape(picture.height, picture.width, channels)


def images(
    folder: str, channels: int = 3, size: Sequence[int] | None = None, classes: Sequence[str] | None = None
) -> dict[str, Array]:
    """The pictures in a folder, as a bundle: `images` (`uint8<n, height, width, channels>`) and `labels` (`int32<n>`).

    Each subfolder is a class, numbered from 0 in order of name (`2` before `10`); a folder without subfolders is
    one class. `classes: {"cat", "dog"}` gives the order instead, which two folders need if their numbers would
    disagree. Pictures of different sizes need `size`. Hidden files and notes such as `.txt` are passed over.
    The other arguments are those of `image`.
    """
    root = as_path(folder)
    if not root.is_dir():
        raise CompileError(f"cannot read {folder}: there is no such folder")
    try:
        places = [entry for entry in _entries(root) if entry.is_dir()]
        if places and (strays := [entry for entry in _entries(root) if _is_picture(entry)]):
            raise CompileError(f"{strays[0]} lies beside the folders of the classes, so it has no label")
        labels = _labels(root, places, classes)
        found = [(file, label) for place, label in labels.items() for file in _pictures_under(place)]
    except OSError as error:
        raise CompileError(f"cannot read {error.filename}: {error.strerror}") from error
    if not found:
        raise CompileError(f"there are no pictures in {folder}")
    pixels = [image(str(file), channels, size) for file, _ in found]
    for (file, _), picture in zip(found, pixels):
        if picture.shape != pixels[0].shape:
            sizes = f"{file} is <{picture.shape[0]}, {picture.shape[1]}>, unlike {found[0][0]}"
            raise CompileError(f"the pictures differ in size: {sizes}", hint="give size: <height, width>")
    return {"images": np.stack(pixels), "labels": np.array([label for _, label in found], np.int32)}


def _labels(root: Path, places: list[Path], listed: Sequence[str] | None) -> dict[Path, int]:
    if listed is None and not places:
        return {root: 0}
    names = [place.name for place in places] if listed is None else listed
    require_class_names(names)
    if not places:
        raise CompileError(f"{root} has no subfolders, so its pictures are in none of `classes`")
    numbers = {name: number for number, name in enumerate(names)}
    for place in places:
        if place.name not in numbers:
            raise CompileError(f"the folder {place} is not among `classes`")
    record(Numbering(str(root), None, names, listed is not None))
    return {place: numbers[place.name] for place in places}


def _entries(folder: Path) -> list[Path]:
    def natural(entry: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", entry.name.casefold())
        return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], entry.name

    return sorted((e for e in folder.iterdir() if e.name[0] != "." and e.name.lower() not in _CLUTTER), key=natural)


def _is_picture(entry: Path) -> bool:
    """Anything else that is no note counts, so that a format we cannot read is an error and not a silent gap."""
    return entry.is_file() and entry.suffix.lower() not in _NOTES


def _pictures_under(folder: Path) -> list[Path]:
    nested = (_pictures_under(entry) if entry.is_dir() else [entry] for entry in _entries(folder))
    return [file for files in nested for file in files if _is_picture(file)]
