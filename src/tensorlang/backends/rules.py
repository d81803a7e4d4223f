"""How a back end fills its table of rules, which has one for each primitive."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tensorlang.ir import Op

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


class Rules(dict[Op, Callable[..., _Result]]):
    def register(self, *primitives: Op) -> Callable[[Callable[_Given, _Result]], Callable[_Given, _Result]]:
        """A decorator that makes a function the rule of these primitives."""

        def add(function: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
            self.update(dict.fromkeys(primitives, function))
            return function

        return add
