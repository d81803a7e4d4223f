"""The forms that a primitive's derivative takes. Each is written once, and serves both modes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from tensorlang.ir.node import Node

Rule: TypeAlias = Callable[..., "Node"]


class Partials:
    """For each operand, `rule(g, out, *operands)` is `g` times the partial derivative, element by element.

    An operand whose rule is None or missing has no derivative.
    """

    def __init__(self, *rules: Rule | None) -> None:
        self.rules = {index: rule for index, rule in enumerate(rules) if rule}


@dataclass(frozen=True)
class Linear:
    """Linear in its float operands together. `transpose(g, index, *operands, **attrs)` is one's cotangent."""

    transpose: Rule


@dataclass(frozen=True)
class Bilinear:
    """Linear in each of two operands alone, with a `guards` attribute. `transpose` is as for `Linear`."""

    transpose: Rule


@dataclass(frozen=True)
class Forward:
    """`rule(tangent, out, operand, **attrs)` is linear in the tangent, so reverse mode can transpose it."""

    rule: Rule


Derivative: TypeAlias = Partials | Linear | Bilinear | Forward
