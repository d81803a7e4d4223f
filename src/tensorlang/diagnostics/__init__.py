"""Source places, and the errors that point at them."""

from tensorlang.diagnostics.errors import CompileError, CompileWarning, Error, Frame, RunError, out_of_memory
from tensorlang.diagnostics.places import Origin, Source, Span

__all__ = ["CompileError", "CompileWarning", "Error", "Frame", "Origin", "RunError", "Source", "Span", "out_of_memory"]
