"""What the native back end makes of a function for this machine: LLVM IR, and assembly."""

from __future__ import annotations

from tensorlang.backends.native import runtime
from tensorlang.backends.native.compiler import build
from tensorlang.backends.native.interface import Interface
from tensorlang.backends.native.legalize import legalize
from tensorlang.backends.native.llvm import Module
from tensorlang.backends.native.runtime.toolchain import assembly
from tensorlang.diagnostics import CompileError
from tensorlang.views.tracing import Traced, giving_sizes


def llvm(traced: Traced) -> str:
    return str(_module(traced))


def asm(traced: Traced) -> str:
    return assembly(_module(traced))


def _module(traced: Traced) -> Module:
    program = traced.program
    if hint := giving_sizes({x.attrs["name"]: x for x in program.inputs}):
        raise CompileError("machine code is made for one size of each input", hint=hint)
    interface = Interface(program.with_roots(legalize(program.roots)))
    return build(interface, runtime.host_target(), runtime.thread_count(None)).module
