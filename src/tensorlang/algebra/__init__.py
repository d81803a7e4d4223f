"""Functions as terms in the normal form of real-number algebra. `tensorlang.algebra.relations` adds miniKanren."""

from tensorlang.algebra.forms import equivalent, evaluate, inputs, normalize
from tensorlang.transforms.algebra.printing import text
from tensorlang.transforms.algebra.terms import Term

__all__ = ["Term", "equivalent", "evaluate", "inputs", "normalize", "text"]
