"""Fuses nests over the same points into one, so that values pass between them in registers."""

from __future__ import annotations

from dataclasses import replace

from tensorlang.backends.native.loops.stages import Block, Nest, Stage, everywhere
from tensorlang.backends.native.loops.terms import Axis, Buffer, Index, Rewriter
from tensorlang.backends.native.passes.dependencies import cluster

_MOST_TERMS = 160
_MOST_STREAMS = 24


def fuse_nests(block: Block, depth: int) -> Block:
    return cluster(block, _fuse)


def _strides(nest: Nest, index: Index) -> dict[tuple[int, int], Axis] | None:
    """The axes by stride and extent, if the index tells every point of the nest from every other."""
    strides = {(index.stride(axis) or 0, axis.extent): axis for axis in nest.axes}
    return strides if len(strides) == len(nest.axes) and all(stride for stride, _ in strides) else None


def _aligned(first: Nest, second: Nest) -> Nest | None:
    """`second` on the axes of `first`, matched through a buffer that both step through alike."""
    for buffer, index in first.places:
        for other in (other for same, other in second.places if same is buffer):
            ours, theirs = _strides(first, index), _strides(second, other)
            if ours is not None and theirs is not None and ours.keys() == theirs.keys():
                return second.reindex({theirs[key]: (axis.index, (axis,)) for key, axis in ours.items()})
    return None


def _innermost(nest: Nest) -> set[Axis]:
    """The axes along which the nest writes its whole tensors contiguously."""
    return {axis for s in nest.stores if not s.combine for axis in nest.axes if s.index.stride(axis) == 1}


def _fuse(first: Stage, later: Stage) -> tuple[float, Stage] | None:
    if not (isinstance(first, Nest) and isinstance(later, Nest) and first.style == later.style == "plain"):
        return None
    if first.points != later.points or len(first.terms) + len(later.terms) > _MOST_TERMS:
        return None
    if (second := _aligned(first, later)) is None or len(_innermost(first) | _innermost(second)) > 1:
        return None
    reduced = first.reduced | second.reduced
    if first.reduced != second.reduced:
        # Summing over the outermost axis would stop the element-wise work from being split by rows.
        mapped = second if first.reduced else first
        if mapped.reduced or mapped.axes[0] in reduced:
            return None

    written = {(store.buffer, store.index): store for store in first.stores}
    for term in second.loads:
        if term.buffer in first.writes and ((s := written.get((term.buffer, term.index))) is None or s.combine):
            return None
    for store in second.stores:
        in_step = all(term.index == store.index for term in first.loads if term.buffer is store.buffer)
        if store.buffer in first.reads and (store.combine or not in_step):
            return None
        if store.buffer in first.writes and (reduced or not _apart(first, store.buffer, store.index)):
            return None

    second = second.rewrite(Rewriter(values={place: store.value for place, store in written.items()}))
    stores = written | {(store.buffer, store.index): store for store in second.stores}
    fused = replace(first, stores=tuple(stores.values()), reduced=reduced)
    if second.weight > first.weight:
        fused = replace(fused, origin=second.origin)
    return (
        (len(first.places) + len(later.places) - len(fused.places), fused)
        if len(fused.places) <= _MOST_STREAMS
        else None
    )


def _apart(nest: Nest, buffer: Buffer, index: Index) -> bool:
    """Whether `index` is each of the nest's stores to the buffer, or a shift of it, as the parts of a join are."""
    return all(not (store.index - index).terms for store in nest.stores if store.buffer is buffer)


def remove_dead_stores(block: Block) -> Block:
    """Drop the stores to temporaries that fusion has left without readers."""
    read = {buffer for stage in block for buffer in stage.reads}

    def prune(stages: Block, depth: int) -> Block:
        result: Block = []
        for stage in stages:
            if isinstance(stage, Nest) and stage.style == "plain":
                stores = tuple(s for s in stage.stores if s.buffer.slot is not None or s.buffer in read)
                if not stores:
                    continue
                if len(stores) < len(stage.stores):
                    reducing = any(store.combine for store in stores)
                    stage = replace(stage, stores=stores, reduced=stage.reduced if reducing else frozenset())
            result.append(stage)
        return result

    return everywhere(block, prune)
