"""The TensorFlow back end: the IR becomes graph nodes, which a session runs or a file keeps.

IR -> `lowering` (with a module of rules for each family of primitives) -> `operations` -> `protos`,
and from there `running`, or `metagraph` and `files`.
"""

from tensorlang.backends.tensorflow import control, effects, elementwise, indexing, products, reductions, views, windows
from tensorlang.backends.tensorflow.running import compile_program

__all__ = [
    "compile_program", "control", "effects", "elementwise", "indexing", "products", "reductions", "views", "windows",
]  # fmt: skip
