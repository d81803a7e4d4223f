"""The module `tf`: the definitions in `std/tf`, and behind them every op of the installed TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from tensorlang.elaborate import calls, library
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.running import run_so_far
from tensorlang.elaborate.values import (
    Builtin,
    Bundle,
    Closure,
    Namespace,
    Opaque,
    Unknowable,
    Value,
    describe,
    leaves,
    nearest,
    single,
    with_leaves,
)
from tensorlang.interop.tensorflow import registry
from tensorlang.interop.tensorflow.intrinsics import INTRINSICS, Declined, as_tensor
from tensorlang.interop.tensorflow.listing import spelt
from tensorlang.ir import DTYPES, DType, refuse


class OpaqueType(str):
    """An element type that only TensorFlow has. To a program it is its name."""


_OPAQUE = ("string", "complex64", "complex128", "qint8", "quint8", "qint16", "quint16", "qint32", "resource", "variant")
TYPES: dict[str, Value] = {**DTYPES, "half": DTYPES["float16"], "double": DTYPES["float64"]}
TYPES |= {name: OpaqueType(name) for name in _OPAQUE}
_GROUPS = {
    "nn": "", "math": "", "raw_ops": "", "signal": "", "image": "", "io": "", "dtypes": "", "debugging": "",
    "bitwise": "", "linalg": "matrix_", "random": "random_", "strings": "string_",
}  # fmt: skip
"""Modules inside `tf`. They hold what it holds, and try each name with a prefix first."""
_OPERANDS = {
    "x", "y", "a", "b", "t", "e", "input", "input_tensor", "tensor", "value", "condition", "features", "logits",
    "labels", "bias", "filter", "filters", "params", "indices", "ids", "segment_ids", "updates", "mean", "variance",
    "stddev", "scale", "offset", "minval", "maxval", "clip_value_min", "clip_value_max",
}  # fmt: skip
"""The arguments of the definitions that are one tensor. On a list, `+` and `==` would mean something else."""
_ELEMENT_TYPES = {"dtype", "DstT", "type", "out_type", "output_type", "index_type"}


class TensorFlow(Namespace):
    def __init__(self, cx: Context) -> None:
        spans = library.declarations("tf")
        self._declared = [name for name in spans if not name.startswith("_")]
        super().__init__("tf", dict.fromkeys([*self._declared, *_GROUPS]) | TYPES, self._load, library=True)
        # The definitions see each other's ops and helpers. In them, `zeros` or `concat` is Tensorlang's own.
        shared = dict.fromkeys(name for name in spans if not name[0].islower())
        self.inside = Namespace("tf", shared | INTRINSICS, self._load, library=True)
        self._definition = partial(library.load, cx, self.inside, spans)

    def _load(self, name: str) -> Value:
        if name in _GROUPS:
            return _Group(self, name)
        value = self._definition(name)
        if not isinstance(value, Closure) or name.startswith("_"):
            return value
        inputs = value.tree.inputs or []
        return _function(name, [p.name for p in inputs], partial(_run_native, value), any(p.collects for p in inputs))

    def find(self, name: str) -> Value:
        if name not in self.names:
            if native := registry.spelt_like(name, filter(lambda op: op[0].isupper(), self._declared)):
                self.names[name] = self.inside.get(native)
            elif registry.is_installed() and (op := registry.spelt_like(name, registry.bindings())):
                self.names[name] = _function(
                    op, list(map(spelt, registry.bindings()[op].parameters)), partial(_run_in_tensorflow, op)
                )
        return super().get(name)

    def get(self, name: str) -> Value:
        if (value := self.find(name)) is not None:
            return value
        spellings = [*self.names, *(registry.bindings() if registry.is_installed() else ())]
        hint = nearest(name, spellings)
        if registry.is_installed():
            refuse(f"TensorFlow has no op `{name}`, and `tf` no such function", hint)
        install = 'for all of its ops: pip install ".[tensorflow]" in a clone'
        refuse(
            f"`tf.{name}` is not one of the ops that work without TensorFlow",
            f"{hint} Or, {install}" if hint else install,
        )

    def native(self, op: str) -> Builtin | None:
        """An op's definition in Tensorlang, if it has one."""
        return self.inside.get(op) if op in self._declared else None


class _Group(Namespace):
    def __init__(self, tf: TensorFlow, name: str) -> None:
        super().__init__(f"tf.{name}", tf.names, tf.get, library=True)
        self._tf, self._prefix = tf, _GROUPS[name]

    def get(self, name: str) -> Value:
        return self._tf.find(self._prefix + name) or self._tf.get(name)


def module(cx: Context) -> Namespace:
    return TensorFlow(cx)


def _function(name: str, parameters: Sequence[str], run: partial[Value], collects: bool = False) -> Builtin:
    """A function that takes each of its arguments as an input or as an attribute."""

    def call(cx: Context, attributes: dict[str, Value], args: list[Value], keywords: dict[str, Value]) -> Value:
        given = {key: value for key, value in attributes.items() if value is not None}
        free = [key for key in parameters if key not in given]
        if collects and len(args) >= len(free):
            args = [*args[: len(free) - 1], tuple(args[len(free) - 1 :])]
        if len(args) > len(free):
            refuse(
                f"`tf.{name}` takes at most {len(free)} inputs, not {len(args)}",
                f"it takes {', '.join(free) or 'none'}",
            )
        given |= dict(zip(free, args))
        for key in keywords:
            if key in given:
                refuse(f"`{key}` of `tf.{name}` is given twice")
            if key not in attributes:
                refuse(
                    f"`tf.{name}` has no argument `{key}`",
                    nearest(key, parameters) or f"it takes {', '.join(parameters)}",
                )
        given |= keywords
        return _shaped(cx, run(cx, {key: cx.snapshot(single(given[key])) for key in parameters if key in given}))

    # Programs for TensorFlow may give any op a `name`, which means nothing here.
    return Builtin(name=f"tf.{name}", run=call, defaults=dict.fromkeys([*parameters, "name"]))


def _shaped(cx: Context, result: Value) -> Value:
    """At the top level, a shape that depends on the data is found by running the statement so far."""
    outputs = result.entries.values() if isinstance(result, Bundle) else [result]
    tensors = [x for output in outputs for x in (output if type(output) is tuple else [output])]
    if not cx.at_top_level or not any(isinstance(x, Opaque) and x.lacks_shape for x in tensors):
        return result
    if not cx.host.runs:
        raise Unknowable
    return with_leaves(result, run_so_far(cx, list(leaves(result))))


def _holds(value: Value, kinds: tuple[type, ...]) -> bool:
    value = single(value)
    return any(_holds(entry, kinds) for entry in value) if type(value) is tuple else isinstance(value, kinds)


def suits_definition(op: str, given: Mapping[str, Value]) -> bool:
    """Whether all of an op's tensors and types are ones that Tensorlang has."""
    # Any other string is an attribute, or a part of a message.
    tensors = (next(iter(given.values()), None), *(given.get(name) for name in ("value", "values", "t", "e")))
    return op == "Identity" or not (_holds(tensors, (str,)) or _holds(tuple(given.values()), (Opaque, OpaqueType)))


def _converted(function: str, name: str, value: Value) -> Value:
    """An argument of a definition, as TensorFlow would read it."""
    if name in _OPERANDS and isinstance(value, tuple) and value and not _holds(value, (str, Opaque)):
        return as_tensor(value)
    if name in _ELEMENT_TYPES and value is not False and not isinstance(value, (DType, OpaqueType)):
        if not isinstance(value, str) or value not in TYPES:
            refuse(f"`{name}` of `tf.{function}` must be an element type, such as `tf.float32`, not {describe(value)}")
        return TYPES[value]
    return value


def _run_native(definition: Closure, cx: Context, given: dict[str, Value]) -> Value:
    given = {name: _converted(definition.name, name, value) for name, value in given.items()}
    if definition.name[0].islower() or suits_definition(definition.name, given):
        try:
            if any(parameter.collects for parameter in definition.tree.inputs or ()) and given:
                *first, rest = given.values()
                return calls.call(cx, definition, [*first, *rest] if isinstance(rest, tuple) else [*first, rest])
            return calls.call(cx, definition, [], given)
        except Declined:
            pass
    return _run_in_tensorflow(definition.name, cx, given)


def _run_in_tensorflow(op: str, cx: Context, given: dict[str, Value]) -> Value:
    from tensorlang.interop.tensorflow import arguments
    from tensorlang.interop.tensorflow.calls import call

    binding = registry.bindings()[op]
    if binding.obstacle:
        refuse(f"`tf.{op}` cannot be called: {binding.obstacle}")
    named = {name: given[spelt(name)] for name in binding.parameters if spelt(name) in given}
    inputs, attributes = arguments.prepare(binding, named)
    outputs = registry.grouped(binding.outputs, attributes, call(cx, binding, inputs, attributes))
    return next(iter(outputs.values())) if len(outputs) == 1 else Bundle(dict(outputs.items()))
