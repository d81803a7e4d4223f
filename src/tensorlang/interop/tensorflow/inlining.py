"""Evaluates a model's graph as calls of the ops in `tf`, with its functions inlined."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensorlang.backends.tensorflow.library import tf
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import calls as language
from tensorlang.elaborate import numbers, variables
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Builtin, Bundle, Opaque, Value, single
from tensorlang.interop.tensorflow import calls
from tensorlang.interop.tensorflow.graphs import CALLS, Body, Port, Step, binding_of
from tensorlang.interop.tensorflow.namespace import TYPES, TensorFlow, suits_definition
from tensorlang.interop.tensorflow.opaque import Foreign, known_value
from tensorlang.interop.tensorflow.registry import grouped
from tensorlang.ir import DTYPES, Variable, constant, current_origin, refuse

VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
_UPDATES = {
    "Assign": None, "AssignVariableOp": None, "AssignAdd": "AddV2", "AssignAddVariableOp": "AddV2",
    "AssignSub": "Sub", "AssignSubVariableOp": "Sub",
}  # fmt: skip
_DEEPEST = 100


class _Placed(CompileError):
    """An error that already names the model's node."""


class Inliner:
    def __init__(self, cx: Context, functions: Mapping[str, Body], held: Mapping[str, Variable]) -> None:
        self._cx = cx
        self._functions = functions
        self._variables = held
        self._tf: TensorFlow = cx.library.get("tf")
        self._depth = 0

    def evaluate(self, body: Body, given: Mapping[str, Value], results: Sequence[Port]) -> list[Value]:
        """`given` holds the values of parameters and of fed nodes. A variable's handle is that variable."""
        values = {name: [value] for name, value in given.items()}

        def read(port: Port) -> Value:
            return values[port.step][0 if port.step in given else body.steps[port.step].position(port)]

        for step in body.needed([*(result.step for result in results), *body.effects], given):
            where = f"in the model's node `{step.name}` ({step.kind})"
            try:
                values[step.name] = self._step(step, list(map(read, step.inputs)))
            except _Placed:
                raise
            except CompileError as error:
                raise _Placed(f"{error.message}, {where}", error.origin, error.hint) from None
            except (LookupError, ValueError, TypeError) as error:
                raise _Placed(f"something is damaged {where}: {error!r}", current_origin()) from None
        return list(map(read, results))

    def _call(self, name: str, args: Sequence[Value]) -> list[Value]:
        if self._depth >= _DEEPEST:
            refuse(f"the model's function `{name}` calls itself")
        body = self._functions[name]
        self._depth += 1
        try:
            return self.evaluate(body, dict(zip(body.params, args, strict=True)), body.results)
        finally:
            self._depth -= 1

    def _step(self, step: Step, args: list[Value]) -> list[Value]:
        cx, kind = self._cx, step.kind
        if kind in self._functions:
            return self._call(kind, args)
        attributes = step.attributes
        if kind in CALLS:
            return self._call(attributes["f"], args)
        if kind in ("If", "StatelessIf"):
            return self._if(attributes["then_branch"], attributes["else_branch"], args)
        if kind in ("While", "StatelessWhile"):
            return self._while(attributes["cond"], attributes["body"], args)
        if kind == "Const":
            array, dtype = attributes["value"], attributes["dtype"]
            return [constant(array, DTYPES[dtype]) if dtype in DTYPES else known_value(tf.constant(array, dtype))]
        if kind in VARIABLES:
            if step.name not in self._variables:
                refuse("the model holds no value for this variable")
            return [self._variables[step.name]]
        if kind in ("NoOp", "IdentityN", "PlaceholderWithDefault") or (
            kind == "Identity" and attributes["T"] == "resource"
        ):
            return args
        if kind == "Placeholder":
            refuse("the signature does not give this input")
        if kind in ("Switch", "Merge", "RefSwitch", "RefMerge", "Enter"):
            refuse("TensorFlow 1's control flow cannot be imported", "export the model with TensorFlow 2's")
        if kind == "Assert":
            args = [args[0], *map(_as_text, args[1:])]
        if args and isinstance(args[0], Variable):
            if kind == "ReadVariableOp":
                return [cx.present(args[0])]
            if kind == "ResourceGather":
                batch = attributes["batch_dims"]
                return self._native("GatherV2", params=args[0], indices=args[1], axis=batch, batch_dims=batch)
            if kind in _UPDATES:
                (new,) = self._native(op, x=args[0], y=args[1]) if (op := _UPDATES[kind]) else args[1:]
                variables.update(cx, args[0], new, args[0].name)
                return args[:1]
        return self._op(step, args)

    def _native(self, op: str, **given: Value) -> list[Value]:
        result = language.call(self._cx, self._tf.native(op), [], given)
        outputs = result.entries.values() if isinstance(result, Bundle) else [result]
        return [_strong(x) for output in outputs for x in (output if isinstance(single(output), tuple) else [output])]

    def _op(self, step: Step, args: list[Value]) -> list[Value]:
        binding, attributes = binding_of(step.kind), step.attributes
        types = [(dtype, a.reference) for a in binding.inputs for dtype in a.dtypes(attributes)]
        if any(isinstance(x, Variable) and (ref or dtype == "resource") for x, (dtype, ref) in zip(args, types)):
            refuse("a variable can only be read, gathered from, assigned, added to and subtracted from")
        args = list(map(self._cx.present, args))
        is_seeded = attributes.get("seed") or attributes.get("seed2")  # only TensorFlow has that sequence
        if not is_seeded and (native := self._tf.native(step.kind)):
            changed = {
                name: _as_value(attribute.kind, attributes[name])
                for name, attribute in binding.settable.items()
                if not attribute.optional or attributes.get(name) != attribute.default
            }
            given = grouped(binding.inputs, attributes, args) | changed
            if given.keys() <= native.defaults.keys() and suits_definition(step.kind, given):
                return self._native(step.kind, **given)
        return calls.call(self._cx, binding, args, attributes)

    def _in_language(self, name: str, functions: Mapping[str, Any], args: Iterable[Value]) -> list[Value]:
        """Call one of the definitions of control flow, whose attributes are functions of a list."""

        def function(run: Any) -> Builtin:
            return Builtin(name=name, run=lambda _, __, args, ___: run(single(args[0])))

        attributes = {key: function(run) for key, run in functions.items()}
        definition = language.give(self._cx, self._tf.inside.get(name), attributes, False, None)
        return list(single(language.call(self._cx, definition, list(args))))

    def _if(self, then: str, otherwise: str, args: list[Value]) -> list[Value]:
        branches = {"then": then, "otherwise": otherwise}
        functions = {key: lambda _, f=f: tuple(self._call(f, args[1:])) for key, f in branches.items()}
        return self._in_language("_If", functions, args[:1])

    def _while(self, condition: str, name: str, args: list[Value]) -> list[Value]:
        body = self._functions[name]
        # What the loop only passes on is not carried, so variables stay variables and constants stay known.
        moving = [i for i, result in enumerate(body.results) if body.source(result).step != body.params[i]]
        moving = [i for i in moving if not isinstance(args[i], Variable)]

        def filled(carried: Sequence[Value]) -> list[Value]:
            changed = dict(zip(moving, carried))
            return [changed.get(i, arg) for i, arg in enumerate(args)]

        def once(carried: Sequence[Value]) -> Value:
            results = self._call(name, filled(carried))
            return tuple(results[i] for i in moving)

        functions = {"condition": lambda carried: self._call(condition, filled(carried))[0], "body": once}
        return filled(self._in_language("_While", functions, [tuple(args[i] for i in moving)]))


def _strong(value: Value) -> Value:
    return value if isinstance(value, Opaque) else numbers.tensor(value)


def _as_text(value: Value) -> Value:
    """A part of an assertion's message, as one that needs no TensorFlow to be shown."""
    if not isinstance(value, Foreign):
        return value
    array = numbers.known_array(value.node)
    return "..." if array is None else value.text(array)


def _as_value(kind: str, value: Any) -> Value:
    if kind.startswith("list("):
        return tuple(_as_value(kind[5:-1], entry) for entry in value)
    if kind == "shape":
        return False if value is None else tuple(-1 if size is None else size for size in value)
    return TYPES[value] if kind == "type" else value
