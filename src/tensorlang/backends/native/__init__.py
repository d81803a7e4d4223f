"""The native back end: a whole program becomes one function of machine code, through LLVM.

IR -> `legalize` -> `lower` to loops over buffers -> `passes` -> `emit` LLVM IR -> `runtime`.
"""

from __future__ import annotations

import marshal
import sys

from tensorlang.backends import Options
from tensorlang.backends.native import runtime
from tensorlang.backends.native.interface import Interface, site_of
from tensorlang.backends.native.kept import Kept, memory_for
from tensorlang.backends.native.legalize import legalize
from tensorlang.diagnostics import RunError
from tensorlang.ir import Executable, Program


def compile_program(program: Program, options: Options) -> Executable:
    interface = Interface(program.with_roots(legalize(program.roots)))
    threads = runtime.thread_count(options.threads)
    key, timings = f"{interface.fingerprint} {threads}", None
    if options.profile or (entry := runtime.cache.fetch(key)) is None:
        from tensorlang.backends.native.compiler import build  # a cached program needs none of it

        built = build(interface, runtime.host_target(), threads, options.profile)
        if built.arena_bytes > sys.maxsize:
            raise RunError("out of memory: the program's intermediate values are more than any machine can address")
        code, timings = runtime.assemble(built.module), built.timings
        entry = marshal.dumps((code, built.arena_bytes, built.brief, [tuple(copy) for copy in built.kept]))
        if timings is None:
            runtime.cache.store(key, entry)
    code, arena_bytes, brief, kept = marshal.loads(entry)
    sources, fixed = interface.sources, interface.values + [variable.stamp for variable in interface.stamped]
    fixed += [memory_for(copy, sources[copy.source]) for copy in map(Kept._make, kept)]
    inputs, outputs = (tuple(node.type for node in side) for side in (program.inputs, program.outputs))
    image = runtime.Image(code, inputs, outputs, arena_bytes, threads, brief)
    sites = [site_of(node) for node in interface.sites]
    return runtime.load(image, fixed if timings is None else [*fixed, timings], sites, program)
