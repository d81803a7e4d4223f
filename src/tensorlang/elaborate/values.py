"""What an expression can evaluate to.

A tensor is an IR `Node`. A weak number is an `int` or a `float`; booleans, strings and element types are
Python's or the IR's own; a list is a `tuple`; a variable is the IR's `Variable`. The rest are defined here.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from tensorlang.diagnostics import Origin
from tensorlang.ir import Array, DType, Node, Polynomial, Size, Variable, current_origin, mark, refuse, show_shape
from tensorlang.syntax import tree as t

if TYPE_CHECKING:
    from tensorlang.elaborate.context import Context
    from tensorlang.elaborate.places import Place
    from tensorlang.syntax.names import FreeNames

Value: TypeAlias = Any


class Sizes(tuple[Size, ...]):
    """A shape."""


@dataclass(eq=False)
class Weak:
    """A weak tensor of rank 1 or more: float64, or Python's exact integers."""

    array: Array


@dataclass(eq=False)
class Probe:
    """A weak value that is not known. It exists only while the types that a loop carries are being settled."""

    node: Node


@dataclass(eq=False)
class Family:
    name: str
    kinds: tuple[str, ...]


@dataclass(eq=False)
class Bundle:
    """Outputs by name. The key of an unnamed one is its position."""

    entries: dict[str | int, Value]
    bare: bool = False
    """Whether its one output came from `yield name`, and so counts both as named and as unnamed."""


@dataclass(eq=False)
class Keyword:
    """A keyword input among those that `xs...` collected, which becomes a keyword again when spread."""

    name: str
    value: Value


@dataclass(eq=False)
class Opaque(ABC):
    """Another system's value. It travels in `node`, which is its one leaf, and only that system can use it."""

    node: Node

    @property
    @abstractmethod
    def lacks_shape(self) -> bool:
        """Whether it holds numbers whose shape depends on the data."""

    @property
    @abstractmethod
    def rank(self) -> int | None:
        """Its number of axes, if that is known."""

    @abstractmethod
    def carried_in(self, node: Node) -> Value:
        """The like value that travels in another node."""

    @abstractmethod
    def declared(self, cx: Context, shape: tuple[Size, ...]) -> Value:
        """This value, given that an annotation says its shape."""

    @abstractmethod
    def to_python(self, array: Array) -> Any:
        """What it is, given what its node came to."""

    @abstractmethod
    def text(self, array: Array) -> str:
        """How it prints, given what its node came to."""


@dataclass(eq=False)
class Invalid:
    """The lack of a value, which is an error only if it is used."""

    error: Exception
    may_be_variable: bool = True
    """Whether `name = value` might be an update of it."""


class Unknowable(Exception):
    """Checking cannot go on in this statement without running the ones before it."""


@dataclass(eq=False)
class Namespace:
    """A module. `load` gives the value of a name that `names` holds as None."""

    name: str
    names: dict[str, Value] = field(default_factory=dict)
    load: Callable[[str], Value] | None = None
    library: bool = False

    def get(self, name: str) -> Value:
        if self.load and self.names.get(name, name) is None:
            self.names[name] = self.load(name)
        value = self.names.get(name)
        return value.resolve() if isinstance(value, Forward) else value


@dataclass(eq=False)
class Forward:
    """A top-level `func`, as seen from above its declaration."""

    resolve: Callable[[], Value]


REQUIRED: Value = object()


@dataclass(eq=False, kw_only=True)
class Function:
    """A function or a macro, with the attributes given so far."""

    name: str
    attributes: dict[str, Value] = field(default_factory=dict)
    open: bool = False
    serial: int = field(default_factory=mark)
    origin: Origin | None = field(default_factory=current_origin)

    @property
    def is_macro(self) -> bool:
        return False

    @property
    def wanted(self) -> dict[str, bool]:
        """The names of its attributes, and whether each must be given."""
        return {}

    @property
    def inputs_like(self) -> Closure | None:
        """The closure whose signature says what this function takes."""
        return None


@dataclass(eq=False, kw_only=True)
class Closure(Function):
    tree: t.Func
    free: FreeNames | None
    captured: dict[str, Value]
    module: Namespace
    place: Place

    @property
    def is_macro(self) -> bool:
        return self.tree.inputs is None

    @property
    def wanted(self) -> dict[str, bool]:
        return {attribute.name: attribute.default is None for attribute in self.tree.attributes}

    @property
    def inputs_like(self) -> Closure | None:
        # A trainer's step collects its inputs and passes them to its loss.
        loss = single(self.captured.get("loss"))
        if isinstance(loss, Function) and loss is not self and [p.collects for p in self.tree.inputs or ()] == [True]:
            return loss.inputs_like
        return self


@dataclass(eq=False, kw_only=True)
class Composed(Function):
    stages: tuple[Value, ...]

    @property
    def inputs_like(self) -> Closure | None:
        return self.stages[0].inputs_like if isinstance(self.stages[0], Function) else None


@dataclass(eq=False, kw_only=True)
class Builtin(Function):
    """A function written in Python. `run` takes the context, the attributes, the inputs and the keywords."""

    run: Callable[[Context, dict[str, Value], list[Value], dict[str, Value]], Value]
    defaults: Mapping[str, Value] = field(default_factory=dict)
    macro: bool = False
    like: Closure | None = None

    @property
    def is_macro(self) -> bool:
        return self.macro

    @property
    def wanted(self) -> dict[str, bool]:
        return {name: default is REQUIRED for name, default in self.defaults.items()}

    @property
    def inputs_like(self) -> Closure | None:
        return self.like


_BARE = frozenset({Node, Variable, int, float, bool, str, Closure})
"""The commonest leaves, which the walks below recognise first."""


def single(value: Value) -> Value:
    """What a bundle with one output stands for."""
    while type(value) is Bundle and len(value.entries) == 1:
        (value,) = value.entries.values()
    return value


def unwrapped(value: Value) -> Value:
    """A value where a bundle is wanted: only a single unnamed output is looked through."""
    while type(value) is Bundle and (value.bare or list(value.entries) == [0]):
        (value,) = value.entries.values()
    return value


def output(bundle: Bundle, key: str | int) -> Value:
    """The output with a name or at a position, looking through bundles with one output."""
    inner: Value = bundle
    while isinstance(inner, Bundle):
        last, entries = inner, inner.entries
        if isinstance(key, str) and key in entries:
            return entries[key]
        if isinstance(key, int) and -len(entries) <= key < len(entries):
            return list(entries.values())[key]
        inner = next(iter(entries.values())) if len(entries) == 1 else None
    hint = nearest(str(key), map(str, last.entries)) or f"a function or loop gives one with `emit {key} = ...`"
    if isinstance(key, int):
        hint = "positions count from 0"
    refuse(f"there is no output `{key}` in {describe(last)}", hint, "unknown-member")


def leaves(value: Value) -> Iterator[Value]:
    """What a value's bundles and lists hold, in order."""
    pending = [value]
    while pending:
        value = pending.pop()
        if (kind := type(value)) in _BARE:
            yield value
        elif kind is Bundle or kind is tuple:
            pending += reversed(value.entries.values() if kind is Bundle else value)
        else:
            value = value.value if kind is Keyword else value
            yield value.node if isinstance(value, Opaque) else value


def map_leaves(value: Value, change: Callable[[Value], Value]) -> Value:
    if type(value) in _BARE:
        return change(value)
    if isinstance(value, Bundle):
        return Bundle({key: map_leaves(entry, change) for key, entry in value.entries.items()}, value.bare)
    if type(value) is tuple:
        return tuple([map_leaves(entry, change) for entry in value])
    if isinstance(value, Opaque):
        return value.carried_in(change(value.node))
    return Keyword(value.name, map_leaves(value.value, change)) if isinstance(value, Keyword) else change(value)


def with_leaves(template: Value, new: Iterable[Value]) -> Value:
    remaining = iter(new)
    return map_leaves(template, lambda _: next(remaining))


def aligned(template: Value, value: Value, problem: str) -> list[Value]:
    """The leaves of `value`, in the order of those of `template`, whose form it must have."""
    a, b = single(template), single(value)
    if isinstance(a, Bundle) and isinstance(b, Bundle) and a.entries.keys() == b.entries.keys():
        return [leaf for key in a.entries for leaf in aligned(a.entries[key], b.entries[key], problem)]
    if type(a) is tuple and type(b) is tuple and len(a) == len(b):
        return [leaf for x, y in zip(a, b) for leaf in aligned(x, y, problem)]
    if isinstance(a, Opaque) and str(a) == describe(b):
        return [b.node]
    if any(isinstance(x, Bundle | Opaque) or type(x) is tuple for x in (a, b)):
        refuse(f"{problem}: {describe(a)} and {describe(b)}")
    return [b]


def describe(value: Value) -> str:
    """A value in the words of an error message."""
    match value:
        case Node() | Variable():
            return str(value.type)
        case Opaque():
            return str(value)
        case Probe():
            return str(value.node.type)
        case bool():
            return f"the boolean {str(value).lower()}"
        case int() if value.bit_length() > 256:
            return f"an integer of {value.bit_length()} bits"
        case int() | float() | Polynomial():
            return f"the number {value}"
        case Weak():
            return f"numbers of shape {show_shape(value.array.shape)}"
        case str():
            return f'the string "{value}"'
        case Sizes():
            return f"the shape {show_shape(value)}"
        case tuple():
            return f"a list of {len(value)}"
        case DType() | Family():
            return f"the type {value.name}"
        case Bundle():
            names = ", ".join(map(str, value.entries))
            return f"a bundle of ({names})" if names else "a result with no outputs"
        case Function():
            return f"the {'macro' if value.is_macro else 'function'} `{value.name}`"
        case Namespace():
            return f"the module `{value.name}`"
        case Keyword():
            return f"the keyword `{value.name}`"
    return "no value"


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """A hint that names the candidate most like `name`, if one is close."""
    from difflib import get_close_matches

    folded = {candidate.lower(): candidate for candidate in candidates if not candidate.startswith("_")}
    matches = get_close_matches(name.lower(), folded, 1)
    return f"did you mean `{folded[matches[0]]}`?" if matches else None


def mismatch(wanted: str, value: Value) -> NoReturn:
    hint = None
    if isinstance(value, Bundle) and value.entries:
        hint = f"pick one output, as in `r:{next(iter(value.entries))}`"
    elif isinstance(value, Bundle):
        hint = "a function gives its result with `emit`, and a loop with a carried name or `yield`"
    elif isinstance(value, Function) and "receiver" in value.attributes:
        hint = f"call the method: `x.{value.name}()`"
    elif isinstance(value, Function):
        hint = f"give it its attributes: `{value.name}[...]`" if value.is_macro else f"call it: `{value.name}(...)`"
    elif type(value) is tuple and "tensor" in wanted:
        hint = "a tensor is written `[1, 2]`, and `stack` makes one from a list"
    elif isinstance(value, str) and "type" in wanted:
        hint = "a type is written without quotes, as in `float32`"
    elif isinstance(value, str):
        hint = "write numbers without quotes"
    elif wanted.startswith("a function"):
        hint = "give the function itself, without calling it"
    elif wanted == "a list":
        hint = "a list is written in braces, as in `concat({a, b})`"
    elif isinstance(value, float) and "whole" in wanted:
        hint = "`/` gives a float; `floorDiv(a, b)` divides and rounds down"
    refuse(f"expected {wanted}, found {describe(value)}", hint, "type")
