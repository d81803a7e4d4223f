"""The answer to each request, from a document's analysis."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from lsprotocol import types

from tensorlang.diagnostics import CompileError, Error, Span
from tensorlang.editors.completion import Kind, completions, word_before
from tensorlang.editors.documentation import explanation, headline
from tensorlang.editors.server.documents import Document
from tensorlang.elaborate.values import Function, Namespace, Probe, Value, single
from tensorlang.formatting import formatted
from tensorlang.ir import Node, Variable
from tensorlang.syntax import parse_leniently
from tensorlang.syntax import tree as t
from tensorlang.syntax.scopes import name_span
from tensorlang.syntax.walking import subtrees

_MOST_IN_HOVER, _MOST_IN_HINT = 8, 2
_KINDS: dict[Kind, types.CompletionItemKind] = {
    "keyword": types.CompletionItemKind.Keyword,
    "value": types.CompletionItemKind.Variable,
    "function": types.CompletionItemKind.Function,
    "type": types.CompletionItemKind.Class,
    "module": types.CompletionItemKind.Module,
    "method": types.CompletionItemKind.Method,
    "property": types.CompletionItemKind.Property,
    "output": types.CompletionItemKind.Field,
    "input": types.CompletionItemKind.Field,
    "attribute": types.CompletionItemKind.Field,
}


def diagnostics(document: Document) -> list[types.Diagnostic]:
    # The library, which "go to definition" opens, uses names that no other file may.
    if document.in_library:
        return [_diagnostic(document, error) for error in parse_leniently(document.source)[1]]
    return [_diagnostic(document, error) for error in (*document.analysis.errors, *document.analysis.warnings)]


def _diagnostic(document: Document, error: Error) -> types.Diagnostic:
    """It stands at the innermost place in this file. The rest of its stack is related to it."""
    spans = list(dict.fromkeys(error.spans))
    here = next((span for span in spans if span.source is document.source), Span(document.source, 0, 0))
    related = [
        types.DiagnosticRelatedInformation(document.location(span), "called from here" if depth else "arises here")
        for depth, span in enumerate(spans)
        if span != here
    ]
    return types.Diagnostic(
        document.location(here).range,
        error.message + (f"\nhelp: {error.hint}" if error.hint else ""),
        severity=types.DiagnosticSeverity[error.severity.capitalize()],
        code=error.kind,
        source="tensorlang",
        related_information=related or None,
    )


def _span_at(spans: Iterable[Span], offset: int) -> Span | None:
    """The name under the cursor, or else the one that ends there."""
    touching = [span for span in spans if span.start <= offset <= span.end]
    return min(touching, key=lambda span: (span.end == offset, span.end - span.start), default=None)


def _values(document: Document, span: Span) -> list[Value]:
    return [value for value in document.analysis.values.get(span, ()) if not isinstance(value, Probe)]


def _some(texts: Iterable[str], most: int) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    return distinct[:most] + ["..."] * (len(distinct) > most)


def _prose(comment: str) -> str:
    """A comment as Markdown in which a shape such as <n> is not an HTML tag."""
    return re.sub(r"(`+).*?\1|\\.|(<)", lambda match: "&lt;" if match[2] else match[0], comment, flags=re.DOTALL)


def _markdown(code: str, prose: str) -> types.MarkupContent:
    fence = "```" + max(re.findall("`*", code), key=len)  # longer than any in the code
    return types.MarkupContent(
        types.MarkupKind.Markdown, f"{fence}tensorlang\n{code}\n{fence}\n\n{_prose(prose)}".rstrip()
    )


def hover(document: Document, position: types.Position) -> types.Hover | None:
    span = _span_at(document.analysis.values, document.lines.offset(position))
    if not span or not (values := _values(document, span)):
        return None
    name = span.source.text[span.start : span.end]
    lines = (headline(v) if isinstance(single(v), Function | Namespace) else f"{name}: {headline(v)}" for v in values)
    contents = _markdown("\n".join(_some(lines, _MOST_IN_HOVER)), explanation(values[0]))
    return types.Hover(contents, document.location(span).range)


def definition(document: Document, position: types.Position) -> types.Location | None:
    definitions = document.analysis.definitions
    span = _span_at(definitions, document.lines.offset(position))
    return document.location(definitions[span]) if span else None


def _declared(tree: t.Tree) -> Iterator[tuple[str, Span]]:
    if isinstance(tree, t.For):
        yield from ((name, name_span(tree, name)) for name in tree.names)
    elif isinstance(tree, t.Binding | t.Emit | t.Naming | t.Parameter | t.Func) and tree.name:
        yield tree.name, name_span(tree, tree.name)


def inlay_hints(document: Document, within: types.Range) -> list[types.InlayHint]:
    """Each tensor's type, where an annotation would stand."""
    first, last, hints = document.lines.offset(within.start), document.lines.offset(within.end), {}
    for tree in subtrees(document.tree):
        annotation = getattr(tree, "annotation", None)
        for _, span in () if annotation and annotation.sizes is not None else _declared(tree):
            tensors = [value for value in map(single, _values(document, span)) if isinstance(value, Node | Variable)]
            if tensors and first <= span.end <= last:
                hints[span.end] = " | ".join(_some((str(tensor.type) for tensor in tensors), _MOST_IN_HINT))
    return [
        types.InlayHint(document.lines.position(at), label, types.InlayHintKind.Type, padding_left=True)
        for at, label in sorted(hints.items())
    ]


def _names_at(document: Document, offset: int) -> dict[str, Value]:
    """The top-level names, and over them those declared above the cursor in the blocks around it."""

    def is_open(tree: t.Tree) -> bool:
        return not isinstance(tree, t.Func | t.For | t.If) or tree.span.start <= offset < tree.span.end

    above: list[tuple[str, Span]] = []
    for tree in subtrees(document.tree, is_open):
        if is_open(tree) if isinstance(tree, t.For) else tree.span.end <= offset:
            above += _declared(tree)
    above.sort(key=lambda declaration: declaration[1].start)
    return document.analysis.names | {name: next(iter(_values(document, span)), None) for name, span in above}


def completion(document: Document, position: types.Position) -> list[types.CompletionItem]:
    offset, document = document.lines.offset(position), document.with_blocks_closed()
    before = document.source.text[:offset]
    replaced = document.lines.range(offset - len(word_before(before)), offset)
    found, items = completions(before, _names_at(document, offset), document.analysis.library), []
    for rank, (name, kind, doc) in enumerate(found):
        detail, _, prose = doc.partition("\n\n")
        item = types.CompletionItem(name.rstrip(), kind=_KINDS[kind], detail=detail or None, sort_text=f"{rank:05}")
        item.documentation = types.MarkupContent(types.MarkupKind.Markdown, _prose(prose)) if prose else None
        item.text_edit = types.TextEdit(replaced, name)
        items.append(item)
    return items


def formatting(document: Document) -> list[types.TextEdit]:
    text = document.source.text
    with suppress(CompileError):  # the diagnostics already show it
        if (new := formatted(document.source)) != text:
            return [types.TextEdit(document.lines.range(0, len(text)), new)]
    return []
