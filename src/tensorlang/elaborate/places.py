"""Where a variable was made, which is both its identity and its name."""

from __future__ import annotations

from collections.abc import Hashable

from tensorlang.ir import Array, Variable
from tensorlang.syntax.tree import Func


class Place:
    """One step on the path to a declaration: a binding, a loop's entry, or the application of a `macro`."""

    def __init__(self, parent: Place | None = None, label: str = "", macro: bool = False) -> None:
        self.parent = parent
        self.label = label
        self.macro = macro
        self.variable: Variable | None = None
        self._children: dict[Hashable, Place] = {}
        self._owners: dict[Place, int] = {}  # the applications here that have made variables, numbered
        self._in_macro: bool = parent is not None and (macro or parent._in_macro)
        inherited = parent.title if parent and (self._in_macro or not label.isidentifier()) else ""
        self.title: str = inherited or label
        """What errors call a function without a name that is made here: the name that its user gave it."""

    def child(self, key: Hashable, label: str, macro: bool = False) -> Place:
        if key not in self._children:
            self._children[key] = Place(self, label, macro)
        return self._children[key]

    def hold(self, variable: Variable) -> None:
        self.variable = variable
        place = self
        while place.parent:
            if place.macro:
                place.parent._owners.setdefault(place, len(place.parent._owners))
            place = place.parent

    @property
    def path(self) -> str:
        labels = []
        place = self
        while parent := place.parent:
            if not place.macro or not parent.parent:
                labels.append(place.label)
            elif len(parent._owners) > 1:
                labels.append(str(parent._owners[place]))
            place = parent
        return ".".join(reversed(labels))


def _adds_zeros(name: str, numbered: str) -> bool:
    """Whether `numbered` is `name` with labels of 0 put in."""
    labels = name.split(".")
    for label in numbered.split("."):
        if labels and label == labels[0]:
            del labels[0]
        elif label != "0":
            return False
    return not labels


class Registry:
    """Every variable of a session, in the order of declaration."""

    def __init__(self) -> None:
        self.root = Place()
        self.named: dict[str, Variable] = {}
        self._new: dict[Variable, Place] = {}
        self.owners: dict[Variable, str] = {}
        """For a variable that was made when a function was first compiled, its name; for a top-level loop, ""."""
        self.firsts: dict[Variable, Array] = {}
        """The first value of each of those, to which a checkpoint from before it was made takes it back."""
        self.uncompiled: dict[tuple[Place, Func], str | None] = {}
        """The name of each function so far, or None once it has been compiled."""
        self.waiting: dict[str, tuple[Array, str]] = {}
        """The restored values of variables that are not made yet, each with its owner."""

    def __len__(self) -> int:
        return len(self.named) + len(self._new)

    def is_new(self, variable: Variable) -> bool:
        return variable in self._new

    def add(self, place: Place, variable: Variable) -> None:
        place.hold(variable)
        self._new[variable] = place

    def remove(self, variable: Variable) -> None:
        """Take back a new variable that could not be given its first value."""
        self._new.pop(variable).variable = None

    def waiting_name(self, variable: Variable) -> str | None:
        """The name under which a restored value waits for a new variable."""
        if not self.waiting:
            return None
        self._name_new()
        # Its applications may be numbered later in this statement, and it would then be in the first.
        numbered = (name for name in self.waiting if _adds_zeros(variable.name, name))
        return variable.name if variable.name in self.waiting else next(numbered, None)

    def by_name(self) -> dict[str, Variable]:
        return self.named | self._name_new()

    def fix_names(self) -> None:
        """Make names final. Until a statement ends, a later application may still cause earlier ones to be numbered."""
        self.named |= self._name_new()
        self._new.clear()

    def _name_new(self) -> dict[str, Variable]:
        named: dict[str, Variable] = {}
        for variable, place in self._new.items():
            variable.name = path = place.path
            count = 1
            while variable.name in self.named or variable.name in named:
                count += 1
                variable.name = f"{path}_{count}"
            named[variable.name] = variable
        return named
