"""The native back end: a whole program becomes one function of machine code, through LLVM.

IR -> `legalize` -> `lower` to loops over buffers -> `passes` -> `emit` LLVM IR -> `runtime`.
"""

from __future__ import annotations

import struct
import sys

from tensorlang.backends import Options
from tensorlang.backends.native import runtime
from tensorlang.backends.native.interface import Interface, site_of
from tensorlang.backends.native.legalize import legalize
from tensorlang.diagnostics import RunError
from tensorlang.ir import Executable, Program

_HEADER = struct.Struct("<Q?")
"""What a cache entry holds before the object file: the arena's bytes, and whether calls are brief."""


def compile_program(program: Program, options: Options) -> Executable:
    interface = Interface(program.with_roots(legalize(program.roots)))
    threads = runtime.thread_count(options.threads)
    fixed = interface.fixed
    key = f"{interface.fingerprint} {threads}"
    if options.profile or (entry := runtime.cache.fetch(key)) is None:
        from tensorlang.backends.native.compiler import build  # a cached program needs none of it

        built = build(interface, runtime.host_target(), threads, options.profile)
        if built.arena_bytes > sys.maxsize:
            raise RunError("out of memory: the program's intermediate values are more than any machine can address")
        entry = _HEADER.pack(built.arena_bytes, built.brief) + runtime.assemble(built.module)
        if built.timings is None:
            runtime.cache.store(key, entry)
        else:
            fixed.append(built.timings)
    arena_bytes, brief = _HEADER.unpack_from(entry)
    inputs, outputs = (tuple(node.type for node in side) for side in (program.inputs, program.outputs))
    image = runtime.Image(entry[_HEADER.size :], inputs, outputs, arena_bytes, threads, brief)
    return runtime.load(image, fixed, [site_of(node) for node in interface.sites])
