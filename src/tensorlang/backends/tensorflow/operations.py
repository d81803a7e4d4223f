"""TensorFlow operations as plain records, typed by the op registry. Only those that a result needs are written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorlang.backends.tensorflow.library import op_registry, tf
from tensorlang.diagnostics import Origin
from tensorlang.ir import DType, Shape, current_origin, mark

Dims: TypeAlias = tuple[int | None, ...]
"""A shape as TensorFlow knows it: a named size is None."""

ARGUMENT = "_Arg"


class Tensor(NamedTuple):
    operation: Operation
    port: int
    dtype: int
    """A value of TensorFlow's `DataType`."""
    dims: Dims | None = None


@dataclass(eq=False)
class Operation:
    """One node of a graph or of a function."""

    kind: str
    inputs: Sequence[Tensor] = ()
    attrs: dict[str, Any] = field(default_factory=dict)
    """Python values. Each is encoded as the op's definition says."""
    after: list[Operation] = field(default_factory=list)
    """Its control inputs."""
    name: str = ""
    """The name that it should have. Without one it is named for its place in the source."""
    outputs: list[Tensor] = field(default_factory=list)
    ports: list[str] = field(default_factory=list)
    """What a function's body calls each output."""
    origin: Origin | None = field(default_factory=current_origin)
    serial: int = field(default_factory=mark)

    @property
    def stateful(self) -> bool:
        return self.kind != ARGUMENT and bool(definition(self.kind).is_stateful)


@dataclass(eq=False)
class Function:
    """The body or the condition of a `While`, or a branch of an `If`."""

    params: Sequence[Tensor]
    results: Sequence[Tensor]

    def __post_init__(self) -> None:
        self.results = [identity(result) for result in self.results]
        self.body = [o for o in needed(result.operation for result in self.results) if o.kind != ARGUMENT]
        self.stateful = any(o.stateful for o in self.body)


@cache
def definition(kind: str) -> Any:
    """The `OpDef`."""
    return op_registry.get(kind)


@cache
def data_type(dtype: DType) -> int:
    """A token is carried as a `bool`."""
    return int(tf.as_dtype(dtype.numpy).as_datatype_enum)


def dims_of(shape: Shape) -> Dims:
    return tuple(size if isinstance(size, int) else None for size in shape)


def operation(kind: str, *inputs: Tensor | Sequence[Tensor], **attrs: Any) -> Operation:
    """A new operation, with a list for each input that is one. The attributes that its inputs imply are inferred."""
    made, flat = Operation(kind, attrs=attrs), []
    for arg, given in zip(definition(kind).input_arg, inputs, strict=True):
        tensors = [given] if isinstance(given, Tensor) else list(given)
        flat += tensors
        if arg.number_attr:
            attrs[arg.number_attr] = len(tensors)
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = [tensor.dtype for tensor in tensors]
        elif arg.type_attr and tensors:
            attrs[arg.type_attr] = tensors[0].dtype
    made.inputs = flat
    defaults = {attr.name: attr.default_value for attr in definition(kind).attr}
    for arg in definition(kind).output_arg:
        if arg.type_list_attr:
            dtypes = attrs[arg.type_list_attr]
        else:
            dtype = arg.type or attrs.get(arg.type_attr) or defaults[arg.type_attr].type
            dtypes = [dtype] * (attrs.get(arg.number_attr, defaults[arg.number_attr].i) if arg.number_attr else 1)
        for index, dtype in enumerate(dtypes):
            made.outputs.append(Tensor(made, len(made.outputs), dtype))
            made.ports.append(f"{arg.name}:{index}")
    return made


def op(kind: str, *inputs: Tensor | Sequence[Tensor], **attrs: Any) -> Tensor:
    """The first output of a new operation."""
    return operation(kind, *inputs, **attrs).outputs[0]


def const(value: Any, dtype: Any = None) -> Tensor:
    array = np.asarray(value, dtype)
    return op("Const", value=array, dtype=tf.as_dtype(array.dtype).as_datatype_enum)._replace(dims=array.shape)


def ints(value: Any) -> Tensor:
    return const(value, np.int32)


def text(value: str | Sequence[str]) -> Tensor:
    def encoded(string: str) -> bytes:
        return string.encode(errors="backslashreplace")

    return const(encoded(value) if isinstance(value, str) else list(map(encoded, value)), object)


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == data_type(dtype) else op("Cast", x, DstT=data_type(dtype))


def identity(x: Tensor, after: Iterable[Operation] = (), name: str = "") -> Tensor:
    """`x`, but not before these operations have run."""
    made = operation("Identity", x)
    made.after, made.name = list(after), name
    return made.outputs[0]._replace(dims=x.dims)


def placeholder(dtype: int, dims: Dims, name: str = "") -> Tensor:
    made = operation("Placeholder", dtype=dtype, shape=dims)
    made.name = name
    return made.outputs[0]._replace(dims=dims)


def argument(like: Tensor) -> Tensor:
    """A parameter of a function."""
    return like._replace(operation=Operation(ARGUMENT), port=0)


def needed(roots: Iterable[Operation]) -> list[Operation]:
    """`roots` and all that must run before them, in the order in which they were made."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        current = pending.pop()
        new = {*(x.operation for x in current.inputs), *current.after} - seen
        seen |= new
        pending += new
    return sorted(seen, key=lambda o: o.serial)
