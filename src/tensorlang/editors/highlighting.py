"""A Pygments lexer. Unlike the compiler's, it accepts any text, so it also serves a line that is half typed."""

# The stubs of Pygments leave `bygroups` untyped.
# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from tensorlang.syntax.lexer import RESERVED

# Asking the library for these would import NumPy. A test keeps them equal to its own.
CONSTANTS = ("true", "false", "inf", "nan", "pi")
TYPES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "bfloat16", "float32",
    "float64", "half", "float", "double", "Tensor", "Number", "Floating", "Integral",
)  # fmt: skip
NAME = r"[^\W\d][\w\u0300-\u036f]*"


class TensorlangLexer(RegexLexer):
    name = "Tensorlang"
    aliases = ["tensorlang", "tl"]  # noqa: RUF012
    filenames = ["*.tl", "*.nao"]  # noqa: RUF012
    mimetypes = ["text/x-tensorlang"]  # noqa: RUF012

    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"[\s\ufeff]+", Whitespace),
            (r"///.*", Comment.Special),
            (r"//.*", Comment.Single),
            (r"/\*[\s\S]*?(?:\*/|\Z)", Comment.Multiline),
            (r'"', String.Double, "string"),
            (rf"(func)(\s+)({NAME})", bygroups(Keyword, Whitespace, Name.Function)),
            (words(sorted(RESERVED), suffix=r"\b"), Keyword),
            (rf"state(?=[ \t]+(?!in\b){NAME})|←|<-(?=\s)", Keyword),
            (rf"{NAME}(?=:\s)", Name.Attribute),
            (words(CONSTANTS, suffix=r"\b"), Keyword.Constant),
            (words(TYPES, suffix=r"\b"), Keyword.Type),
            (NAME, Name),
            (r"\.\.\.?", Operator),
            (rf"(:)({NAME}|[0-9]+)", bygroups(Punctuation, Name.Property)),
            (rf"(\.)({NAME})", bygroups(Punctuation, Name)),
            (r"[0-9][0-9_]*(?![0-9_]|\.?[eE][-+]?[0-9]|\.[0-9]|\.(?![.\w]))", Number.Integer),
            (r"(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?", Number.Float),
            (r"\^", Name.Builtin.Pseudo),
            (r"->|--|\*\*|&&|\|\||[=!<>]=|[-+*/%@!<>=?]", Operator),
            (r"[.,:;()\[\]{}]", Punctuation),
        ],
        "string": [
            (r'[^"\\\n]+', String.Double),
            (r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)?", String.Escape),
            (r'"|\n', String.Double, "#pop"),
        ],
    }
