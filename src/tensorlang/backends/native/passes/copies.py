"""Removes copies by computing a value straight into the place that it is copied to.

Lowering gives every value its own buffer and copies it into outputs, variables, carries and stacks. This pass
is what makes updates happen in place: it orders the old value's readers first, where that is possible.
"""

from __future__ import annotations

from collections import defaultdict

from tensorlang.backends.native.loops.stages import Block, Branch, HostCall, Loop, Nest, Stage, flatten
from tensorlang.backends.native.loops.terms import Buffer, Index, Place, Rewriter
from tensorlang.backends.native.passes.dependencies import Dependencies


def remove_copies(block: Block, depth: int) -> Block:
    return _Copies(block, depth).remove_all()


def _as_copy(stage: Stage) -> tuple[Buffer, Buffer, Index] | None:
    """The source, the target and the start within it, if the stage copies a whole buffer as it lies."""
    if not isinstance(stage, Nest) or stage.style != "plain" or stage.reduced or len(stage.stores) > 1:
        return None
    (store,) = stage.stores
    source = store.value
    if source.op != "load" or source.inputs or source.index.bounds != (0, source.buffer.size - 1):
        return None
    start = store.index - source.index
    whole = stage.points == source.buffer.size and source.index.axes == set(stage.axes)
    return (source.buffer, store.buffer, start) if whole and start.axes.isdisjoint(stage.axes) else None


class _Copies:
    def __init__(self, block: Block, depth: int) -> None:
        self.block = block
        self.depth = depth
        self.graph = Dependencies(block)
        self.moved: dict[Buffer, Place] = {}
        self.targets: set[Buffer] = set()
        self.readers: dict[Buffer, set[int]] = defaultdict(set)
        self.writers: dict[Buffer, set[int]] = defaultdict(set)
        for position, stage in enumerate(block):
            for buffer in stage.reads:
                self.readers[buffer].add(position)
            for buffer in stage.writes:
                self.writers[buffer].add(position)

    def remove_all(self) -> Block:
        # Last first, so that a chain of updates all ends up in the final target.
        for position in reversed(range(len(self.block))):
            if copy := _as_copy(self.block[position]):
                source, target, start = copy
                self._remove(position, source, *self._place(target, start))
        rewriter = Rewriter(move=self._place)
        stages = (self.block[position] for position in self.graph.order())
        return [s if self.moved.keys().isdisjoint({**s.reads, **s.writes}) else s.rewrite(rewriter) for s in stages]

    def _place(self, buffer: Buffer, index: Index) -> Place:
        return (self.moved[buffer][0], self.moved[buffer][1] + index) if buffer in self.moved else (buffer, index)

    def _remove(self, copy: int, source: Buffer, target: Buffer, start: Index) -> None:
        if self.moved.get(source, (source, Index({}))) != (target, start):
            local = source.slot is None and source.depth == self.depth
            if not local or source in self.moved or source in self.targets or source is target:
                return
            if not self._order(copy, source, target, start):
                return
            self.moved[source] = (target, start)
            self.targets.add(target)
            self.readers[target] |= self.readers[source]
            self.writers[target] |= self.writers[source]
        self.graph.connect(*self.graph.remove(copy))
        for users in (self.readers[source], self.readers[target], self.writers[target]):
            users.discard(copy)

    def _order(self, copy: int, source: Buffer, target: Buffer, start: Index) -> bool:
        """Make the source's whole life fit between the target's old value and its next one, if it can."""
        graph, block = self.graph, self.block
        writers, readers = self.writers[source], self.readers[source] - {copy}
        earlier = graph.before[copy] & (self.readers[target] | self.writers[target])
        if not all(self._in_step(block[node], source, target, start) for node in writers & self.readers[target]):
            return False
        if target.holds and source.holds is not target.holds:
            # The variable must not change before anything that can fail, but for a branch that guards it too.
            failing = {node for node in graph.before[copy] if block[node].fallible}
            guarding = {node for node in failing & writers if self._guards(block[node], source, target)}
            if any(block[node].fallible for node in writers - guarding):
                return False
            earlier |= failing - guarding
        later = graph.after[copy] & self.writers[target]
        if not later.isdisjoint(readers) or graph.reaches(writers, earlier):
            return False
        added = graph.connect(earlier, writers)
        if graph.reaches(later, readers):
            graph.disconnect(added)
            return False
        graph.connect(readers, later)
        return True

    def _guards(self, stage: Stage, source: Buffer, target: Buffer) -> bool:
        """Whether a branch keeps `source` whole, and can fail only while that is a value of the target's variable."""
        if not (source.holds and isinstance(stage, Branch)):
            return False
        if (first := _as_copy(self.block[min(self.writers[source])])) and first[0].holds is target.holds:
            return True
        return not any(isinstance(s, HostCall) or (isinstance(s, Loop) and s.polls) for s in flatten(stage.inner))

    def _in_step(self, stage: Stage, source: Buffer, target: Buffer, start: Index) -> bool:
        """Whether a stage reads each element of the target only at the point where it would overwrite it."""
        if not isinstance(stage, Nest) or stage.style != "plain" or stage.reduced:
            return False
        written = (target, start + stage.stores[0].index)
        places = (self._place(term.buffer, term.index) for term in stage.loads)
        return all(place == written for place in places if place[0] is target)
