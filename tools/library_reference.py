"""Write docs/library.md from the library's `///` comments and the docstrings of the built-ins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from tensorlang.editors.signatures import CORE, Signature, declared, signature
from tensorlang.elaborate import effects, library, session  # noqa: F401 (a session imports all that defines built-ins)
from tensorlang.elaborate.builtins import BUILTINS
from tensorlang.elaborate.values import Builtin
from tensorlang.syntax import parse

PAGE = Path(__file__).parents[1] / "docs" / "library.md"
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


def _entry(function: Signature) -> str:
    """One item of a list, whose first paragraph is on one line."""
    assert function.about, f"{function.name} needs a comment or a docstring"
    first, _, rest = function.about.partition("\n\n")
    lines = [f"- `{function}`: {' '.join(first.split())}"]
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
        yield _entry(declared(parse(*span).body[0]))


def page() -> str:
    """The whole of the reference."""
    sections: dict[str, list[str]] = defaultdict(list)
    modules = sorted(path.name for path in library.FOLDER.glob("[!_]*") if path.is_dir())
    for folder in dict.fromkeys([*CORE, *modules]):
        sections[folder] += _declared(folder)
    for module, names in sorted(BUILTINS.items()):
        public = [value for name, value in sorted(names.items()) if isinstance(value, Builtin) and name[0] != "_"]
        if public:
            sections[module or "transformations and effects"] += ["", *(_entry(signature(value)) for value in public)]
    for module, names in (("data", effects.readers()), ("summary", effects.summaries())):
        sections[module] += [_entry(signature(value)) for value in names.values()]
    sections["tf"] = sections.pop("tf")  # the longest, and the least often wanted, goes last
    titled = {name if name in CORE or " " in name else f"`{name}`": lines for name, lines in sections.items()}
    parts = [f"## {title.capitalize()}\n\n" + "\n".join(lines).strip() + "\n" for title, lines in titled.items()]
    return "\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
