"""The systems that a library can be built for, and the choice of a processor within one."""

from __future__ import annotations

from typing import NamedTuple

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.runtime import host_target, thread_count
from tensorlang.backends.native.runtime.toolchain import X86_CPUS
from tensorlang.backends.native.shipping.processor import CHECKED
from tensorlang.diagnostics import CompileError


class Platform(NamedTuple):
    name: str
    triple: str
    cpu: str
    """The default."""
    threads: int
    """The most that a library uses by default. Tiles planned for a few too many cost little."""


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("linux-x86_64", "x86_64-unknown-linux-gnu", "x86-64-v3", 8),
        Platform("linux-aarch64", "aarch64-unknown-linux-gnu", "generic", 8),
        Platform("macos-arm64", "arm64-apple-macosx11.0", "apple-m1", 8),
        Platform("windows-x86_64", "x86_64-w64-windows-gnu", "x86-64-v3", 8),
        Platform("android-arm64", "aarch64-unknown-linux-android21", "generic", 4),
        Platform("ios-arm64", "arm64-apple-ios13.0", "apple-a12", 4),
        Platform("wasm32", "wasm32-unknown-unknown", "generic", 1),
    )
}

_X86_CPUS = {
    **X86_CPUS,
    "alderlake": X86_CPUS["x86-64-v3"],
    **dict.fromkeys(("icelake-server", "sapphirerapids", "znver4", "znver5"), X86_CPUS["x86-64-v4"]),
}
_ARM_CPUS = (
    "generic",
    *(f"cortex-{model}" for model in ("a53", "a55", "a72", "a76", "a78", "x1", "x3")),
    *(f"neoverse-{model}" for model in ("n1", "n2", "v1", "v2")),
    *(f"apple-{model}" for model in ("a12", "a14", "a16", "m1", "m2", "m3", "m4")),
)
_WASM_FEATURES = frozenset({"simd128", "bulk-memory", "nontrapping-fptoint", "sign-ext"})


def choose(name: str, cpu: str | None = None, threads: int | None = None) -> tuple[Platform, Target, int]:
    """The platform, the processor and the most threads. `native` is this machine, in all three."""
    if name == "native":
        platform, cpu, threads = _this_platform(), cpu or "native", thread_count(threads)
    else:
        platform = PLATFORMS[name]
        threads = thread_count(threads or platform.threads)
    target = _processor(platform, cpu or platform.cpu)
    return platform, target, 1 if target.is_wasm else threads


def _this_platform() -> Platform:
    host = host_target()
    for platform in PLATFORMS.values():
        plain = Target(platform.triple, "", frozenset())
        if (plain.system, plain.is_x86, plain.is_arm) == (host.system, host.is_x86, host.is_arm):
            return platform
    raise CompileError(f"libraries cannot be built for {host.triple}", hint=f"choose from {', '.join(PLATFORMS)}")


def _processor(platform: Platform, cpu: str) -> Target:
    """A name only tunes the code. What it may use is listed feature by feature, so that `create` can check it all."""
    plain, host = Target(platform.triple, "", frozenset()), host_target()
    if plain.is_x86:
        base, choices = "x86-64", dict(_X86_CPUS)
    elif plain.is_arm:
        base, choices = "generic", dict.fromkeys(_ARM_CPUS, frozenset({"neon"}))
    else:
        base, choices = "mvp", {"generic": _WASM_FEATURES}
    if (plain.is_x86, plain.is_arm) == (host.is_x86, host.is_arm):
        choices["native"] = host.features if host.is_x86 else choices["generic"]
    if cpu not in choices:
        raise CompileError(f"{platform.name} has no processor {cpu!r}", hint=f"choose from {', '.join(choices)}")
    features = choices[cpu].intersection(CHECKED) if plain.is_x86 else choices[cpu]
    return Target(platform.triple, base, features, host.cpu if cpu == "native" else cpu)
