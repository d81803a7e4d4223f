"""A function's diagram in Graphviz's language, and as the SVG that Graphviz draws from that."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator, Sequence
from html import escape
from itertools import count

from tensorlang.diagnostics import Error
from tensorlang.views.boxes import Box, Diagram, Group, brief
from tensorlang.views.tracing import Traced

_MOST_DETAILS = 6
_FONT = 'fontname="Helvetica"'
_DEFAULTS = (
    f'graph [{_FONT}, fontsize=11, fontcolor="#57606a", bgcolor="white", pad=0.2, ranksep=0.12, nodesep=0.3]',
    f'node [{_FONT}, fontsize=12, fontcolor="#1f2328", shape=box, style="rounded,filled", height=0.3, width=0.4,'
    ' margin="0.16,0.06"]',
    f'edge [{_FONT}, fontsize=9, fontcolor="#57606a", color="#8c959f", arrowsize=0.6]',
)
_COLOURS = {
    "input": ("#dafbe1", "#4ac26b"),
    "output": ("#dafbe1", "#4ac26b"),
    "variable": ("#fff8c5", "#d4a72c"),
    "call": ("#ddf4ff", "#54aeff"),
    "operator": ("#ffffff", "#8c959f"),
    "gradient": ("#fbefff", "#c297ff"),
}
"""The fill and the outline of each kind of box."""


def dot(traced: Traced) -> str:
    diagram = Diagram(traced)
    numbers = {box: number for number, box in enumerate(diagram.boxes)}
    lines = [*_DEFAULTS, *_group(diagram.boxes, 0, numbers, count())]
    labels: dict[tuple[Box, Box, bool], list[str]] = {}
    for source, target, type, returns in diagram.edges:
        labels.setdefault((source, target, returns), []).append(_text(brief(type)))
    for (source, target, returns), types in labels.items():
        label = f'<table border="0" cellpadding="2"><tr><td>{"<br/>".join(types[:_MOST_DETAILS])}</td></tr></table>'
        back = ", style=dashed, constraint=false" * returns
        lines.append(f"n{numbers[source]} -> n{numbers[target]} [label=<{label}>{back}]")
    return "digraph tensorlang {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def svg(traced: Traced) -> str:
    try:
        drawn = subprocess.run(["dot", "-Tsvg"], input=dot(traced).encode(), capture_output=True, check=True)
    except FileNotFoundError:
        hint = "install it, as with `apt install graphviz` or `brew install graphviz`; `--as dot` needs nothing"
        raise Error("a picture is laid out by Graphviz, whose `dot` program is not on the PATH", hint=hint) from None
    except subprocess.CalledProcessError as error:
        raise Error(f"Graphviz could not draw this: {error.stderr.decode(errors='replace').strip()}") from None
    return drawn.stdout.decode()


def _group(boxes: Sequence[Box], depth: int, numbers: dict[Box, int], clusters: Iterator[int]) -> Iterator[str]:
    inner: dict[Group, list[Box]] = {}
    for box in boxes:
        if len(box.path) > depth:
            inner.setdefault(box.path[depth], []).append(box)
        else:
            fill, outline = _COLOURS[box.kind]
            yield f'n{numbers[box]} [label=<{_label(box)}>, fillcolor="{fill}", color="{outline}"]'
    for group, members in inner.items():
        fill = "#ffffff" if depth % 2 else "#f6f8fa"
        yield f"subgraph cluster{next(clusters)} {{"
        yield f"  label=<{_text(group.title)}>; labeljust=l; margin=12"
        yield f'  style="rounded,filled"; color="#d0d7de"; fillcolor="{fill}"'
        yield from (f"  {line}" for line in _group(members, depth + 1, numbers, clusters))
        yield "}"


def _label(box: Box) -> str:
    details = box.details
    if len(details) > _MOST_DETAILS:
        details = [*details[: _MOST_DETAILS - 1], f"and {len(details) - _MOST_DETAILS + 1} more"]
    small = (f'<br/><font point-size="9" color="#57606a">{_text(detail)}</font>' for detail in details)
    return _text(box.title) + "".join(small)


def _text(text: str) -> str:
    """Text inside a label. Graphviz gives a backslash a meaning too, and XML has no control characters."""
    return escape(re.sub(r"[\x00-\x1f]", " ", text)).replace("\\", "\\\\") or " "
