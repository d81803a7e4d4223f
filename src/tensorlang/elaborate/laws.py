"""Turns the functions of a `law[...]` into patterns, by calling them on unknowns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, product
from weakref import WeakKeyDictionary

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.calls import call
from tensorlang.elaborate.context import Context, Frame, Scope
from tensorlang.elaborate.state import State
from tensorlang.elaborate.tracing import declared_dtype
from tensorlang.elaborate.values import Bundle, Function, Value, describe, single
from tensorlang.ir import DType, Node, Shape, TensorType, param, refuse
from tensorlang.ir.types import boolean, float32, int32
from tensorlang.syntax import tree as t
from tensorlang.syntax.statements import deep_stack
from tensorlang.transforms.algebra import Library
from tensorlang.transforms.algebra.laws import Law, check_sides, hole
from tensorlang.transforms.algebra.matching import Pattern
from tensorlang.transforms.algebra.reading import Reader
from tensorlang.transforms.algebra.terms import INPUT, Term, subterms
from tensorlang.transforms.algebra.writing import Writer

_SIZE = 5
_RANKS = (2, 1, 0, 3, 4)
_MOST_SAMPLES = 200

_Traces = dict[tuple[TensorType, ...], Term | CompileError]
_traces: WeakKeyDictionary[Function, _Traces] = WeakKeyDictionary()
"""Those that take nothing from outside, and so serve any program."""


def _called(cx: Context, function: Function, inputs: Sequence[Node]) -> Value:
    state, frame = State(cx.state), Frame(cx.frame.module, Scope(), cx.variables.root, in_function=True)
    with deep_stack(), cx.using(state=state, frame=frame):
        result = single(cx.snapshot(call(cx, function, inputs)))
    if state.changes:
        refuse("the functions of a law cannot have effects")
    if not numbers.is_tensor(result):
        refuse(f"the functions of a law give one tensor, not {describe(result)}")
    return result


class Side:
    """A function as a pattern. `like` is the other side, whose type a bare number takes."""

    def __init__(self, cx: Context, function: Function, arity: int, reader: Reader, like: Side | None = None) -> None:
        self.arity = arity
        self._cx, self._function, self._reader, self._like = cx, function, reader, like
        self._lasting = _traces.setdefault(function, {})
        self._traces: _Traces = {}
        self._patterns: dict[DType, Pattern | None] = {}

    def at(self, types: tuple[TensorType, ...], needed: bool = False) -> Term | None:
        if (found := self._lasting.get(types) or self._traces.get(types)) is None:
            found = self._traces[types] = self._trace(types)
        if isinstance(found, CompileError) and needed:
            raise found
        return found if isinstance(found, Term) else None

    def _trace(self, types: tuple[TensorType, ...]) -> Term | CompileError:
        params = [param(type) for type in types]
        try:
            result = _called(self._cx, self._function, params)
        except CompileError as error:
            return error
        other = self._like.at(types) if self._like and numbers.is_weak(result) else None
        node = (other and numbers.conformed(result, other.type)) or numbers.tensor(result)
        term = self._reader.pattern(node, {x: hole(i, x.type) for i, x in enumerate(params)})
        if not other and not any(inner.op is INPUT for inner in subterms([term])):
            self._lasting[types] = term
        return term

    def samples(self, dtype: DType) -> Iterator[tuple[TensorType, ...]]:
        """Types to try: matrices first, since they show the most of a pattern, unless annotations say otherwise."""
        if self._like:
            yield from self._like.samples(dtype)
            return
        like = self._function.inputs_like
        annotations = [p.annotation for p in like.tree.inputs or ()] if like else [None] * self.arity
        shapes = [_shapes(annotation) for annotation in annotations[: self.arity]]
        own = [declared_dtype(self._cx, self._function, i, None) for i in range(self.arity)]
        if dtype.is_float or not any(getattr(x and x.type, "name", None) == "Floating" for x in annotations):
            # One input at a time may be a condition or a position.
            odd = [(i, other) for other in (boolean, int32) for i, x in enumerate(annotations) if not (x and x.type)]
            for position, other in [(-1, dtype), *odd]:
                dtypes = [given or (other if i == position else dtype) for i, given in enumerate(own)]
                for chosen in islice(product(*shapes), _MOST_SAMPLES if position < 0 else len(_RANKS)):
                    yield tuple(map(TensorType, dtypes, chosen))

    def pattern(self, dtype: DType) -> Pattern | None:
        if dtype not in self._patterns:
            term = next(filter(None, map(self.at, self.samples(dtype))), None)
            self._patterns[dtype] = Pattern(term) if term else None
        return self._patterns[dtype]


def _shapes(annotation: t.Annotation | None) -> list[Shape]:
    if annotation is None or annotation.sizes is None:
        return [(_SIZE,) * rank for rank in _RANKS]
    values = [getattr(size, "value", None) for size in annotation.sizes]
    return [tuple(value if isinstance(value, int) else _SIZE for value in values)]


def arity_of(function: Function) -> int:
    like = function.inputs_like
    return sum(p.default is None for p in like.tree.inputs or ()) if like else 1


def _is_true(value: Value) -> bool:
    """Whether a condition is known to hold. One that depends on run-time values is not."""
    node = numbers.tensor(value)
    if node.dtype is not boolean:
        refuse(f"`when` gives bool, not {node.type}")
    known = numbers.known_array(node.args[0] if node.op.name == "broadcast" else node)
    return known is not None and bool(known.all())


class Laws:
    """Makes the laws for one graph, whose unknowns `reader` has."""

    def __init__(self, cx: Context, reader: Reader) -> None:
        self._cx, self._reader, self._writer = cx, reader, Writer({})
        self.library: Library = cache(lambda name: self.listed(cx.library.get("laws").get(name)))

    def listed(self, value: Value) -> list[Law]:
        """The laws in a law or in lists of them."""
        value = single(value)
        if type(value) is tuple:
            return [law for entry in value for law in self.listed(entry)]
        if not isinstance(value, Bundle) or not {"from", "to"} <= value.entries.keys():
            refuse(f"`laws` is a list of laws, but holds {describe(value)}", "make one with `law[from: ..., to: ...]`")
        return [self.law(value.entries["from"], value.entries["to"], value.entries.get("when"))]

    def law(self, source: Function, target: Function, when: Function | None) -> Law:
        def holds(values: Sequence[Term]) -> bool:
            return when is None or _is_true(_called(self._cx, when, self._writer.write(values)))

        left = Side(self._cx, source, arity_of(source), self._reader)
        return Law(left, Side(self._cx, target, left.arity, self._reader, left), holds)


def check(cx: Context, source: Function, target: Function, when: Function | None) -> None:
    """Refuse a law whose sides differ at the first types that it is for. Each use checks its own types too."""
    law = Laws(cx, Reader([])).law(source, target, when)
    assert isinstance(law.source, Side)
    samples = [types for dtype in (float32, int32, boolean) for types in law.source.samples(dtype)]
    for types in samples:
        if (left := law.source.at(types)) is not None:
            if law.holds([hole(i, type) for i, type in enumerate(types)]):
                right = law.target.at(types, needed=True)
                assert right
                check_sides(left, right, types)
            return
    law.source.at(samples[0], needed=True)
