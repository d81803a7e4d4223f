"""Source places, and the errors that point at them."""

from tensorlang.diagnostics.errors import CompileError, Error, Frame, RunError
from tensorlang.diagnostics.places import Origin, Source, Span

__all__ = ["CompileError", "Error", "Frame", "Origin", "RunError", "Source", "Span"]
