"""`--check-nan` for arithmetic on known numbers, which the evaluator does itself, so that no back end sees it."""

from __future__ import annotations

import numpy as np

from tensorlang.diagnostics import RunError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.context import RULES, Context
from tensorlang.elaborate.values import Value, Weak, leaves
from tensorlang.ir import Array, Node, current_origin
from tensorlang.syntax import tree as t
from tensorlang.transforms.nan_log import element_notes, nan_error, operands_note

_MOST_OPERANDS = 8


class NanContext(Context):
    """Stops when a top-level statement's value holds a NaN that was made while it was evaluated.

    Folding leaves no trace of which element came from where, so a statement that names a NaN first is let pass.
    """

    _made: RunError | None = None
    _named = False
    _operands: tuple[Value, ...] = ()
    """The values of the expressions directly inside the one that is being evaluated."""

    def statements(self, body: t.Block) -> Value:
        if self.frame.scope.names is not self.frame.module.names:
            return super().statements(body)
        with self.using(_made=None, _named=False):
            value = super().statements(body)
            if self._made and not self._named and _holds_nan(value):
                raise self._made
        return value

    def refer(self, tree: t.Tree) -> Value:
        first, links = t.unchain(tree)
        value = self._step(first)
        for link in links:
            value = self._step(link, value)
        self._operands = (*self._operands, value)[-_MOST_OPERANDS:]
        return value

    def _step(self, tree: t.Tree, *left: Value) -> Value:
        """The first step to give a NaN made it if it computes, and otherwise named or read it."""
        with self.at(tree), self.using(_operands=()):
            value, origin = RULES[type(tree)](self, tree, *left), current_origin()
            operands = (*left, *self._operands)
        if self._made or self._named or not _holds_nan(value):
            return value
        if isinstance(tree, t.Binary) or (self.frame.module.library and isinstance(tree, t.Call)):
            span = next((frame.span for frame in origin or () if not frame.span.source.library), tree.span)
            self._made = nan_error(f"`{span.source.text[span.start : span.end]}`", origin, _notes(value, operands))
        else:
            self._named = True
        return value


def _notes(value: Value, operands: tuple[Value, ...]) -> list[str]:
    made = next(x for x in _floats(value) if np.any(x != x))
    known = _floats(tuple(float(x) if type(x) is int and abs(x) < 2**63 else x for x in operands))
    where = [int(i) for i in np.unravel_index(np.argmax(made != made), made.shape)]
    return ([operands_note(known)] if known else []) + element_notes(where, made.shape)


def _holds_nan(value: Value) -> bool:
    return any(np.any(x != x) for x in _floats(value))


def _floats(value: Value) -> list[Array]:
    """The known tensors and floats in a value."""
    arrays = (
        leaf.array if isinstance(leaf, Weak) else numbers.known_array(leaf) if isinstance(leaf, Node) else leaf
        for leaf in leaves(value)
    )
    return [np.asarray(x) for x in arrays if isinstance(x, float | np.ndarray)]
