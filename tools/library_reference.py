"""Write docs/library.md from the library's `///` comments and the docstrings of the built-ins."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from tensorlang.elaborate import library, session  # noqa: F401 (a session imports all that defines built-ins)
from tensorlang.elaborate.builtins import BUILTINS
from tensorlang.elaborate.values import REQUIRED, Builtin
from tensorlang.host.data import READERS
from tensorlang.host.summary import WRITERS
from tensorlang.syntax import parse

PAGE = Path(__file__).parents[1] / "docs" / "library.md"
CORE = ("properties", "methods", "functions")
INTRODUCTION = """\
# Library

<!-- Written by tools/library_reference.py. Edit the comments in the library, and run it again. -->

No name here needs an import. What costs nothing is a property, as in `x.shape`. Reshaping, reductions and short verbs
are methods, as in `x.sum()`. Element-wise and domain operations are functions, as in `exp(x)`.

- An optional input that is not given shows as `false`.
- Integers become `float32` where a result needs floats. `float16` and `bfloat16` accumulate in `float32`.
- Linear algebra works on the last two axes, and the other axes broadcast.
- Every shape is known at compile time, so `unique` and `nonzero` take a `count`, `repeated` takes constant counts, and
  there is no indexing by a mask.
- There are no complex numbers, and so no Fourier transforms and no eigenvalues of matrices that are not symmetric.
"""


def _entry(signature: str, text: str) -> str:
    """One item of a list, whose first paragraph is on one line."""
    first, _, rest = text.partition("\n\n")
    lines = [f"- `{' '.join(signature.split())}`: {' '.join(first.split())}"]
    return "\n".join(lines + [f"  {line}".rstrip() for line in ["", *rest.splitlines()] if rest])


def _declared(folder: str) -> Iterator[str]:
    """The entries of a folder of the library, under the first comment of each file."""
    source = None
    for name, span in library.declarations(folder).items():
        if name.startswith("_"):
            continue
        if span.source is not source:
            source = span.source
            heading = takewhile(lambda line: line.startswith("// "), source.text.splitlines())
            yield "\n" + " ".join(line[3:] for line in heading) + "\n"
        above = takewhile(lambda line: line.startswith("///"), reversed(source.text[: span.start].splitlines()))
        yield _entry(_signature(folder, parse(*span).body[0]), "\n".join(line[4:] for line in [*above][::-1]))


def _signature(folder: str, tree: Any) -> str:
    def texts(parameters: Any) -> list[str]:
        # A default that is computed by a private name is described by the comment.
        written = (p.span.source.text[p.span.start : p.span.end] for p in parameters or ())
        return [re.sub(r"= .*\b_\w.*", "= ...", text) for text in written]

    attributes, inputs = texts(getattr(tree, "attributes", None)), texts(getattr(tree, "inputs", None))
    owner = "" if folder == "functions" else inputs.pop(0).split()[0] + "." if folder in CORE else folder + "."
    called = folder != "properties" and getattr(tree, "inputs", None) is not None
    return owner + tree.name + f"[{', '.join(attributes)}]" * bool(attributes) + f"({', '.join(inputs)})" * called


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_literal, value)) + "}"
    return "..." if value is None else f'"{value}"' if isinstance(value, str) else str(value).lower()


def _inputs(function: Callable[..., Any], hidden: Any = ()) -> str:
    def show(p: inspect.Parameter) -> str:
        collects = {p.VAR_POSITIONAL: "...", p.VAR_KEYWORD: ": ..."}.get(p.kind, "")
        return p.name + collects + ("" if p.default is p.empty else f" = {_literal(p.default)}")

    shown = [p for p in inspect.signature(function).parameters.values() if p.name not in ("cx", *hidden)]
    return f"({', '.join(map(show, shown))})"


def _built_in(value: Builtin) -> str:
    around = inspect.getclosurevars(value.run).nonlocals
    function = around.get("function") or around.get("apply") or value.run
    if "run" in around:  # a transformation, whose macro makes the function that applies it
        function = inspect.getclosurevars(around["run"]).nonlocals["apply"]
    attributes = [key + f" = {_literal(x)}" * (x is not REQUIRED) for key, x in value.defaults.items()]
    inputs = (
        "" if value.macro else "(path, rename = ...)" if function is value.run else _inputs(function, value.defaults)
    )
    return _entry(value.name + f"[{', '.join(attributes)}]" * bool(attributes) + inputs, _about(function))


def _about(function: Callable[..., Any]) -> str:
    text = inspect.getdoc(function)
    assert text, f"{function} needs a docstring"
    return text


def page() -> str:
    """The whole of the reference."""
    sections: dict[str, list[str]] = defaultdict(list)
    for folder in dict.fromkeys([*CORE, *sorted(path.name for path in library.FOLDER.iterdir() if path.is_dir())]):
        sections[folder] += _declared(folder)
    for module, names in sorted(BUILTINS.items()):
        public = [value for name, value in sorted(names.items()) if isinstance(value, Builtin) and name[0] != "_"]
        sections[module or "transformations and effects"] += ["", *map(_built_in, public)]
    sections["data"] += [_entry(f"data.{name}{_inputs(f)}", _about(f)) for name, f in READERS.items()]
    for name, f in WRITERS.items():
        sections["summary"].append(_entry(f"summary.{name}(tag, value, step, {_inputs(f, ['tag'])[1:]}", _about(f)))
    sections["tf"] = sections.pop("tf")  # the longest, and the least often wanted, goes last
    titled = {name if name in CORE or " " in name else f"`{name}`": lines for name, lines in sections.items()}
    parts = [f"## {title.capitalize()}\n\n" + "\n".join(lines).strip() + "\n" for title, lines in titled.items()]
    return "\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
