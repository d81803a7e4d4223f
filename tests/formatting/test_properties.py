"""The formatter on every program in the repository, with its layout scrambled.

`formatted` raises if the tree or the comments would change, so each call here also checks those.
"""

import random
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest

from tensorlang.diagnostics import CompileError, Source, Span
from tensorlang.formatting import formatted, layout
from tensorlang.syntax import parse
from tensorlang.syntax.lexer import tokenize

ROOT = Path(__file__).parents[2]
FILES = sorted(file for top in ("src", "examples", "benchmarks", "tests") for file in (ROOT / top).rglob("*.tl"))
every_file = pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))


def fmt(text):
    return formatted(Source("a.tl", text))


def parses(text):
    with suppress(CompileError):
        return bool(parse(Source("a.tl", text)))


def programs(file):
    """Some files hold several programs, of which some are wrong on purpose."""
    return [text for text in re.split(r"(?m)^// --- .*\n|^// fmt: off.*\n", file.read_text("utf-8")) if parses(text)]


def tokens(text):
    return tokenize(Span(Source("a.tl", text), 0, len(text)))[0][:-1]


def respaced(text, change):
    found = tokens(text)
    gaps = [text[a.end : b.start] for a, b in pairwise(found)]
    middle = "".join(text[a.start : a.end] + (gap if "/" in gap else change(a, gap)) for a, gap in zip(found, gaps))
    return text[: found[0].start] + middle + text[found[-1].start :] if found else text


@every_file
def test_spacing_makes_no_difference(file):
    draw = random.Random(file.name).choice

    def change(before, gap):
        if not gap and before.kind not in ("(", "[", "{"):
            return gap
        return "".join(draw(["", " "]) + "\n" for _ in range(gap.count("\n"))) + draw([" ", "   ", "\t"])

    for text in programs(file):
        once = fmt(text)
        assert fmt(respaced(text, change)) == fmt(once) == once
        assert re.findall(r"(?m)^(?:func \w+|///.*)", once) == re.findall(r"(?m)^(?:func \w+|///.*)", text)


@every_file
def test_breaks_and_comments_anywhere_at_any_width(file, monkeypatch):
    rng = random.Random(file.name)
    insertions = ["\n", "\n", "\n\n\n", " // a\n", "\n// b\n", " /* c */ ", " /* d\ne */ ", ";", ",", " "]
    parts = [part for text in programs(file) for part in re.split(r"\n\n(?=\S)", text) if parses(part) and tokens(part)]
    for text in rng.sample(parts, min(len(parts), 6)):
        for _ in range(12):
            at = rng.choice(tokens(text)).end
            changed = text[:at] + rng.choice(insertions) + text[at:]
            text = changed if parses(changed) else text
        monkeypatch.setattr(layout, "WIDTH", rng.choice([20, 50, 80, 120]))
        once = fmt(text)
        assert fmt(once) == once, text
        assert not re.search(r"[ \t]\n|\n\n\n", once)
