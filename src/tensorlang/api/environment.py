"""The evaluator's host: it finds and reads modules, and chooses the back end for each top-level statement."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from tensorlang.backends import Options, compile_program
from tensorlang.diagnostics import Error, Source, limits
from tensorlang.elaborate.callbacks import require_free
from tensorlang.elaborate.debugging import Breakpoint, Stop
from tensorlang.elaborate.models import is_model
from tensorlang.elaborate.values import nearest
from tensorlang.host.classes import Numberings
from tensorlang.host.files import read_text
from tensorlang.ir import Array, Node, Program, current_origin, known, refuse, subgraphs, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.control import LOOP, WHILE
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.windows import CONV
from tensorlang.syntax.lexer import SPLIT_HINT

_T = TypeVar("_T")
_SUFFIXES = (".tl", ".nao", ".py")
_MOST_INTERPRETED = 200_000_000
"""The work, in elements and multiply-adds, beyond which compiling a statement repays itself."""
_CALL_BACK_IN_PLACE = ("native", "reference")
"""The others call the host on threads of their own, where a debugger would wait for the statement's compiler."""


class Busy(Exception):
    """Another thread is updating variables. Start again with `Environment.updating` held.

    Waiting here could deadlock: this thread holds the compiler, which the other's Python callback may need.
    """


def read_source(path: str | PathLike[str]) -> Source:
    if is_model(path):
        refuse(f"{path} is a model, not a program", f'write a program with `import net "{Path(path).name}"`', "import")
    with suppress(OSError, ValueError):  # reading says what is wrong
        if Path(path).stat().st_size > 4 * limits.CHARACTERS:  # a character takes up to four bytes
            refuse(f"{path} has more than {limits.CHARACTERS:,} characters", SPLIT_HINT, "limit")
    try:
        return Source(str(path), read_text(Path(path), "UTF-8", hint="save it as UTF-8"))
    except Error as error:
        error.origin = current_origin()
        raise


def _work(node: Node) -> float:
    if node.op in (LOOP, WHILE):
        return math.inf
    count = math.prod(known(node.shape)) if node.args else 0
    if node.op is DOT:
        axes = zip(node.attrs["labels"], node.args)
        return math.prod({label: n for labels, x in axes for label, n in zip(labels, known(x.shape))}.values())
    if node.op is CONV:
        return count * math.prod(known(node.args[1].shape[:-1]))
    return count + sum(_work(inner) for graph in subgraphs(node) for inner in graph.nodes)


class Environment:
    def __init__(self, options: Options, roots: Sequence[str | PathLike[str]], runs: bool) -> None:
        self.options = options
        self.runs = runs
        self._turn = ContextVar("turn", default=threading.RLock())  # noqa: B039 (it is meant to be shared)
        self._numberings = Numberings()
        self._roots = [Path(root) for root in roots]
        self._sources: dict[Path, Source | str] = {}
        self.debugger: Callable[[Stop], None] | None = None
        """What a breakpoint opens. Without one, breakpoints are passed over."""
        self.lowered: Callable[[Program], Program] = lambda program: program
        """The last change to a top-level statement's program."""

    @property
    def updating(self) -> threading.RLock:
        """Held by whatever updates variables, so that no update is lost."""
        return self._turn.get()

    @contextmanager
    def lending(self) -> Iterator[None]:
        before = self._turn.set(threading.RLock())
        try:
            yield
        finally:
            self._turn.reset(before)

    def run(self, program: Program) -> tuple[Array, ...]:
        require_free(program.reads, program.writes)
        program = self.lowered(program)
        run = compile_program(program, self._options_for(walk(program.roots)))
        updates = bool(program.writes and program.reads)
        if updates and not self.updating.acquire(blocking=False):
            raise Busy
        try:
            outputs = run()
        finally:
            if updates:
                self.updating.release()
        assert outputs is not None
        return outputs

    def _options_for(self, nodes: list[Node]) -> Options:
        if sum(map(_work, nodes)) <= _MOST_INTERPRETED:
            return replace(self.options, backend="reference")
        calls = (node.attrs.get("function") for node in nested(nodes))
        if self.options.backend not in _CALL_BACK_IN_PLACE and any(isinstance(call, Breakpoint) for call in calls):
            return replace(self.options, backend="native", device=None)
        return self.options

    def pause(self, stop: Callable[[], Stop]) -> None:
        if self.debugger:
            with self.lending():
                self.debugger(stop())

    def forget_edited(self) -> None:
        """Have the next import of a module that has changed on disk read and run it again."""
        for file, source in list(self._sources.items()):
            with suppress(Error):
                if isinstance(source, Source) and read_source(file).text != source.text:
                    del self._sources[file]

    def source(self, file: str | PathLike[str]) -> Source:
        source = self._sources[Path(file).resolve()] = read_source(file)
        return source

    def find(self, path: str, beside: Source) -> Source | str:
        folders = [Path(beside.path).parent, *self._roots]
        names = [path] if path.endswith(_SUFFIXES) else [path + suffix for suffix in _SUFFIXES]
        try:
            for file in (folder / name for folder in folders for name in names):
                if file.is_file():
                    if file.resolve() not in self._sources:
                        self._sources[file.resolve()] = str(file) if file.suffix == ".py" else read_source(file)
                    return self._sources[file.resolve()]
            if models := [folder / path for folder in folders if (folder / path).exists() and is_model(folder / path)]:
                return str(models[0].parent.resolve() / models[0].name)  # external data lies beside a link
            others = [file for folder in folders for file in (folder / path).parent.glob("*")]
        except (OSError, ValueError) as error:
            refuse(f'cannot import "{path}": {getattr(error, "strerror", error)}')
        hint = nearest(Path(path).name, [file.stem for file in others if file.suffix in _SUFFIXES])
        refuse(f'there is no module "{path}" in {" or ".join(str(folder.resolve()) for folder in folders)}', hint)

    def perform(self, action: Callable[..., _T], /, *args: Any, **keywords: Any) -> _T:
        try:
            with self._numberings.in_use():
                return action(*args, **keywords)
        except Error as error:
            error.origin = error.origin or current_origin()
            raise
