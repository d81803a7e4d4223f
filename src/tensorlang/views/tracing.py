"""Compiling a function to be looked at, on inputs that come from its annotations."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace

from tensorlang.diagnostics import CompileError, Source
from tensorlang.elaborate import Session
from tensorlang.elaborate.calls import call
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.signatures import annotated_program, output_names
from tensorlang.elaborate.values import (
    Builtin,
    Closure,
    Function,
    Unknowable,
    Value,
    describe,
    nearest,
    single,
)
from tensorlang.ir import Node, Program, Variable, walk
from tensorlang.syntax import parse, parse_annotation
from tensorlang.syntax import tree as t
from tensorlang.transforms import prepare
from tensorlang.views.recording import Notes, Recorder


@dataclass
class Traced:
    """A prepared program, with the names of its outputs. Its inputs have their own."""

    name: str
    program: Program
    outputs: list[str]
    notes: Notes = field(default_factory=Notes)

    @property
    def variables(self) -> list[Variable]:
        """Those that it reads or updates, in the order of their first use."""
        used = set(walk(self.program.roots))
        return list({v: None for v, x in self.program.reads.items() if x in used} | dict.fromkeys(self.program.writes))


def trace(session: Session, value: Value, types: Mapping[str, str]) -> Traced:
    """`types` replace the annotations of some inputs, or add inputs, such as the vector that `jvp[f]` takes."""
    function = single(value)
    if not isinstance(function, Function):
        hint = "name a function, such as `loss` or `grad[loss]`"
        raise CompileError(f"only a function can be shown, not {describe(function)}", hint=hint)
    if function.is_macro:
        raise CompileError(f"`{function.name}` is a macro", hint=f"give it its attributes: `{function.name}[...]`")
    session = copy(session)
    session.cx = recorder = Recorder(session.cx)
    closure, guessed = _annotated(session, function, types)
    inputs: dict[str, Node] = {}

    def run(cx: Context, _: object, args: list[Value], keywords: dict[str, Value]) -> Value:
        inputs.update({x.attrs["name"]: x for x in (*args, *keywords.values())})
        try:
            return call(cx, function, args, keywords)
        except Unknowable:
            raise CompileError("this function needs its sizes as numbers", function.origin) from None

    # The user's own function is the outermost frame. Any other is called from where it was made.
    origin = None if isinstance(function, Closure) and not function.module.library else function.origin
    try:
        program, _, result = annotated_program(session, Builtin(name="", run=run, like=closure, origin=origin), "shown")
    except CompileError as error:
        if guessed and inputs:
            taken = ", ".join(f"`{name}` as {inputs[name].type}" for name in guessed)
            error.hint = f'with no shape to go by, this took {taken}; annotate it, or add --input "{guessed[0]}='
            error.hint += 'float32<3, 4>"'
        elif not error.hint or "named size" in error.message:
            error.hint = giving_sizes(inputs) or error.hint
        raise
    return Traced(function.name, prepare(program), list(output_names(result)), recorder.notes)


def _annotated(session: Session, function: Function, types: Mapping[str, str]) -> tuple[Closure, list[str]]:
    """A closure whose signature gives each input a type and a shape, and the inputs for which that is a guess."""
    like = function.inputs_like or _without_inputs(session)
    declared = {p.name: p for p in like.tree.inputs or () if not p.collects}
    takes_more = like is not function or len(declared) < len(like.tree.inputs or ())
    guessed = []
    for name, parameter in declared.items():
        annotation = parameter.annotation or t.Annotation(parameter.span, None, None)
        if annotation.sizes is None and not parameter.default and name not in types:
            declared[name] = replace(parameter, annotation=replace(annotation, sizes=[]))
            guessed.append(name)
    for name, text in types.items():
        if name not in declared and not takes_more:
            hint = nearest(name, declared) or f"it takes {', '.join(declared) or 'none'}"
            raise CompileError(f"`{function.name}` has no input `{name}`", hint=hint)
        annotation = _annotation(name, text)
        declared[name] = t.Parameter(annotation.span, name, annotation, None, False)
    return replace(like, tree=replace(like.tree, inputs=list(declared.values()))), guessed


def _without_inputs(session: Session) -> Closure:
    (tree,) = parse(Source("", "func() {}")).body
    assert isinstance(tree, t.Func)
    cx = session.cx
    return Closure(name="", tree=tree, free=None, captured={}, module=cx.frame.module, place=cx.variables.root)


def _annotation(name: str, text: str) -> t.Annotation:
    try:
        annotation = parse_annotation(Source(f"--input {name}", text))
    except CompileError as error:
        error.hint = f'an input is given by its type, as in --input "{name}=float32<3, 4>"'
        raise
    return replace(annotation, sizes=annotation.sizes or [])


def giving_sizes(inputs: Mapping[str, Node]) -> str | None:
    """How to give numbers for the named sizes among some inputs, if there are any."""
    options = [
        f'--input "{name}={x.dtype}<{", ".join(str(size) if isinstance(size, int) else "8" for size in x.shape)}>"'
        for name, x in inputs.items()
        if not all(isinstance(size, int) for size in x.shape)
    ]
    return f"give each named size a number, as in {' '.join(options)}" if options else None
