"""The primitives, by family, each with its rules and the function that builds it."""

# Loading any of them loads this one, which completes the rules of the views.
from tensorlang.ir.ops import reductions as reductions
