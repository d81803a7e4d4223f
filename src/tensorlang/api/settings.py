"""The keywords that say how a loaded program is run."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypedDict

from tensorlang.backends import BACKENDS, Options


class Settings(TypedDict, total=False):
    backend: str | None
    """By default `native`, or `xla` if a device is named."""
    device: str | None
    precision: str | None
    threads: int | None
    profile: bool
    check_nan: bool


def chosen_options(settings: Settings) -> Options:
    if unknown := sorted(set(settings) - set(Settings.__annotations__)):
        raise TypeError(f"there is no setting {unknown[0]!r}; choose from {', '.join(Settings.__annotations__)}")
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    options = replace(Options("xla" if "device" in given else "native"), **given)
    if options.backend not in BACKENDS:
        raise ValueError(f"there is no back end {options.backend!r}; choose {' or '.join(BACKENDS)}")
    if options.threads is not None and (not isinstance(options.threads, int) or options.threads < 1):
        raise ValueError(f"threads is a positive integer, not {options.threads!r}")
    return options
