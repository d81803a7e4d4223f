"""Visiting every node of a tree, however deep it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tensorlang.syntax import tree as t


def subtrees(root: t.Tree, enters: Callable[[t.Tree], bool] = lambda tree: True) -> Iterator[t.Tree]:
    """Each node before its parts, which are left out where `enters` says no."""
    pending: list[object] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, t.Tree):
            yield item
            pending += vars(item).values() if enters(item) else ()
        elif isinstance(item, list | t.Argument):
            pending += item
