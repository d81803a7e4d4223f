"""Writes stages as LLVM IR: one function for the program, one for each group's tile, one for each distinct kernel."""

from tensorlang.backends.native.emit.program import Emitted, Slots, emit_program

__all__ = ["Emitted", "Slots", "emit_program"]
