"""Text to tokens. Each token records the spacing before it, on which the grammar depends."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple, NoReturn

from tensorlang.diagnostics import CompileError, Origin, Source, Span, limits

RESERVED = frozenset({"func", "emit", "return", "yield", "let", "var", "if", "else", "for", "in", "after", "import"})
SPLIT_HINT = "split it into modules, and keep data in files that `data` reads"


class Token(NamedTuple):
    kind: str
    """"name", "number", "string" or "end"; for a reserved word or an operator, its own text."""
    text: str
    start: int
    end: int
    spaced: bool
    starts_line: bool


_TOKEN = re.compile(
    r"""(?P<space>[\s\ufeff]+)
      | (?P<comment>//[^\r\n]*|/\*[\s\S]*?\*/)
      | (?P<number>(?:[0-9][0-9_]*(?:\.(?:[0-9][0-9_]*|(?=[eE][-+]?[0-9])|(?![.\w])))?|\.[0-9][0-9_]*)
                   (?:[eE][-+]?[0-9]+)?)
      | (?P<string>"(?:[^"\\\n]|\\.)*+")
      | (?P<operator>\.\.\.?|->|(?<=\s)--(?=\s)|\*\*|&&|\|\||[=!<>]=|/(?!\*)|[-+*%@!<>=^.,:;?()\[\]{}←])
      | (?P<name>[^\s\ufeff←\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]+)""",
    re.VERBOSE,
)
_MISTAKE = re.compile(r"""(?P<comment>#[^\r\n]*)|(?P<bad>/\*[\s\S]*|"[^\r\n]*|'[^'\r\n]*'|[^\s(){}\[\]]+|.)""")
_DIGITS = re.compile(r"(?P<number>[0-9]+)")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_ESCAPES = dict(zip("\\\"'/0abfnrtv", "\\\"'/\0\a\b\f\n\r\t\v"))
_HINTS = {
    "#": "a comment starts with `//`",
    "&": "write `&&`, or `bitwiseAnd(a, b)` for integers",
    "|": "write `||`, or `bitwiseOr(a, b)` for integers",
    "~": "write `!`, or `bitwiseNot(x)` for integers",
    "\\": "a line goes on after an operator and inside brackets, with no backslash",
    **dict.fromkeys("'`\u2018\u2019\u201c\u201d", 'a string is written "like this"'),
    "\u2212": "write `-`",
    "\u2192": "write `->`",
}


def reject(span: Span, message: str, hint: str | None = None, kind: str = "syntax") -> NoReturn:
    raise CompileError(message, Origin(span, ""), hint, kind)


def tokenize(region: Span, errors: list[CompileError] | None = None) -> tuple[list[Token], list[Span]]:
    """The tokens of a region, with a last one of kind "end", and its comments.

    With `errors`, text that is no token is noted there, and becomes one of kind "bad".
    """
    source, at, end = region
    if end - at > limits.CHARACTERS:
        _reject_length(source, at + limits.CHARACTERS, f"{limits.CHARACTERS:,} characters")
    tokens: list[Token] = []
    comments = []
    spaced = starts_line = True
    while at < end:
        reads_bundle = not spaced and tokens[-1].kind == ":"
        match = (reads_bundle and _DIGITS.match(source.text, at, end)) or _TOKEN.match(source.text, at, end)
        try:
            if not match:
                _reject_character(source, at)
            kind, text = match.lastgroup or "", match.group()
            if kind == "name" and not text.isascii():
                text = _normal_name(source, at, text)
        except CompileError as error:
            if errors is None:
                raise
            errors.append(error)
            match = _MISTAKE.match(source.text, at, end)
            assert match
            kind, text = match.lastgroup or "", match.group()
        if kind in ("space", "comment"):
            spaced, starts_line = True, starts_line or "\n" in text or "\r" in text
            if kind == "comment":
                comments.append(Span(source, at, match.end()))
        else:
            kind = text if kind == "operator" or text in RESERVED else kind
            tokens.append(Token(kind, text, at, match.end(), spaced, starts_line))
            spaced = starts_line = False
        if len(tokens) + len(comments) > limits.TOKENS:
            _reject_length(source, at, f"{limits.TOKENS:,} tokens")
        at = match.end()
    last = tokens[-1].end if tokens else region.start
    return [*tokens, Token("end", "", last, last, True, True)], comments


def _reject_length(source: Source, at: int, limit: str) -> NoReturn:
    reject(Span(source, at, at + 1), f"this source has more than {limit}", SPLIT_HINT, "limit")


def _normal_name(source: Source, start: int, text: str) -> str:
    """One spelling for names that look alike, however an editor composed their accents."""
    for offset, character in enumerate(text):
        if not ("_" + character if offset else character).isidentifier():
            _reject_character(source, start + offset)
    return unicodedata.normalize("NFC", text)


def _reject_character(source: Source, at: int) -> NoReturn:
    span, character = Span(source, at, at + 1), source.text[at]
    if character == '"':
        reject(span, "this string is never closed", 'end it with `"` on the same line', "unclosed")
    if character == "/":
        reject(span, "this comment is never closed", "end it with `*/`", "unclosed")
    if quoted := re.compile(r"'([^'\"\n]*)'").match(source.text, at):
        reject(Span(source, at, quoted.end()), "a string is in double quotes", f'write `"{quoted[1]}"`', "habit")
    shown = f"`{character}`" if character.isprintable() else f"U+{ord(character):04X}"
    reject(span, f"unexpected character {shown}", _HINTS.get(character, "remove it"), "character")


def number_value(span: Span, text: str) -> int | float:
    try:
        return int(text) if text.replace("_", "").isdigit() else float(text)
    except ValueError:
        reject(span, f"`{text[:40]}` is not a number that can be read", "`_` stands only between two digits")


def string_value(span: Span, text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match.group(1)
        if code in _ESCAPES:
            return _ESCAPES[code]
        if len(code) == 1 or (point := int(code[1:], 16)) > 0x10FFFF or 0xD800 <= point < 0xE000:
            start = span.start + 1 + match.start()
            place = Span(span.source, start, start + len(match.group()))
            reject(place, f"unknown escape `\\{code}`", "write `\\\\` for a backslash")
        return chr(point)

    return _ESCAPE.sub(unescape, text[1:-1])
