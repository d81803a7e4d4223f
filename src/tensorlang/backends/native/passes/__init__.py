"""The passes over stages, each of which keeps a program's meaning."""

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Block, everywhere
from tensorlang.backends.native.passes.copies import remove_copies
from tensorlang.backends.native.passes.fusion import fuse_nests, remove_dead_stores
from tensorlang.backends.native.passes.hoisting import hoist_invariants
from tensorlang.backends.native.passes.tiling import tile
from tensorlang.backends.native.passes.vectors import choose_loops


def optimise(block: Block, target: Target, threads: int) -> Block:
    """Only the last pass knows the number of threads, and it changes the order of no sum."""
    block = everywhere(block, remove_copies)
    block = everywhere(block, hoist_invariants)
    block = everywhere(block, fuse_nests)
    block = remove_dead_stores(block)
    block = everywhere(block, lambda stages, depth: choose_loops(stages, depth, target))
    return tile(block, target, threads)
