"""Ways to look at a compiled function. `tensorlang show` and the REPL's `:show` both call `show`."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from tensorlang.diagnostics import Error

if TYPE_CHECKING:
    from tensorlang.elaborate import Session
    from tensorlang.elaborate.values import Value

_VIEWS = {
    "tensorlang": ("source", "source"),
    "ir": ("listing", "listing"),
    "llvm": ("machine", "llvm"),
    "asm": ("machine", "asm"),
    "dot": ("picture", "dot"),
    "svg": ("picture", "svg"),
    "summary": ("summary", "summary"),
}
"""The module and the function of each form."""
FORMS = tuple(_VIEWS)


def show(
    session: Session,
    value: Value,
    form: str = "tensorlang",
    inputs: Mapping[str, str] | None = None,
    all_values: bool = False,
) -> str:
    """A function in one of the `FORMS`. It is compiled, and not run.

    `inputs` gives types such as "float32<3, 4>" by name. With `all_values`, source text holds even large tensors.
    """
    from tensorlang.views.tracing import trace

    if form not in _VIEWS:
        raise Error(f"there is no view `{form}`", hint=f"choose from {', '.join(FORMS)}")
    module, name = _VIEWS[form]
    view = getattr(import_module(f"{__name__}.{module}"), name)
    traced = trace(session, value, inputs or {})
    return str(view(traced, all_values) if form == "tensorlang" else view(traced))
