"""What the code generator knows of the processor that it writes for."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """An LLVM triple, CPU name and set of enabled features."""

    triple: str
    cpu: str
    features: frozenset[str]
    tuning: str = ""
    """A CPU to schedule the code for, without using any more of its features."""

    @property
    def system(self) -> str:
        return next((name for name in ("windows", "apple", "wasm") if name in self.triple), "linux")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def is_wasm(self) -> bool:
        return self.system == "wasm"

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def has_avx512(self) -> bool:
        return {"avx512f", "avx512dq", "avx512bw", "avx512vl"} <= self.features

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if "avx2" in self.features else 16

    @property
    def registers(self) -> int:
        return 32 if self.has_avx512 or self.is_arm else 16

    @property
    def has_fma(self) -> bool:
        return self.is_arm or "fma" in self.features
