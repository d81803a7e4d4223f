"""Calls in which the value of an input decides a shape, as it may in an imported model."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tensorlang.api.functions import Function
from tensorlang.elaborate import values
from tensorlang.elaborate.values import Value
from tensorlang.interop import NeedsValues
from tensorlang.ir import PARAM, Array, Program, TensorType, constant, param
from tensorlang.ir.node import SMALL_CONSTANT
from tensorlang.ir.sizes import product

if TYPE_CHECKING:
    from tensorlang.api.modules import Runtime


class Specialising(Function):
    """A function that is compiled once for each value of the small inputs that it turns out to need at compile time."""

    __slots__ = ("_needed",)

    def __init__(self, runtime: Runtime, function: values.Function) -> None:
        super().__init__(runtime, function)
        self._needed: set[int | str] = set()
        """The positions and keywords of those inputs."""

    def _forms(self, args: Sequence[Any], keywords: dict[str, Any], arrays: list[Array]) -> list[Hashable]:
        forms = []
        given: list[tuple[int | str, Any]] = [*enumerate(args), *keywords.items()]
        for key, value in given:
            form = self._form(key, value, arrays)
            is_fixed = key in self._needed and _is_small(form) and form is not value
            forms.append(constant(arrays.pop()) if is_fixed else form)
        return forms

    def _specialise(self, forms: list[Hashable], keywords: Collection[str]) -> tuple[Program, Value]:
        given = [param(form) if _is_small(form) else form for form in forms]  # type: ignore[arg-type]
        try:
            program, result = super()._specialise(given, keywords)
        except NeedsValues as error:
            keys = [*range(len(forms) - len(keywords)), *keywords]
            needed = [key for key, form in zip(keys, given) if form in error.params]
            if not needed or len(needed) < len(error.params):
                raise
            self._needed.update(needed)
            raise _Again(error) from None
        return replace(program, inputs=tuple(node for node in program.inputs if node.op is PARAM)), result

    def _convert_and_run(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        while True:
            try:
                return super()._convert_and_run(args, keywords)
            except _Again:
                continue

    def check(self, /, *args: Any, **keywords: Any) -> None:
        self.program(*args, **keywords)

    def program(self, /, *args: Any, **keywords: Any) -> tuple[Program, Value]:
        given: dict[int | str, Any] = dict([*enumerate(args), *keywords.items()])
        while True:
            try:
                return super().program(*args, **keywords)
            except _Again as again:
                if any(isinstance(given.get(key), TensorType) for key in self._needed):  # so it has no value
                    raise again.args[0] from None


class _Again(Exception):
    """More inputs are now known to be needed. Its argument is the error that showed it."""


def _is_small(form: Hashable) -> bool:
    return isinstance(form, TensorType) and isinstance(count := product(form.shape), int) and count <= SMALL_CONSTANT
