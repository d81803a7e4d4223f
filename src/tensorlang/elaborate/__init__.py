"""The partial evaluator: it runs what is known at compile time, and builds IR for the rest."""

from tensorlang.elaborate.context import Host
from tensorlang.elaborate.session import Session

__all__ = ["Host", "Session"]
