"""JAX, or the error that says how to install it."""

from __future__ import annotations

from typing import Any, TypeAlias

from tensorlang.host.extras import require

jax = require("jax", "xla", "XLA")
lax, jnp = jax.lax, jax.numpy

Tensor: TypeAlias = Any
"""An array on a device, or what stands for one while JAX traces."""
