"""Answering a repeated call on plain numbers from memory, so that a recursion that explodes meets its limit soon."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache

from tensorlang.elaborate.context import Context
from tensorlang.elaborate.limits import Answer
from tensorlang.elaborate.values import Bundle, Closure, Forward, Value, leaves
from tensorlang.elaborate.variables import uses
from tensorlang.syntax import tree as t
from tensorlang.syntax.walking import subtrees

AFTER = 1000
"""A statement with fewer calls and iterations than this is not worth remembering."""
_PLAIN = frozenset({bool, int, float, str, type(None)})
_MOST_PARTS = 100


@lru_cache(maxsize=256)
def _has_variables(tree: t.Func) -> bool:
    return any(isinstance(part, t.Binding) and part.keyword in ("var", "state") for part in subtrees(tree))


def _key(closure: Closure, inputs: dict[str, Value]) -> Hashable | None:
    """All that a call can reach, if that is only plain values and the user's own functions."""
    key: list[Value] = []
    seen: dict[Closure, int] = {}
    pending: list[Value] = [closure, Bundle(dict(inputs.items()))]
    while pending:
        value = pending.pop()
        kind = type(value)
        if kind in _PLAIN:
            key.append((kind, repr(value) if kind is float else value))  # 0.0 is not -0.0
        elif kind is tuple:
            key.append(len(value))
            pending += value
        elif kind is Bundle:
            key.append((Bundle, value.bare, *value.entries))
            pending += value.entries.values()
        elif kind is Forward:
            pending += uses(value)
        elif kind is not Closure or value.module.library or _has_variables(value.tree):
            return None
        elif value in seen:
            key.append(-1 - seen[value])
        else:
            seen[value] = len(seen)
            key.append((value.tree, value.place, value.open, *value.attributes, len(parts := uses(value))))
            pending += parts
        if len(key) + len(pending) > _MOST_PARTS:
            return None
    return tuple(key)


def remembered(cx: Context, closure: Closure, inputs: dict[str, Value], evaluate: Callable[[], Value]) -> Value:
    """A call's result. One from memory is charged to the budget in full, so the same programs are refused."""
    budget, changes = cx.budget, cx.state.changes
    if cx.skipping or len(changes) > _MOST_PARTS or (reached := _key(closure, inputs)) is None:
        return evaluate()
    key = reached, cx.training
    if (known := budget.answers.get(key)) and cx.frame.depth <= known.depth:  # a deeper one may recurse too far
        cx.expand(known.expansions)
        return known.value
    spent, before = budget.expansions, dict(changes)
    value = evaluate()
    unchanged = all(before.get(slot) is now for slot, now in cx.state.changes.items())
    if unchanged and not cx.doubts and _PLAIN.issuperset(map(type, leaves(value))):
        budget.answers[key] = Answer(value, budget.expansions - spent, cx.frame.depth)
    return value
