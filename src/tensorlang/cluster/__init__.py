"""One program on several processes: starting them, joining them through `jax.distributed`, and watching them."""
