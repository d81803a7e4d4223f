"""The normal form of a function, and proofs that two functions are equal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from typing import Any

from tensorlang.api.arguments import as_array
from tensorlang.api.functions import Function
from tensorlang.api.modules import Runtime
from tensorlang.api.tensor import Tensor, wrap
from tensorlang.backends import Options, compile_program
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.laws import Laws
from tensorlang.elaborate.values import Bundle, Value, single
from tensorlang.ir import Node, Program, TensorType, param, substitute
from tensorlang.ir.ops.effects import start
from tensorlang.ir.types import type_of
from tensorlang.syntax.statements import deep_stack
from tensorlang.transforms.algebra import normal, proved_equal
from tensorlang.transforms.algebra.reading import Reader
from tensorlang.transforms.algebra.terms import INPUT, Term, checked, subterms
from tensorlang.transforms.algebra.writing import Writer


class _Position(int):
    """Of a tensor among a program's outputs."""


@cache
def library_context() -> Context:
    """An empty program, in which the built-in laws are traced."""
    return Runtime(Options("reference")).session.cx


def _program(f: Function, examples: Sequence[Any]) -> tuple[Program, Value]:
    if not isinstance(f, Function):
        raise TypeError(f"expected a function of a loaded program, not {type(f).__name__}")
    return f.program(*examples)


def inputs(*examples: Any) -> tuple[Term, ...]:
    """The terms for the inputs of any function that is given tensors like these."""
    types = [x if isinstance(x, TensorType) else type_of(as_array(x, "an input")) for x in examples]
    return tuple(Reader([param(type) for type in types]).leaves.values())


@deep_stack()
def normalize(f: Function, *examples: Any) -> Any:
    """The term for the output of `f`, or a dict of them. The examples give only types and shapes.

    Terms are interned, so those of functions with one normal form are the same object.
    """
    program, result = _program(f, examples)
    reader = Reader(program.inputs)
    return _arranged(result, iter(normal(reader.read(program.outputs), Laws(library_context(), reader).library)))


def _arranged(value: Value, terms: Iterator[Any]) -> Any:
    value = single(value)
    if isinstance(value, Bundle):
        return {str(key): _arranged(entry, terms) for key, entry in value.entries.items()}
    if isinstance(value, tuple):
        return tuple(_arranged(entry, terms) for entry in value)
    return next(terms) if isinstance(value, Node) or hasattr(value, "node") else value


@deep_stack()
def equivalent(f: Function, g: Function, *examples: Any) -> bool:
    """Whether `f` and `g` are proved to have the same outputs and effects, wherever both are defined over the reals.

    Outputs are paired by name, or in order if the names differ. False means only that no proof was found.
    """
    (left, ours), (right, theirs) = _program(f, examples), _program(g, examples)
    if [x.type for x in left.inputs] != [x.type for x in right.inputs] or left.writes.keys() != right.writes.keys():
        return False
    if (order := _pairing(_numbered(ours), _numbered(theirs))) is None:
        return False
    roots = [*(right.outputs[i] for i in order), *(right.writes[variable] for variable in left.writes), right.effects]
    others, reader = substitute(roots, dict(zip(right.inputs, left.inputs))), Reader(left.inputs)
    return proved_equal(left.roots, others, reader, Laws(library_context(), reader).library)


def _numbered(result: Value) -> Any:
    """Outputs as dicts and tuples, with each tensor's position in its place."""
    return _arranged(result, map(_Position, count()))


def _pairing(ours: Any, theirs: Any) -> list[int] | None:
    """For each of our tensors, the position of theirs. None if the outputs differ in anything but tensors."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        names = ours if ours.keys() == theirs.keys() else theirs
        ours, theirs = tuple(ours.values()), tuple(theirs[name] for name in names)
    if type(ours) is not type(theirs):
        return None
    if isinstance(theirs, _Position):
        return [theirs]
    if not isinstance(ours, tuple):
        return [] if ours == theirs else None
    parts = [part for pair in zip(ours, theirs) if (part := _pairing(*pair)) is not None]
    return [i for part in parts for i in part] if len(ours) == len(theirs) == len(parts) else None


def evaluate(term: Term, *arguments: Any) -> Tensor:
    """The value of a term for these inputs and the present values of its variables, by the reference back end."""
    arrays = [as_array(x, f"input {i + 1}") for i, x in enumerate(arguments)]
    params = [param(type_of(array)) for array in arrays]
    nodes, reads = {inner: node for node, inner in Reader(params).leaves.items()}, {}
    for inner in subterms([checked(term)]):
        if inner.op is INPUT and inner not in nodes:
            position, identity = inner.data
            if identity is None:
                raise CompileError(f"this term needs {inner.type} as input {position + 1}")
            nodes[inner] = reads[identity.key] = param(inner.type, holds=identity.key)
    program = Program(tuple(params), tuple(Writer(nodes).write([term])), reads, {}, start())
    outputs = compile_program(program, Options("reference"))(*arrays)
    assert outputs is not None
    return wrap(outputs[0])
