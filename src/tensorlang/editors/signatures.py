"""What a function takes and does, from its declaration and `///` comment, or from the Python behind a built-in."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

from tensorlang.diagnostics import Span
from tensorlang.elaborate.values import REQUIRED, Builtin, Closure, Function, Value
from tensorlang.syntax import tree as t

CORE = ("properties", "methods", "functions")
"""The folders of the library whose names need no module in front."""


@dataclass(frozen=True)
class Signature:
    """`attributes` and `inputs` give each one's text by its name. What is not called has None for its inputs."""

    name: str
    attributes: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] | None = None
    about: str = ""

    def __str__(self) -> str:
        attributes = f"[{', '.join(self.attributes.values())}]" if self.attributes else ""
        return self.name + attributes + ("" if self.inputs is None else f"({', '.join(self.inputs.values())})")


def comment_above(span: Span) -> str:
    """The text of the `///` lines just above the line where a span starts."""
    text = span.source.text
    lines = reversed(text[: text.rfind("\n", 0, span.start) + 1].splitlines())
    above = takewhile(lambda line: line.startswith("///"), map(str.strip, lines))
    return "\n".join(line[3:].removeprefix(" ") for line in [*above][::-1])


def declared(tree: t.Func | t.Binding) -> Signature:
    """A declaration's signature. One in the library is written as it is used: `nn.relu(x)`, `x.sum()`, `x.rank`."""
    source = tree.span.source
    signature = Signature(tree.name or "func", about=comment_above(tree.span))
    if isinstance(tree, t.Func):
        inputs = None if tree.inputs is None else _written(tree.inputs)
        signature = replace(signature, attributes=_written(tree.attributes), inputs=inputs)
    folder = PurePosixPath(source.path).parent.name
    if not source.library or not tree.name or folder == "functions":
        return signature
    if folder not in CORE or not signature.inputs:
        return replace(signature, name=f"{folder}.{tree.name}")
    (receiver, _), *others = signature.inputs.items()
    return replace(signature, name=f"{receiver}.{tree.name}", inputs=dict(others) if folder == "methods" else None)


def _written(parameters: list[t.Parameter]) -> dict[str, str]:
    texts = {p.name: " ".join(p.span.source.text[p.span.start : p.span.end].split()) for p in parameters}
    # A default that is computed by a private name is described by the comment.
    return {name: re.sub(r"= .*\b_\w.*", "= ...", text) for name, text in texts.items()}


def signature(function: Function) -> Signature:
    """What is left to give a function. One that was made from another takes that one's inputs."""
    if isinstance(definition := defined_by(function), Closure):
        found = declared(definition.tree)
        found = found if definition.tree.name else replace(found, name=function.name)
    elif isinstance(function, Builtin):
        found = _built_in(function)
    else:
        found = Signature(function.name, inputs={"": "..."})
    like = function.inputs_like
    if like and like is not definition:
        found = replace(found, name=function.name, inputs=declared(like.tree).inputs)
    return replace(found, attributes={k: text for k, text in found.attributes.items() if k not in function.attributes})


def defined_by(function: Function) -> Closure | None:
    """The Tensorlang code that a function is, also behind a bound method or a definition in `tf`."""
    if not isinstance(function, Builtin):
        return function if isinstance(function, Closure) else None
    around = _enclosed(function.run)
    behind = [around.get("method"), *getattr(around.get("run"), "args", ())]
    return next((value for value in behind if isinstance(value, Closure)), None)


def _enclosed(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals) if inspect.isfunction(function) else {}


def _built_in(value: Builtin) -> Signature:
    around = _enclosed(value.run)
    attributes = {key: key + f" = {_literal(x)}" * (x is not REQUIRED) for key, x in value.defaults.items()}
    if value.macro:  # a transformation's macro makes the function that applies it
        function = _enclosed(around.get("run")).get("apply") or around.get("function") or value.run
        return Signature(value.name, attributes, None, inspect.getdoc(function) or "")
    if isinstance(value.run, partial):  # a reader, a writer or an imported function, which is its last argument
        function = value.run.args[-1] if value.run.args else None
    else:
        function = around.get("function") or around.get("apply") or value.run
    if "parameters" in around:  # an op of TensorFlow
        return Signature(value.name, {}, {name: name for name in around["parameters"]})
    if not inspect.isfunction(function):
        return Signature(value.name, attributes, {"": "..."})
    inputs = _python_inputs(function, value.defaults)
    if value.name == "data.restore":
        inputs = {"path": "path", "rename": "rename = ..."}
    elif value.name.startswith("summary."):  # its Python function makes the writer, which takes these two
        attributes, inputs = {}, {"tag": "tag", "value": "value", "step": "step"} | _python_inputs(function, ())
    elif function is not around.get("function") and not isinstance(value.run, partial):
        inputs = {"": "..."}
    return Signature(value.name, attributes, inputs, inspect.getdoc(function) or "")


def _python_inputs(function: Callable[..., Any], hidden: Collection[str]) -> dict[str, str]:
    def show(p: inspect.Parameter) -> str:
        collects = "..." if p.kind is p.VAR_POSITIONAL else ": ..." if p.kind is p.VAR_KEYWORD else ""
        return p.name + collects + ("" if p.default is p.empty else f" = {_literal(p.default)}")

    parameters = inspect.signature(function).parameters
    return {name: show(p) for name, p in parameters.items() if name != "cx" and name not in hidden}


def _literal(value: Value) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_literal, value)) + "}"
    return "..." if value is None else f'"{value}"' if isinstance(value, str) else str(value).lower()
