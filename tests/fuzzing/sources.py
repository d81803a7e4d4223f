"""Damaged programs, which the parser, the checker and the formatter must answer with a diagnostic at worst."""

import random
import re
import sys
from functools import cache
from pathlib import Path
from unittest import mock

from tensorlang.api.checking import analyse
from tensorlang.diagnostics import CompileError, Source
from tensorlang.formatting import formatted
from tensorlang.syntax import parse, parse_leniently

ROOT = Path(__file__).parents[2]
_TOKEN = re.compile(r'\s+|"[^"\n]*"|\d[\w.]*|\w+|->|[-+*/<>=!:]=|\.\.\.?|//|\*\*|.', re.DOTALL)
_LONGEST = 1500

_CHARACTERS = [
    *"\0\x01\x0b\x0c\x1b\x1c\x7f\x85\xa0\xad\r\t\n\\\"'`#$?",
    *"\u0301\u200b\u200d\u2028\u2029\u202e\ufeff\ufffd\uffff\U0010ffff\U0001f600",
    *"\xb2\xbd\u0663\u2167\uff11\uff41\ufb01\u0130\xdf\u4e2d\u2212\u201c\U0001d7d8",
]
_NUMBERS = [
    *["0", "-1", "1", "0.5", "-0.0", "1e308", "1e999", "1e-999", "1e999999999", "0x", "0xff", "0b2", "1_", "1e", "007"],
    *map(str, (255, 65536, 2**31 - 1, 2**31, 2**32, 2**63 - 1, 2**63, -(2**63), 2**64, 10**40)),
    *["9" * 400, "9" * 5000, "0." + "1" * 5000, "0x" + "f" * 5000, "(2 ** 64)", "(9 ** 9 ** 9)", "(0.0 / 0.0)"],
]
_VALUES = ["true", '""', '"a"', "{}", "{1, 2}", "{a: 1}", "[]", "[[]]", "[1, 2]", "<>", "<0>", "float16", "bool", "nn"]
_FRAGMENTS = ["/*", "*/", "///", '"\\', '"\\u{110000}"', '"\\u{d800}"', '"\\ud800"', '"${', '"\\(', '"{', "...", ";"]
_NESTS = [
    *[("(", ")"), ("[", "]"), ("{", "}"), ("<", ">"), ("{a: ", "}"), ("abs(", ")"), ("x[", "]"), ("/*", "*/")],
    *[("-", ""), ("!", ""), ("1 + ", ""), ("1 ** ", ""), ("", ".a"), ("", "[0]"), ("", "()"), ("", " -> abs")],
    *[("if true { ", " }"), ("if false { 1 } else ", ""), ("func() { emit ", " }"), ('"${', '}"'), ("true && ", "")],
]


@cache
def corpus():
    """Real programs, cut short enough to be quick. None names a URL, or loads TensorFlow."""
    files = sorted(f for top in ("examples", "benchmarks", "tests/programs") for f in (ROOT / top).rglob("*.tl"))
    texts = [part for file in files for part in re.split(r"(?m)^// --- .*\n", file.read_text("utf-8"))]
    for page in sorted((ROOT / "docs").glob("*.md")):
        texts += re.findall(r"(?ms)^```(?:tl|tensorlang)\b.*?\n(.*?)^```", page.read_text("utf-8"))
    for file in sorted((ROOT / "src/tensorlang/std").glob("[fmn]*/*.tl")):
        texts += re.split(r"\n\n(?=\S)", file.read_text("utf-8"))[::8]
    whole = (text if len(text) < _LONGEST else text[: text.rfind("\n\n", 0, _LONGEST) + 1] for text in texts)
    return [text for text in whole if text.strip() and not re.search(r"://|\btf\b", text)]


def mutated(seed):
    draw = random.Random(seed)
    text = draw.choice(corpus())
    for _ in range(draw.choice([1, 1, 1, 2, 3, 8])):
        text = draw.choice([_bytes, _tokens, _tokens, _alike, _alike, _alike, _lines, _nested])(text or "x", draw)
    return text


def _bytes(text, draw):
    data = bytearray(text.encode())
    at = draw.randrange(len(data))
    odd = draw.choice(_CHARACTERS).encode()
    data[at : draw.choice([at, at, at + 1, at + 9, len(data)])] = draw.choice([b"", draw.randbytes(1), odd, odd])
    return data.decode(errors="replace")


def _tokens(text, draw):
    tokens = _TOKEN.findall(text)
    at, others = draw.randrange(len(tokens)), _TOKEN.findall(draw.choice(corpus()))
    new = draw.choice([[""], tokens, others, others, _FRAGMENTS, _CHARACTERS])
    tokens[at : at + draw.choice([0, 1, 1, 2])] = [draw.choice(new)]
    return "".join(tokens)


def _word(tokens, draw):
    return draw.choice([at for at, token in enumerate(tokens) if re.match(r'[\w"]', token)] or [0])


def _alike(text, draw):
    """Another operand in an operand's place, which mostly still parses and so reaches the checker."""
    tokens = _TOKEN.findall(text)
    at = _word(tokens, draw)
    if (numbers := [at for at, token in enumerate(tokens) if token[0].isdigit()]) and draw.random() < 0.5:
        tokens[draw.choice(numbers)] = draw.choice(draw.choice([_NUMBERS, _VALUES]))
    else:
        tokens[at] = draw.choice(draw.choice([_NUMBERS, _VALUES, *[[tokens[_word(tokens, draw)]]] * 3]))
    return "".join(tokens)


def _lines(text, draw):
    lines = text.splitlines(keepends=True)
    at, source = draw.randrange(len(lines)), draw.choice([lines, draw.choice(corpus()).splitlines(keepends=True)])
    lines[at : at + draw.randint(0, 1)] = draw.choices(source, k=draw.randint(0, 2))
    return "".join(lines)


def _nested(text, draw):
    tokens = _TOKEN.findall(text)
    at, (opening, closing) = _word(tokens, draw), draw.choice(_NESTS)
    depth = int(2 ** (12 * draw.random() ** 3))
    tokens[at] = opening * depth + tokens[at] + closing * draw.choice([depth, depth, depth, depth - 1, 0])
    return "".join(tokens)


def check(seed):
    check_text(mutated(seed))


def check_text(text):
    source, limit = Source(str(Path(__file__).with_name("absent") / "a.tl"), text), sys.getrecursionlimit()
    errors = parse_leniently(source)[1]
    try:
        parse(source)
    except CompileError as error:
        assert errors, "only the strict parser finds an error"
        errors.append(error)
    else:
        assert not errors, "only the lenient parser finds an error"
    try:
        once = formatted(source)
    except CompileError as error:
        errors.append(error)
    else:
        assert formatted(Source("a.tl", once)) == once, "formatting again changes the text"
    with mock.patch("socket.socket", side_effect=AssertionError("checking opened a socket")):
        analysis = analyse(source)
    for error in (*errors, *analysis.errors, *analysis.warnings):
        assert "fault in Tensorlang itself" not in str(error), str(error)
        assert error.span is not None, f"no place is given for: {error}"
        str(error).encode()
    assert sys.getrecursionlimit() == limit
