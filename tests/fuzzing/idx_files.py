"""Damaged IDX files, which `data.mnist` must either read as they stand or refuse by name."""

import gzip
import math
import random
import struct
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from tensorlang.diagnostics import CompileError
from tensorlang.host.data import digits

_SIZES = [0, 0, 1, 3, 28, 255, 65536, 2**31 - 1, 2**31, 2**32 - 1]


def idx(shape, data):
    return struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + data


def mutated(seed):
    """Whether it stands for images, and its content."""
    draw = random.Random(seed)
    images = draw.random() < 0.7
    shape = [3, 4, 5] if images else [3]
    data = draw.randbytes(math.prod(shape))
    if draw.random() < 0.5:
        shape = [
            draw.choice([n, draw.choice(_SIZES), draw.choice(_SIZES)]) for n in shape + [1] * (draw.random() < 0.1)
        ]
        data = draw.randbytes(math.prod(shape)) if math.prod(shape) < 10_000 else data
    content = _damaged(idx(shape, data), draw)
    for _ in range(draw.choice([0, 0, 0, 1, 1, 2])):
        content = _damaged(gzip.compress(content, mtime=0), draw)
    return images, content


def _damaged(content, draw):
    data = bytearray(content)
    for _ in range(draw.choice([0, 0, 1, 3])):
        at = draw.randint(0, min(len(data), draw.choice([16, len(data)])))
        data[at : draw.choice([at, at + 1, at + 1, len(data)])] = draw.randbytes(draw.choice([0, 1, 1, 4]))
    return bytes(data)


def check(seed):
    check_content(*mutated(seed))


def check_content(images, content):
    key = "trainImages" if images else "trainLabels"
    with TemporaryDirectory() as folder, mock.patch.object(digits, "download", side_effect=AssertionError("download")):
        for part, (name, _) in digits.FILES.items():
            whole = idx([3, 4, 5], bytes(60)) if "Images" in part else idx([3], bytes(3))
            Path(folder, name).write_bytes(content if part == key else whole)
        try:
            found = digits.mnist(folder)[key]
        except CompileError as error:
            assert folder in error.message
            return
    plain = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    assert idx(found.shape[:3], found.astype("uint8").tobytes()) == plain
