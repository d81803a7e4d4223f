"""Entry points as one `MetaGraphDef`: a signature for each, over resource variables that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorlang.backends.entries import Entry
from tensorlang.backends.tensorflow.library import tf, v1, variable_pb2
from tensorlang.backends.tensorflow.lowering import Lowering, Target
from tensorlang.backends.tensorflow.operations import (
    Operation,
    Tensor,
    const,
    data_type,
    dims_of,
    identity,
    ints,
    op,
    operation,
    placeholder,
    text,
)
from tensorlang.backends.tensorflow.protos import GraphWriter
from tensorlang.ir import Node, Polynomial, TensorType, Variable, at, refuse, show_shape
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import require
from tensorlang.ir.ops.effects import start
from tensorlang.ir.ops.views import size_value
from tensorlang.ir.sizes import exact_quotient, named_size, substitute_sizes
from tensorlang.ir.types import int32
from tensorlang.transforms import prepare


def _named(made: Operation, name: str, after: Sequence[Operation] = ()) -> Operation:
    made.name, made.after = name, list(after)
    return made


def _bind_sizes(lower: Lowering, sizes: dict[str, Tensor], entry: Entry) -> Node:
    """Find the named sizes from the inputs' shapes. Gives the token after checking each other use of a name."""
    checks = start()
    axes = [(x, name, axis) for x, name in zip(entry.program.inputs, entry.inputs) for axis in range(x.rank)]
    # Plain names first, so that `<n + m>` may stand before the inputs that give `n` and `m`.
    for x, name, axis in sorted(axes, key=lambda a: not str(a[0].shape[a[2]]).isidentifier()):
        if not isinstance(size := x.shape[axis], Polynomial):
            continue
        actual = op("GatherV2", op("Shape", lower(x)), ints(axis), ints(0))
        free = sorted({n for names, _ in size.terms for n in names} - set(sizes))
        if free and size == named_size(free[0]):
            sizes[free[0]] = actual
            continue
        with at(x.origin):
            if free:
                offset = substitute_sizes(size, {free[0]: 0})
                slope = exact_quotient(size - offset, named_size(free[0]))
                if len(free) > 1 or not isinstance(slope, int):
                    refuse(f"cannot find {' and '.join(free)} from the size `{size}` of `{name}`")
                sizes[free[0]] = op("FloorDiv", op("Sub", actual, lower.size(offset)), ints(slope))
            found, wanted = lower.lift(actual, TensorType(int32)), size_value(size)
            message = [f"`{name}` must be {show_shape(x.shape)}: {size} is ", wanted, ", not ", found]
            checks = require(checks, e.equal(found, wanted), message)  # type: ignore[arg-type]
    return checks


def _signature(
    title: str, entry: Entry, handles: Mapping[Variable, Tensor], target: Target
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The inputs and the outputs by name. Every output waits for the effects and the updates."""
    program = prepare(entry.program)
    inputs = {
        name: placeholder(data_type(x.dtype), dims_of(x.shape), f"{title}/{name}")
        for name, x in zip(entry.inputs, program.inputs)
    }
    sizes: dict[str, Tensor] = {}
    lower = Lowering(target, dict(zip(program.inputs, inputs.values())), sizes.__getitem__)
    if (checks := _bind_sizes(lower, sizes, entry)) is not start():
        checked = [identity(lower(checks)).operation]
        lower.values.update({x: identity(lower(x), checked) for x in program.inputs})
    for variable, x in program.reads.items():
        with at(x.origin):
            value = (
                op("ReadVariableOp", handles[variable], dtype=data_type(x.dtype))
                if variable in handles
                else const(variable.storage)
            )
        lower.values[x] = value._replace(dims=dims_of(x.shape))
    *values, effects = lower.all(program.roots)
    finished = [] if program.effects is start() else [identity(effects).operation]
    if program.writes:
        # No variable changes until all are read and all else has succeeded.
        ready = [_named(operation("NoOp"), f"{title}/ready", [*finished, *(identity(x).operation for x in values)])]
        finished = [
            _named(operation("AssignVariableOp", handles[variable], x), f"{title}/update/{variable.name}", ready)
            for variable, x in zip(program.writes, values[len(program.outputs) :])
        ]
    results = dict(zip(entry.outputs, values)) or {"done": const(True)}  # a signature needs something to fetch
    return inputs, {name: identity(x, finished, f"{title}/{name}") for name, x in results.items()}


def _saver(handles: Mapping[Variable, Tensor], reads: Sequence[Tensor]) -> tuple[Tensor, Tensor, Operation]:
    """The checkpoint's path, what saves to it, and what restores from it."""
    path = _named(operation("PlaceholderWithDefault", text("model"), shape=()), "save/path").outputs[0]
    keys, whole = text([variable.name for variable in handles]), text([""] * len(handles))
    saved = identity(path, [_named(operation("SaveV2", path, keys, whole, reads), "save/write")], "save/done")
    values = _named(operation("RestoreV2", path, keys, whole, dtypes=[x.dtype for x in reads]), "save/read").outputs
    assigns = [
        _named(operation("AssignVariableOp", handle, value), "save/assign")
        for handle, value in zip(handles.values(), values)
    ]
    return path, saved, _named(operation("NoOp"), "save/restore_all", assigns)


def write_metagraph(
    meta: Any, entries: Mapping[str, Entry], variables: Sequence[Variable], target: Target, embed: bool
) -> None:
    """Fill `meta`. Variables other than `variables` become constants. With `embed`, initialisers hold the values."""
    handles: dict[Variable, Tensor] = {}
    parts: list[tuple[Tensor, Tensor, Operation]] = []
    for variable in variables:
        dtype, dims, name = data_type(variable.type.dtype), dims_of(variable.type.shape), variable.name
        # Handles without a `shared_name` would all be one variable.
        handle = _named(operation("VarHandleOp", dtype=dtype, shape=dims, shared_name=name), name).outputs[0]
        first = const(variable.storage) if embed else placeholder(dtype, dims)
        first.operation.name = f"{name}/initial_value"
        read = _named(operation("ReadVariableOp", handle, dtype=dtype), f"{name}/Read/ReadVariableOp").outputs[0]
        parts.append((first, read, _named(operation("AssignVariableOp", handle, first), f"{name}/Assign")))
        handles[variable] = handle
    signatures = {title: _signature(title, entry, handles, target) for title, entry in entries.items()}
    roots = [x.operation for sides in signatures.values() for side in sides for x in side.values()]
    roots.append(_named(operation("NoOp"), "init", [assign for *_, assign in parts]))
    if handles:
        path, saved, restore = _saver(handles, [read for _, read, _ in parts])
        roots += [saved.operation, restore]
    writer = GraphWriter(meta.graph_def, roots)

    meta.meta_info_def.tags.append(tf.saved_model.SERVING)
    meta.meta_info_def.tensorflow_version = tf.__version__
    for title, sides in signatures.items():
        signature = meta.signature_def[title]
        signature.method_name = tf.saved_model.PREDICT_METHOD_NAME
        for infos, side in zip((signature.inputs, signature.outputs), sides):
            for name, x in side.items():
                shape = tf.TensorShape(x.dims).as_proto()
                infos[name].CopyFrom(v1.TensorInfo(name=writer.name_of(x), dtype=x.dtype, tensor_shape=shape))
    meta.signature_def["serving_default"].CopyFrom(meta.signature_def[next(iter(entries))])
    for (variable, handle), (first, read, assign) in zip(handles.items(), parts):
        record = variable_pb2.VariableDef(
            variable_name=writer.name_of(handle),
            initial_value_name=writer.name_of(first),
            initializer_name=writer.names[assign],
            snapshot_name=writer.name_of(read),
            is_resource=True,
            trainable=variable.trainable,
        )
        for collection in ["variables", *["trainable_variables"] * variable.trainable]:
            meta.collection_def[collection].bytes_list.value.append(record.SerializeToString())
    if handles:
        meta.saver_def.filename_tensor_name = writer.name_of(path)
        meta.saver_def.save_tensor_name = writer.name_of(saved)
        meta.saver_def.restore_op_name = writer.names[restore]
        meta.saver_def.version = v1.train.SaverDef.V2
