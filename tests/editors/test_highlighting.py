"""The Pygments lexer and the TextMate grammar, against the compiler's own lexer and names."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pygments.lexers import get_lexer_for_filename
from pygments.token import Error

from tensorlang.api.checking import analyse
from tensorlang.diagnostics import Source, Span
from tensorlang.editors.highlighting import CONSTANTS, TYPES, TensorlangLexer
from tensorlang.elaborate.values import Family
from tensorlang.ir import DType
from tensorlang.syntax.lexer import RESERVED, tokenize

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "editors" / "vscode"
GRAMMAR = json.loads((EXTENSION / "tensorlang.tmLanguage.json").read_text("utf-8"))
SAMPLE = 'state é = 0..n + 1.e3 * .5 - 1. + 1_0.sum() // "a"\nr:0.x /* if\n 1 */ "if \\" // 2" r:state <- in2 1e-3\n'
PYGMENTS = {"Comment": "comment", "String": "string", "Number": "number", "Constant": "constant", "Type": "type"}
TEXTMATE = {"comment": "comment", "string": "string", "constant.character": "string", "constant.numeric": "number",
            "constant.language": "constant", "support.type": "type", "keyword.control": "keyword"}  # fmt: skip


def by_pygments(text):
    """The class of each character."""
    classes = []
    for _, kind, piece in TensorlangLexer().get_tokens_unprocessed(text):
        assert kind is not Error
        other = "keyword" if kind[0] == "Keyword" else ""
        classes += [next((PYGMENTS[part] for part in kind if part in PYGMENTS), other)] * len(piece)
    return classes


def by_textmate(text):
    """As an editor does it: line by line, taking the rule that matches earliest, and of those the first."""
    classes, inside = [], None
    for line in text.splitlines(keepends=True):
        scopes, at = [""] * len(line), 0
        while at < len(line):
            rules = [{**inside, "match": inside["end"]}, *inside.get("patterns", [])] if inside else GRAMMAR["patterns"]
            found = [(re.compile(rule.get("match") or rule["begin"]).search(line, at), rule) for rule in rules]
            match, rule = min(found, key=lambda pair: pair[0].start() if pair[0] else len(line) + 1)
            end = match.end() if match else len(line)
            scopes[at:end] = [inside["name"] if inside else ""] * (end - at)
            for group, named in [("0", rule), *rule.get("captures", {}).items()] if match else ():
                scopes[slice(*match.span(int(group)))] = [named.get("name", "")] * len(match[int(group)])
            if match and "begin" in rule:
                inside = None if inside else rule
            at = end
        classes += [next((TEXTMATE[key] for key in TEXTMATE if scope.startswith(key)), "") for scope in scopes]
    return classes


highlighters = pytest.mark.parametrize("highlight", [by_pygments, by_textmate])


@highlighters
def test_it_agrees_with_the_compiler(highlight):
    files = [*sorted((ROOT / "examples").glob("*.tl")), ROOT / "src/tensorlang/std/functions/transcendental.tl"]
    for text in [SAMPLE, *(file.read_text("utf-8") for file in files)]:
        classes = highlight(text)
        tokens, comments = tokenize(Span(Source("", text), 0, len(text)))
        assert [at for at, name in enumerate(classes) if name == "comment"] == [
            at for _, start, end in comments for at in range(start, end)
        ]
        for before, token in zip([None, *tokens], tokens[:-1]):
            wanted = "keyword" if token.kind in RESERVED else token.kind if token.kind in ("number", "string") else ""
            reads_bundle = before and before.kind == ":" and not token.spaced
            if token.text not in (*TYPES, *CONSTANTS, "state", "<", "-") and not reads_bundle:
                assert set(classes[token.start : token.end]) == {wanted}, token


@highlighters
def test_every_keyword_type_and_constant(highlight):
    names = analyse(Source("", "")).library.names
    types = {name for name, value in names.items() if isinstance(value, DType | Family)}
    constants = {name for name, value in names.items() if isinstance(value, bool | float)}
    assert (set(TYPES), set(CONSTANTS)) == (types, constants)
    for words, wanted in ((RESERVED, "keyword"), (types, "type"), (constants, "constant")):
        for word in words:
            assert set(highlight(word)) == {wanted} and set(highlight(f"x{word} {word}_")) == {""}


@highlighters
def test_words_that_depend_on_their_place(highlight):
    assert highlight("state n = 0")[0] == highlight("<- x")[0] == "keyword"
    assert set(highlight("state = r:0 + x.float32 <-y")) == {""}
    assert highlight('"open\nx')[-1] == ""


def test_pygments_finds_the_lexer_and_it_imports_no_numpy():
    assert isinstance(get_lexer_for_filename("model.tl"), TensorlangLexer)
    code = "import sys, tensorlang.editors.highlighting; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_extension_names_its_own_files():
    manifest = json.loads((EXTENSION / "package.json").read_text("utf-8"))
    (language,), (grammar,) = manifest["contributes"]["languages"], manifest["contributes"]["grammars"]
    assert json.loads((EXTENSION / grammar["path"]).read_text("utf-8"))["scopeName"] == grammar["scopeName"]
    assert json.loads((EXTENSION / language["configuration"]).read_text("utf-8"))["comments"]["lineComment"] == "//"
    assert (EXTENSION / manifest["main"]).is_file()
