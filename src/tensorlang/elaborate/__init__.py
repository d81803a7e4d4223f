"""The partial evaluator: it runs what is known at compile time, and builds IR for the rest."""

from tensorlang.elaborate import checkpoints as checkpoints  # adds its names to the table of built-in ones
from tensorlang.elaborate.context import Host
from tensorlang.elaborate.session import Session

__all__ = ["Host", "Session"]
