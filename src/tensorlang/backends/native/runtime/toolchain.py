"""From LLVM IR to an object file, for this processor or another."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from tensorlang.backends.native.llvm import Module, Target
from tensorlang.diagnostics import Error

# The IR arrives vectorised, unrolled and hoisted, so the passes only tidy it. None of them reorders or fuses
# floating-point operations, and neither does the code generator, unless an instruction carries fast-math flags.
PASSES = ("always_inliner", "sroa", "instruction_combine", "simplify_cfg")
CODE_GENERATOR_LEVEL = 1

_X86_V1 = frozenset({"64bit", "cmov", "cx8", "sse", "sse2"})
_X86_V2 = _X86_V1 | {"cx16", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"}
_X86_V3 = _X86_V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"}
_X86_V4 = _X86_V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
X86_CPUS = {
    "x86-64": _X86_V1,
    **dict.fromkeys(("x86-64-v2", "nehalem"), _X86_V2),
    "sandybridge": _X86_V2 | {"avx"},
    **dict.fromkeys(("x86-64-v3", "haswell", "skylake"), _X86_V3),
    **dict.fromkeys(("znver2", "znver3"), _X86_V3 | {"sse4a"}),
    **dict.fromkeys(("x86-64-v4", "skylake-avx512"), _X86_V4),
}

# Held across `fork`, so that a child never inherits LLVM in the middle of another thread's work.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def llvm() -> Iterator[Any]:
    """The sole use of `llvmlite.binding`."""
    with _lock:
        yield _binding()


@functools.cache
def _binding() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def _host() -> tuple[Target, frozenset[str]]:
    """This processor, and the features that it lacks."""
    with llvm() as binding:
        flags = binding.get_host_cpu_features()
        features = frozenset(name for name, present in flags.items() if present)
        # LLVM's loader is surest with ELF, which for Windows has that system's calling convention all the same.
        triple = binding.get_process_triple() + "-elf" * (os.name == "nt")
        return Target(triple, binding.get_host_cpu_name(), features), frozenset(flags) - features


def host_target() -> Target:
    """This processor, or the lesser one that `TENSORLANG_CPU` names."""
    host, _ = _host()
    name = os.environ.get("TENSORLANG_CPU", "").strip()
    if name in ("", "native", host.cpu):
        return host
    cpus = X86_CPUS if host.is_x86 else {"generic": frozenset[str]()}
    usable = [cpu for cpu, features in cpus.items() if features <= host.features]
    if name not in usable:
        raise Error(
            f"TENSORLANG_CPU is {name!r}, which is not a processor whose code is known to run here",
            hint=f"use one of {', '.join([*usable, 'native'])}",
        )
    return Target(host.triple, name, cpus[name])


def assemble(module: Module, exports: Collection[str] | None = None) -> bytes:
    """A position-independent object file. Given `exports`, it has only what they need, and no other name."""
    with _optimised(module, exports) as (machine, parsed):
        return bytes(machine.emit_object(parsed))


def assembly(module: Module) -> str:
    """The same code as `assemble` gives, to read."""
    with _optimised(module) as (machine, parsed):
        return str(machine.emit_assembly(parsed))


@contextmanager
def _optimised(module: Module, exports: Collection[str] | None = None) -> Iterator[tuple[Any, Any]]:
    # A context keeps every constant that it has seen, so each module gets its own.
    with llvm() as binding, binding.create_context() as context, binding.parse_assembly(str(module), context) as parsed:
        machine = _machine(module.target)
        parsed.data_layout = str(machine.target_data)
        parsed.verify()
        for function in () if exports is None else parsed.functions:
            if not function.is_declaration and function.name not in (exports or ()):
                function.linkage = "internal"
        passes = PASSES if exports is None else (*PASSES, "global_dead_code_eliminate")
        with (
            binding.create_pipeline_tuning_options() as tuning,
            binding.create_pass_builder(machine, tuning) as builder,
        ):
            _pass_manager(passes).run(parsed, builder)
        yield machine, parsed


@functools.cache  # llvmlite never frees one
def _pass_manager(names: tuple[str, ...]) -> Any:
    manager = _binding().create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    return manager


@functools.cache
def _machine(target: Target) -> Any:
    binding = _binding()
    host, lacking = _host()
    if target.triple != host.triple:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    # A CPU's name implies features that a virtual machine may have switched off.
    disabled = sorted(lacking) if target == host else []
    features = [*(f"+{name}" for name in sorted(target.features)), *(f"-{name}" for name in disabled)]
    # The loader that Windows gets may put code any distance from its data and from what it calls.
    reloc, model = ("static", "large") if target.triple.endswith("-elf") else ("pic", "small")
    return binding.Target.from_triple(target.triple).create_target_machine(
        target.cpu, ",".join(features), opt=CODE_GENERATOR_LEVEL, reloc=reloc, codemodel=model
    )
