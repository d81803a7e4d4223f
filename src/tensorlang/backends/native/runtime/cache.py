"""Machine code on disk. An entry serves only the LLVM and the processor that it was made for."""

from __future__ import annotations

from tensorlang.backends.native.runtime.toolchain import host_target
from tensorlang.host import cache


def fetch(key: str) -> bytes | None:
    return cache.fetch(_qualified(key))


def store(key: str, payload: bytes) -> None:
    cache.store(_qualified(key), payload)


def _qualified(key: str) -> str:
    from llvmlite import __version__ as llvmlite

    target = host_target()
    return ascii((llvmlite, target.triple, target.cpu, sorted(target.features), key))
