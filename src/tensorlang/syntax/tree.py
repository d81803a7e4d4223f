"""The syntax tree. Nodes compare by identity, so a node also stands for its place in the program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeVar, dataclass_transform

from tensorlang.diagnostics import Span

_T = TypeVar("_T")


@dataclass_transform(eq_default=False)
def _node(cls: type[_T]) -> type[_T]:
    return dataclass(eq=False, repr=False)(cls)


@_node
class Tree:
    span: Span


Block = list[Tree]


@_node
class Literal(Tree):
    value: int | float | str


@_node
class Name(Tree):
    """A name; also `^`, the `.` of a pipe, and the `?` of an annotation."""

    name: str


@_node
class Collection(Tree):
    """A tensor, a shape or a list, by its opening `bracket`: `[`, `<` or `{`."""

    bracket: str
    entries: list[Tree]


@_node
class Unary(Tree):
    operator: str
    operand: Tree


@_node
class Range(Tree):
    start: Tree | None
    stop: Tree | None


@_node
class Spread(Tree):
    """`xs...`, or a bare `...` among attributes."""

    value: Tree | None


@_node
class Chained(Tree):
    """A form that starts with another expression. Chains can be long, so walk `left` with a loop."""

    left: Tree


@_node
class Binary(Chained):
    operator: str
    right: Tree


@_node
class Pipe(Chained):
    right: Tree
    placed: bool
    """Whether `right` holds a `.` that belongs to this pipe."""


@_node
class Naming(Chained):
    """`left -- name`"""

    name: str


class Argument(NamedTuple):
    keyword: str | None
    value: Tree


@_node
class Call(Chained):
    arguments: list[Argument]


@_node
class Index(Chained):
    """`left[...]`: positions in a value, or attributes of a function."""

    arguments: list[Argument]


@_node
class Output(Chained):
    """`left:key`"""

    key: str | int


@_node
class Member(Chained):
    """`left.name`"""

    name: str


@_node
class Annotation(Tree):
    type: Tree | None
    sizes: list[Tree] | None


@_node
class Parameter(Tree):
    name: str
    annotation: Annotation | None
    default: Tree | None
    collects: bool


@_node
class Func(Tree):
    """A function, or a macro if `inputs` is None. With a `name` it is a declaration."""

    name: str | None
    attributes: list[Parameter]
    inputs: list[Parameter] | None
    body: Block


@_node
class If(Tree):
    condition: Tree
    then: Block
    otherwise: Block | None


@_node
class After(Tree):
    body: Block


@_node
class Binding(Tree):
    """`keyword` is "let", "var", "state", or "" for a plain `name = value`."""

    keyword: str
    name: str
    annotation: Annotation | None
    value: Tree


@_node
class For(Tree):
    """A loop that has either `names` running over `source`, or a `condition`."""

    names: list[str]
    source: Tree | None
    carried: list[Binding]
    condition: Tree | None
    body: Block


@_node
class Update(Tree):
    """An assignment to something other than a name, such as `w[i] = value`."""

    target: Tree
    value: Tree


@_node
class Emit(Tree):
    """`keyword` is "emit", "return" or "yield"."""

    keyword: str
    name: str | None
    value: Tree


@_node
class Import(Tree):
    name: str
    path: str
    options: str | None


@_node
class Broken(Tree):
    """What `parse_leniently` leaves in place of a statement with an error, and the names that it may have bound."""

    names: list[str]


@_node
class File(Tree):
    body: Block
    comments: list[Span]


def unchain(tree: Tree) -> tuple[Tree, list[Chained]]:
    """The expression that a chain starts with, and its links in order."""
    links: list[Chained] = []
    while isinstance(tree, Chained):
        links.append(tree)
        tree = tree.left
    return tree, links[::-1]
