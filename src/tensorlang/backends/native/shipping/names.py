"""The user's names as identifiers that are safe in C and C++, whatever else a file includes."""

from __future__ import annotations

import re
from collections.abc import Iterable

_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true
    try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
    complex errno far hyper imaginary interface linux math_errhandling near nil noreturn pascal cdecl small stderr
    stdin stdout unix context
    """.split()  # noqa: SIM905
)
"""Keywords, the lower-case macros of the usual headers, and the name that every function has for its context."""

_TAKEN_PREFIXES = frozenset(
    ("cnd", "epoll", "memfd", "mtx", "pthread", "sem", "stdbool", "stdint", "thrd", "timer", "timerfd", "tss")
)
"""With `_create` or `_destroy` these are the C library's functions, or with `.h`, what our header includes."""


def _plain(name: str) -> str:
    """ASCII letters, digits and single underscores, which are never reserved for the compiler."""
    spelt = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in name)
    return re.sub(r"[^A-Za-z0-9]+", "_", spelt).strip("_")


def prefix_for(stem: str) -> str:
    """What the files and the functions of the program `stem`.tl start with."""
    name = _plain(stem)
    return name if name[:1].isalpha() and name not in _TAKEN_PREFIXES else _plain(f"model_{name}")


def functions(prefix: str, entries: Iterable[str]) -> list[str]:
    return _distinct(_plain(f"{prefix}_{entry}") for entry in entries)


def parameters(names: Iterable[str]) -> list[str]:
    return _distinct(name if name[:1].isalpha() else f"x{name}" for name in map(_plain, names))


def _distinct(names: Iterable[str]) -> list[str]:
    """A name that could be a keyword, a macro or a type gains an underscore, and one that is taken, a number."""
    chosen: dict[str, None] = {}
    for name in names:
        risky = name in _RESERVED or name.isupper() or name.endswith("_t")
        candidates = [name + "_" * risky, *(f"{name}_{number}" for number in range(2, len(chosen) + 2))]
        chosen[next(candidate for candidate in candidates if candidate not in chosen)] = None
    return list(chosen)
