"""Which stages of a block must come before which, and the merging of stages that this allows."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Protocol, TypeVar

from tensorlang.backends.native.loops.stages import Buffers


class Work(Protocol):
    """A stage, or several."""

    @property
    def reads(self) -> Buffers: ...
    @property
    def writes(self) -> Buffers: ...
    @property
    def fallible(self) -> bool: ...


Cluster = TypeVar("Cluster", bound=Work)

_EFFECTS = object()
_MOST_CANDIDATES = 8


class Dependencies:
    """An acyclic graph over the stages' positions."""

    def __init__(self, stages: Sequence[Work] = ()) -> None:
        self.before: dict[int, set[int]] = {}
        self.after: dict[int, set[int]] = {}
        self._writer: dict[object, int] = {}
        self._readers: dict[object, list[int]] = defaultdict(list)
        for position, stage in enumerate(stages):
            self.add(position, stage)

    def add(self, position: int, stage: Work, alias: Callable[[int], int] = int) -> None:
        """Append a stage. `alias` gives the node that an earlier position has been merged into."""
        reads: list[object] = list(stage.reads)
        writes: list[object] = list(stage.writes)
        # What can fail keeps its order, and a variable changes between the same two failures as it did.
        if stage.fallible:
            writes.append(_EFFECTS)
        elif any(buffer.holds for buffer in stage.writes):
            reads.append(_EFFECTS)
        earlier = [self._writer[thing] for thing in reads + writes if thing in self._writer]
        for thing in reads:
            self._readers[thing].append(position)
        for thing in writes:
            earlier += self._readers.pop(thing, [])
            self._writer[thing] = position
        self.before[position], self.after[position] = set(), set()
        self.connect(map(alias, earlier), [position])

    def last_reader(self, buffer: object) -> int | None:
        readers = self._readers.get(buffer)
        return readers[-1] if readers else None

    def connect(self, firsts: Iterable[int], seconds: Iterable[int]) -> list[tuple[int, int]]:
        """Order all of `firsts` before all of `seconds`, and give the edges that are new."""
        seconds = list(seconds)
        edges = [(a, b) for a in set(firsts) for b in seconds if a != b and b not in self.after[a]]
        for a, b in edges:
            self.after[a].add(b)
            self.before[b].add(a)
        return edges

    def disconnect(self, edges: Iterable[tuple[int, int]]) -> None:
        for a, b in edges:
            self.after[a].discard(b)
            self.before[b].discard(a)

    def remove(self, node: int) -> tuple[set[int], set[int]]:
        """Take a node out, and give its former neighbours."""
        before, after = set(self.before[node]), set(self.after[node])
        self.disconnect([*((a, node) for a in before), *((node, b) for b in after)])
        del self.before[node], self.after[node]
        return before, after

    def reaches(self, starts: Iterable[int], goals: Container[int]) -> bool:
        """Whether a goal comes after one of `starts`."""
        pending, seen = list(starts), set()
        while pending:
            for node in self.after[pending.pop()]:
                if node in goals:
                    return True
                if node not in seen:
                    seen.add(node)
                    pending.append(node)
        return False

    def order(self) -> list[int]:
        """A valid order, as near to the original as may be."""
        waiting = {node: len(before) for node, before in self.before.items()}
        ready = sorted(node for node, count in waiting.items() if not count)
        order = []
        while ready:
            order.append(heapq.heappop(ready))
            for node in self.after[order[-1]]:
                waiting[node] -= 1
                if not waiting[node]:
                    heapq.heappush(ready, node)
        assert len(order) == len(waiting)
        return order


def cluster(
    stages: Sequence[Cluster],
    unite: Callable[[Cluster, Cluster], tuple[float, Cluster] | None],
) -> list[Cluster]:
    """Merge each stage with those that it depends on or shares an input with, the greatest gain first.

    `unite` is given two clusters, of which the first does not depend on the second, and gives the gain and
    their union, or None. The clusters come back in a valid order.
    """
    graph = Dependencies()
    clusters: dict[int, Cluster] = {}
    merged_into: dict[int, int] = {}

    def alias(node: int) -> int:
        root = node
        while root in merged_into:
            root = merged_into[root]
        while node != root:
            merged_into[node], node = root, merged_into[node]
        return root

    def detour(a: int, b: int) -> bool:
        return graph.reaches(graph.after[a] - {b}, {b})

    for node, stage in enumerate(stages):
        siblings = [reader for buffer in stage.reads if (reader := graph.last_reader(buffer)) is not None]
        graph.add(node, stage, alias)
        clusters[node] = stage
        neighbours = sorted({*graph.before[node], *map(alias, siblings)})[-_MOST_CANDIDATES:]
        while neighbours:
            unions = [(other, union) for other in neighbours if (union := unite(clusters[other], clusters[node]))]
            unions.sort(key=lambda offer: (-offer[1][0], -offer[0]))
            while unions and (detour(unions[0][0], node) or graph.reaches([node], {unions[0][0]})):
                unions.pop(0)
            if not unions:
                break
            (other, (_, clusters[node])), neighbours = unions[0], [other for other, _ in unions[1:]]
            before, after = graph.remove(other)
            graph.connect(before, [node])
            graph.connect([node], after)
            merged_into[other] = node
            del clusters[other]
    return [clusters[node] for node in graph.order()]
