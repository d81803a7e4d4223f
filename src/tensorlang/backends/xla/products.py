"""Contractions and convolutions, and the guards that keep a zero gradient zero against NaN and infinity."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from tensorlang.backends.xla.convolutions import Convolution
from tensorlang.backends.xla.elementwise import widened
from tensorlang.backends.xla.library import Tensor, jax, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, rule
from tensorlang.ir import Node
from tensorlang.ir.ops.products import DOT, Guards, Labels
from tensorlang.ir.ops.windows import CONV, Window

Bilinear = Callable[[Tensor, Tensor], Tensor]
_PRECISIONS = {"full": lax.Precision.HIGHEST, "fast": lax.Precision.DEFAULT}


@rule(DOT)
def _dot(lower: Lowering, node: Node, a: Tensor, b: Tensor, labels: tuple[Labels, ...], guards: Guards) -> Tensor:
    left, right, result = labels
    own = [label for label in result if (label in left) != (label in right)]
    if own and own[0] in right:  # XLA puts the first operand's axes first
        a, b, left, right, guards = b, a, right, left, (guards[1], guards[0])
    batch, summed = [label for label in result if label not in own], [label for label in left if label not in result]
    numbers = [[[side.index(label) for label in group] for side in (left, right)] for group in (summed, batch)]
    made = [*batch, *(label for label in (*left, *right) if label in own)]
    precision = _PRECISIONS[lower.target.precision]

    def bilinear(p: Tensor, q: Tensor) -> Tensor:
        if lower.target.on_cpu:  # which lacks some of the products of narrow types that a GPU is quickest at
            p, q = widened(p, node.dtype), widened(q, node.dtype)
        product = lax.dot_general(p, q, numbers, precision, node.dtype.wide.numpy)
        return lax.transpose(product, [made.index(label) for label in result])

    plain = witness = bilinear(a, b)
    if sum(guards) == 1 and not lower.target.spread:
        # An element that is not finite spoils every row of the other operand alike, so one row tells.
        rows = left if guards[0] else right
        witness = plain[tuple(slice(1 if label in own and label in rows else None) for label in result)]
    return _guarded(lower, bilinear, a, b, guards, plain, witness).astype(a.dtype)


@rule(CONV)
def _conv(
    lower: Lowering, node: Node, a: Tensor, b: Tensor, solve: str, window: Window, groups: int, guards: Guards
) -> Tensor:
    if lower.target.on_cpu:  # a GPU adds up half-precision terms in float32 by itself
        a, b = widened(a, node.dtype), widened(b, node.dtype)
    convolution = Convolution(window, groups, _PRECISIONS[lower.target.precision])
    unknown = jax.ShapeDtypeStruct(lower.target.shape(node.shape), a.dtype)

    def bilinear(p: Tensor, q: Tensor) -> Tensor:
        if solve == "output":
            return convolution.output(p, q)
        if lower.target.on_cpu:
            return convolution.input(p, q) if solve == "input" else convolution.kernel(p, q)
        # JAX's own forms are those that a GPU's compiler recognises.
        forward = partial(convolution.output, kernel=p) if solve == "input" else partial(convolution.output, p)
        return jax.linear_transpose(forward, unknown)(q)[0]

    plain = bilinear(a, b)
    return _guarded(lower, bilinear, a, b, guards, plain, plain).astype(node.dtype.numpy)


def _guarded(
    lower: Lowering, bilinear: Bilinear, a: Tensor, b: Tensor, guards: Guards, plain: Tensor, witness: Tensor
) -> Tensor:
    """The plain product is right if its `witness` is finite, or if the operand that a guard is against is."""
    if not any(guards):
        return plain
    against = b if guards[0] else a
    if not all(guards) and isinstance(against.size + witness.size, int) and against.size < witness.size:
        witness = against
    doubtful = ~jnp.all(lax.is_finite(witness))
    if lower.target.hasty:
        lower.status = lower.status._replace(code=lower.status.code | doubtful.astype(np.int32))
        return plain
    return lax.cond(doubtful, lambda: _without_zeros(bilinear, a, b, guards, plain), lambda: plain)


def _without_zeros(bilinear: Bilinear, a: Tensor, b: Tensor, guards: Guards, like: Tensor) -> Tensor:
    """The sum of the finite terms, and the others by counting. Five products, in a loop so as to compile only one."""

    def views(x: Tensor, guard: bool) -> list[Tensor]:
        finite, sign = lax.is_finite(x), jnp.where(jnp.isnan(x), 0, lax.sign(x))
        counts = (x != 0) | (not guard)
        return [
            view.astype(x.dtype)
            for view in (jnp.where(finite, x, 0), ~finite, counts, jnp.where(finite, 0, sign), sign)
        ]

    def step(k: Tensor, sums: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        p, q, k = lax.optimization_barrier((a, b, k))  # or XLA would make all the views ahead, and keep room for them
        finite, wild, counts, infinite_sign, sign = views(q, guards[1])
        term = bilinear(
            lax.select_n(k, *views(p, guards[0])), lax.select_n(k, finite, counts, wild, sign, infinite_sign)
        )
        return tuple(jnp.where((k + 1) // 2 == i, total + term, total) for i, total in enumerate(sums))

    finite, others, balance = lax.fori_loop(np.int32(0), np.int32(5), step, (jnp.zeros_like(like),) * 3)
    # The others sum to an infinity if they are all that one, and otherwise to NaN.
    return jnp.where(others == 0, finite, jnp.where(jnp.abs(balance) == others, balance * np.inf, np.nan))
