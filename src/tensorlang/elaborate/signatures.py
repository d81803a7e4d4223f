"""A function's inputs as parameters made from its annotations alone, with the named sizes left open."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import calls, numbers
from tensorlang.elaborate.annotations import FAMILIES, belongs, unbound_sizes
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.session import Session
from tensorlang.elaborate.values import Bundle, Closure, Family, Function, Opaque, Unknowable, Value, unwrapped
from tensorlang.ir import DType, Node, Program, Size, TensorType, param, refuse
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import float32, int32
from tensorlang.syntax import tree as t


def usual_member(family: Family) -> DType:
    """The type that a family's literals have on their own."""
    return float32 if belongs(float32, family) else int32


def has_shape(parameter: t.Parameter) -> bool:
    return parameter.annotation is not None and parameter.annotation.sizes is not None and not parameter.collects


def stand_in(
    cx: Context,
    parameter: t.Parameter,
    size_of: Callable[[str], Size] = named_size,
    member: Callable[[Family], DType] = usual_member,
) -> Node:
    """An unknown for an input that `has_shape`. Its new sizes are bound, and `?` is named like `x.shape[0]`."""
    annotation, sizes = parameter.annotation, list[Value]()
    assert annotation
    for axis, size in enumerate(annotation.sizes or ()):
        if (free := unbound_sizes(cx, size)) == ["?"]:
            sizes.append(size_of(f"{parameter.name}.shape[{axis}]"))
            continue
        for name in free:
            cx.bind(name, size_of(name))
        sizes.append(cx.operand(size))
    declared = cx.operand(annotation.type) if annotation.type else FAMILIES["Tensor"]
    if not isinstance(declared, DType | Family):
        refuse("expected a type such as `float32`", kind="annotation")
    dtype = member(declared) if isinstance(declared, Family) else declared
    return param(TensorType(dtype, numbers.shape(tuple(sizes))), parameter.name)


def annotated_program(
    session: Session, function: Function, done: str = "exported", size_of: Callable[[str], Size] = named_size
) -> tuple[Program, list[str], Value]:
    """The program of a function on its annotated inputs, the names of those inputs, and its result.

    `done` says in errors what is being done with the function.
    """
    if (like := function.inputs_like) is None:
        hint = "call it from a function with annotated inputs"
        raise CompileError(f"`{function.name}` does not say what its inputs are", function.origin, hint)
    with session.evaluating(function.origin):
        inputs = _parameters(session.cx, like, done, size_of)
    # A composed function or a trainer's step passes its inputs on by position.
    by_name = like is function or len(inputs) < len(like.tree.inputs or ())
    try:
        program, result = session.specialise(function, [] if by_name else [*inputs.values()], inputs if by_name else {})
    except Unknowable:
        message = f"`{function.name}` needs a number for one of its named sizes, so it cannot be {done} for all sizes"
        raise CompileError(message, function.origin, "write that size as a number in the annotation") from None
    return program, list(inputs), result


def output_names(value: Value, path: str = "") -> Iterator[str]:
    """A name for each tensor: `result` for a lone unnamed one, and a path with dots inside bundles and lists."""
    value = unwrapped(value)
    if isinstance(value, Node | Opaque):
        yield path or "result"
    elif isinstance(value, Bundle) or type(value) is tuple:
        for key, entry in value.entries.items() if isinstance(value, Bundle) else enumerate(value):
            yield from output_names(entry, f"{path or 'result'}.{key}" if path or isinstance(key, int) else key)


def _parameters(cx: Context, closure: Closure, done: str, size_of: Callable[[str], Size]) -> dict[str, Node]:
    """An input that has a default and no shape keeps the default."""
    inputs = {}
    with cx.using(frame=calls.frame_for(cx, closure)):
        if not all(attribute.default or attribute.name in closure.attributes for attribute in closure.tree.attributes):
            refuse(f"`{closure.name}` cannot be {done} until it has its attributes", "give them: `Name = f[...]`")
        calls.bind_attributes(cx, closure)
        for parameter in closure.tree.inputs or ():
            with cx.at(parameter):
                if has_shape(parameter):
                    inputs[parameter.name] = stand_in(cx, parameter, size_of)
                elif not parameter.default:
                    name = parameter.name
                    hint = f"write it like `{name} float32<n, 10>`, or `{name} float32<>` for a scalar"
                    refuse(f"to be {done}, the input `{name}` needs a type and a shape", hint, "annotation")
    return inputs
