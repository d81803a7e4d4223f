"""Small hand-written programs for the runtime's tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from tensorlang.backends.native.llvm import F32, I32, I64, PTR, VOID, Code, Module
from tensorlang.backends.native.runtime import Image, Site, assemble, host_target, load
from tensorlang.ir import DTYPES, TensorType


def tensor(dtype, *shape):
    return TensorType(DTYPES[dtype], shape)


class Main(Code):
    def __init__(self, target=None):
        super().__init__(Module(target or host_target()), [PTR, PTR], I32)
        self.table, self.context = self.params

    def buffer(self, position):
        return self.load(PTR, self.offset(self.table, position, PTR))

    def check(self, name, *args):
        status = self.external(name, I32, self.context, *args)
        with self.when(status.ne(0)):
            self.ret(status)

    def copy(self, to, source, size):
        self.external("memcpy", PTR, self.buffer(to), self.buffer(source), self.index(size))

    def finish(self):
        self.ret(self.constant(I32, 0))
        self.module.define(self, "main")
        return self.module

    def executable(self, inputs=(), outputs=(), *, arena=0, threads=1, brief=False, fixed=(), sites=()):
        image = Image(assemble(self.finish()), tuple(inputs), tuple(outputs), arena, threads, brief)
        return load(image, fixed, sites)


def doubler(*shape, **options):
    main, count = Main(), 1
    for size in shape:
        count *= size
    with main.loop(count) as i:
        main.store(main.load(F32, main.offset(main.buffer(0), i, F32)) * 2, main.offset(main.buffer(1), i, F32))
    return main.executable([tensor("float32", *shape)], [tensor("float32", *shape)], **options)


def through_host(function, **options):
    """Gives `function(x)`, and `x` as it was kept in the arena meanwhile."""
    main, type = Main(), tensor("int64", 2)
    main.copy(3, 0, 16)
    main.check("tl_host", main.index(0), main.table)
    main.copy(2, 3, 16)
    return main.executable([type], [type, type], sites=[Site(function, (type,), (type,))], **{"arena": 16, **options})


def endless(**options):
    """Says `running`, then polls for ever."""
    main = Main()
    main.check("tl_host", main.index(0), main.table)
    with main.loop(1 << 62):
        main.check("tl_poll")
    return main.executable(sites=[Site(lambda: print("running", flush=True) or (), (), ())], **options)


def tally(room, threads, rounds=1, pause_us=0):
    """Takes a count of tasks, and runs them `rounds` times.

    Gives how often each index ran, the last worker to run it, and how often a worker's number was wrong or in use.
    """
    main = Main()
    task = Code(main.module, [PTR, I64, I64])
    table, index, worker = task.params
    runs, workers, faults, in_use = (task.load(PTR, task.offset(table, n, PTR)) for n in range(1, 5))
    clash = task.emit(I64, f"atomicrmw xchg {task.offset(in_use, worker, I64)}, i64 1 seq_cst")
    with task.when(clash.ne(0) | (worker >= threads)):
        task.emit(I64, f"atomicrmw add {faults}, i64 1 seq_cst")
    if pause_us:
        task.external("usleep", I32, task.constant(I32, pause_us))
    task.emit(I64, f"atomicrmw add {task.offset(runs, index, I64)}, i64 1 seq_cst")
    task.store(worker, task.offset(workers, index, I64))
    task.emit(I64, f"atomicrmw xchg {task.offset(in_use, worker, I64)}, i64 0 seq_cst")

    for position, words in (1, room), (2, room), (3, 1), (4, 1024):
        main.external("memset", PTR, main.buffer(position), main.constant(I32, 0), main.index(8 * words))
    count, function = main.load(I64, main.buffer(0)), main.address_of(main.module.define(task))
    with main.loop(rounds) as round:
        main.external("tl_parallel", VOID, main.context, function, main.table, count)
        with main.loop(count) as i, main.when(main.load(I64, main.offset(main.buffer(1), i, I64)).ne(round + 1)):
            main.store(main.index(-1), main.buffer(3))  # the join came too soon
    outputs = [tensor("int64", room), tensor("int64", room), tensor("int64")]
    return main.executable([tensor("int64")], outputs, arena=8 * 1024, threads=threads)


def python(script):
    """A new process that runs `script` with this module's names."""
    prelude = f"import sys; sys.path.insert(0, {os.fspath(Path(__file__).parent)!r})\n"
    prelude += "import os, signal, time, numpy as np\nfrom mains import *\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def output_of(process):
    """The rest of what it prints, once it has ended well."""
    with process:
        try:
            text, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0
    return text.strip()
