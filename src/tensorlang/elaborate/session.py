"""A program and the modules that it imports: runs their top levels, and compiles calls of their functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path, PurePath

from tensorlang.diagnostics import CompileError, Error, Origin, RunError, Source, out_of_memory
from tensorlang.elaborate import calls, library, models, numbers, python_calls
from tensorlang.elaborate.context import Context, Frame, Host, Scope
from tensorlang.elaborate.limits import Budget
from tensorlang.elaborate.places import Place
from tensorlang.elaborate.running import run_now, settle
from tensorlang.elaborate.state import State
from tensorlang.elaborate.values import (
    Closure,
    Forward,
    Function,
    Invalid,
    Namespace,
    Sizes,
    Unknowable,
    Value,
    leaves,
    map_leaves,
)
from tensorlang.ir import Array, Node, Program, at, current_origin, mark, refuse
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t
from tensorlang.syntax.statements import deep_stack

# These add their rules and built-in names to tables when they are imported.
for _name in (
    "statements",
    "intrinsics",
    "reflection",
    "contractions",
    "transformations",
    "debugging",
    "drawing",
    "sharding",
    "algebra",
):
    import_module(f"tensorlang.elaborate.{_name}")


class Session:
    def __init__(self, host: Host, context: type[Context] = Context) -> None:
        self.cx = context(host, Namespace("std", library=True))
        library.install(self.cx)
        self._modules: dict[Source | str, Namespace] = {}
        self._running: list[Source] = []

    @contextmanager
    def evaluating(self, origin: Origin | None) -> Iterator[None]:
        """Evaluate one statement or call from a clean state. An error that has no place gets `origin`."""
        cx = self.cx
        try:
            clean = cx.using(state=State(), budget=Budget(), finished={}, training=False, differentiated=None)
            with deep_stack(), clean:
                try:
                    yield
                finally:
                    cx.variables.fix_names()
        except RecursionError:
            raise CompileError(calls.RECURSION[0], origin, calls.RECURSION[1], "recursion") from None
        except MemoryError as error:
            raise out_of_memory(error, origin, RunError if cx.host.runs else CompileError) from None
        except Error as error:
            error.origin = error.origin or origin
            raise

    def run(self, source: Source, place: Place | None = None) -> Namespace:
        """Run a file's statements in order. Gives its top-level names."""
        cx, body = self.cx, self._parse(source).body
        module = Namespace(PurePath(source.path).stem)
        frame = Frame(module, Scope(None, module.names), place or cx.variables.root, caller=current_origin())
        declared: dict[t.Tree, Value] = {}
        for tree in reversed(body):
            if isinstance(tree, t.Func) and tree.name:
                module.names[tree.name] = Forward(self._resolver(frame, tree, declared))
        self._running.append(source)
        try:
            with deep_stack(), cx.using(frame=frame):
                for tree in body:
                    self._statement(tree)
                    if isinstance(tree, t.Func) and tree.name:
                        declared[tree] = module.names[tree.name]
        finally:
            self._running.pop()
        self._modules[source] = module
        return module

    def _parse(self, source: Source) -> t.File:
        return parse(source)

    def load_model(self, path: str | PathLike[str], place: Place | None = None) -> Namespace:
        """Another system's model as a module of functions."""
        with self.evaluating(current_origin()):
            return models.load_model(self.cx, Path(path), place or self.cx.variables.root)

    def _resolver(self, frame: Frame, tree: t.Func, declared: dict[t.Tree, Value]) -> Callable[[], Value]:
        top = Frame(frame.module, frame.scope, frame.place)

        def resolve() -> Value:
            if tree in declared:
                return declared[tree]
            with self.cx.using(frame=top):
                return calls.close(self.cx, tree)

        return resolve

    def _statement(self, tree: t.Tree) -> None:
        cx, scope, since = self.cx, self.cx.frame.scope, mark()
        scope.bound.clear()
        with self.evaluating(Origin(tree.span, "", cx.frame.caller)):
            try:
                if isinstance(tree, t.Import):
                    with cx.at(tree):
                        cx.bind(tree.name, self._import(tree))
                    return
                cx.statements([tree])
                if isinstance(tree, t.Binding) and tree.keyword in ("var", "state"):
                    scope.names["^"] = scope.names[tree.name]  # so that the first value is not kept as well
                names = [*dict(scope.bound), "^"]
                values = settle(cx, tuple(scope.names[name] for name in names), since)
                scope.names.update(zip(names, values))
            except Unknowable as error:
                if cx.host.runs:
                    raise CompileError("this needs a size that is known at compile time") from None
                scope.names.update(dict.fromkeys([*dict(scope.bound), *bound_names(tree), "^"], Invalid(error)))

    def _import(self, tree: t.Import) -> Value:
        host = self.cx.host
        if tree.options is not None or "://" in tree.path:
            from tensorlang.host.assets import fetch

            return host.perform(fetch, tree.path, tree.options or "")
        if tree.path.startswith("tensorflow:"):
            tf, inner = self.cx.library.get("tf"), tree.path.removeprefix("tensorflow:")
            module = tf.get(inner) if inner else tf
            return module if isinstance(module, Namespace) else refuse(f"`tf.{inner}` is not a module")
        try:
            found = host.find(tree.path, tree.span.source)
        except CompileError as error:
            error.kind, error.hint = "import", error.hint or "put it beside this file, or name its folder with `--root`"
            raise
        if found in self._running:
            cycle = [*self._running[self._running.index(found) :], found]
            refuse(
                f"these imports form a cycle: {' -> '.join(source.path for source in cycle)}",
                "move what they share into a third file",
                "import",
            )
        if found in self._modules:
            return self._modules[found]
        if isinstance(found, Source):
            return self.run(found, self.cx.variables.root.child(found, tree.name))
        if models.is_model(found):
            self._modules[found] = self.load_model(found, self.cx.variables.root.child(found, tree.name))
            return self._modules[found]
        from tensorlang.host.python import load_module

        self._modules[found] = python_calls.namespace(tree.name, host.perform(load_module, found))
        return self._modules[found]

    def give(self, function: Function, attributes: dict[str, Value]) -> Value:
        """Give attributes from outside the program. A macro whose attributes are then complete is applied."""
        since = mark()
        with self.evaluating(function.origin), at(None):
            return settle(self.cx, (calls.give(self.cx, function, attributes, None, object()),), since)[0]

    def arrays(self, value: Value) -> tuple[Value, list[Array]]:
        """A top-level value with nodes for its tensors, and the arrays of those nodes in order."""
        with self.evaluating(None):
            value = _with_nodes(self.cx.snapshot(value))
            nodes = run_now(self.cx, self.cx.state, [leaf for leaf in leaves(value) if isinstance(leaf, Node)])
        return value, [node.attrs["value"].copy() for node in nodes]

    def specialise(self, function: Function, args: list[Value], keywords: dict[str, Value]) -> tuple[Program, Value]:
        """Compile a call, whose run-time inputs are parameters. Gives its result too, with a node for each output."""
        cx = self.cx
        inputs = [leaf for leaf in leaves((*args, *keywords.values())) if isinstance(leaf, Node)]
        written_by_user = isinstance(function, Closure) and not function.module.library
        frame = Frame(cx.frame.module, Scope(), cx.variables.root, in_function=True)
        with self.evaluating(function.origin), cx.using(frame=frame), at(None if written_by_user else function.origin):
            result = _with_nodes(cx.snapshot(calls.call(cx, function, args, keywords)))
            return cx.state.program(inputs, [leaf for leaf in leaves(result) if isinstance(leaf, Node)]), result


def _with_nodes(value: Value) -> Value:
    return map_leaves(value, lambda x: numbers.tensor(x) if numbers.is_tensor(x) or isinstance(x, Sizes) else x)


def bound_names(tree: t.Tree) -> list[str]:
    """The names that a statement binds in its block."""
    if isinstance(tree, t.Broken):
        return tree.names
    if isinstance(tree, t.Import | t.Func):
        return [tree.name] if tree.name else []
    if isinstance(tree, t.After):
        return [name for statement in tree.body for name in bound_names(statement)]
    if isinstance(tree, t.Binding | t.Emit):
        return [*filter(None, [tree.name]), *bound_names(tree.value)]
    return [link.name for link in t.unchain(tree)[1] if isinstance(link, t.Naming)]
