"""The reference back end: an interpreter over NumPy, which defines what every program means."""

from tensorlang.backends.reference.interpreter import compile_program

__all__ = ["compile_program"]
