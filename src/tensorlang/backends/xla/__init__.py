"""The XLA back end: a program as `jax.lax` operations under `jax.jit`, for GPUs, TPUs and clusters."""

# These add their rules to the table.
from tensorlang.backends.xla import control, elementwise, indexing, products, reductions, views  # noqa: F401
from tensorlang.backends.xla.running import compile_program

__all__ = ["compile_program"]
