"""Run the random programs of seeds FIRST to LAST against the reference, or mutated files through the readers.

The work is done in a child process, which is started again after a crash or a hang. The exit status is 1 on any fault.
Valgrind 3.19 clears the upper lanes in a scalar multiply-add, so confirm a wrong value from it with a plain run.
"""

import argparse
import faulthandler
import os
import re
import resource
import signal
import subprocess
import sys
import traceback
from pathlib import Path

from tensorlang.backends import BACKENDS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

_MARK = "@fuzz "
_VALGRIND = ["valgrind", "--quiet", "--undef-value-errors=no", "--redzone-size=512", "--partial-loads-ok=no"]
_IN_GENERATED_CODE = re.compile(r"==\d+== Invalid .*\n==\d+== +at 0x\w+: \?\?\?\n(?:==\d+== .+\n)*")
"""Only generated code has neither a name nor a file."""


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, help="included")
    parser.add_argument("--backend", nargs="+", default=["native"], choices=BACKENDS)
    parser.add_argument(
        "--family", choices=["small", "large", "smooth", "source", "idx"], help="default: the first three"
    )
    parser.add_argument("--valgrind", action="store_true", help="check each access of the native code")
    parser.add_argument("--patience", type=int, default=60, help="seconds of CPU for a seed before it counts as a hang")
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    return parser.parse_args()


def case(args):
    """The check of a seed, and the text of what it checks."""
    if args.family in ("source", "idx"):
        from fuzzing import idx_files, sources

        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        module = sources if args.family == "source" else idx_files
        return module.check, lambda seed: ascii(module.mutated(seed))[:3000]

    from fuzzing import buffers, differential

    kind = args.family and getattr(differential, args.family.title())
    options = {"memory": buffers.Apart, "threads": 1} if args.valgrind else {}

    def check(seed):
        for backend in args.backend:
            differential.check(seed, backend, kind, **options)

    return check, lambda seed: listing(differential.program_of(seed, kind))


def listing(program):
    from tensorlang.ir import Graph

    names = {}

    def named(nodes):
        return ", ".join(names.setdefault(node, f"%{len(names)}") for node in nodes)

    def lines(graph, margin):
        yield f"{margin}takes " + ", ".join(f"{named([x])}: {x.type}" for x in graph.params)
        for node in (node for node in graph.nodes if node.op.name != "param"):
            attrs = {k: v for k, v in node.attrs.items() if not isinstance(v, Graph) and getattr(v, "size", 1) == 1}
            details = "".join(f" {k}={v}" for k, v in attrs.items())
            yield f"{margin}{named([node])}: {', '.join(map(str, node.types))} = {node.op}({named(node.args)}){details}"
            for inner in node.attrs.values():
                yield from lines(inner, margin + "    ") if isinstance(inner, Graph) else ()
        yield f"{margin}gives {named(graph.results)}"

    return "\n".join(lines(Graph((*program.inputs, *program.reads.values()), program.roots), "  "))


def work(args):
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)  # a hang shows its stack, and then the signal ends the process
    check, _ = case(args)
    patience = args.patience * (50 if args.valgrind else 1)
    for seed in range(args.child, args.last + 1):
        print(f"\n{_MARK}start {seed}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, patience)
        signal.alarm(20 * patience)  # for a wait that uses no CPU
        try:
            check(seed)
            verdict = "passed"
        except Exception:
            traceback.print_exc(-6)
            verdict = "failed"
        print(f"\n{_MARK}{verdict} {seed}", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)


def verdicts(args):
    """Each seed, with what went wrong or None."""
    environment = {"JAX_PLATFORMS": "cpu", "OPENBLAS_NUM_THREADS": "1", **os.environ}
    if args.valgrind:
        environment["TENSORLANG_CPU"] = "haswell"  # valgrind has no AVX-512
    seed = args.first
    while seed <= args.last:
        command = [*_VALGRIND * args.valgrind, sys.executable, *sys.argv, "--child", str(seed)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        said, started = "", False
        with subprocess.Popen(command, env=environment, **output) as child:
            for line in child.stdout:
                if not line.startswith(_MARK):
                    said += line
                elif "start" in line:
                    said, started = "", True
                else:
                    yield seed, said if "failed" in line else "".join(_IN_GENERATED_CODE.findall(said)) or None
                    seed += 1
        if not started:
            sys.exit(f"the child process did not start:\n{said}")
        if seed <= args.last:
            hung = -child.returncode in (signal.SIGPROF, signal.SIGALRM)
            yield seed, f"{'it hung' if hung else f'it crashed with status {child.returncode}'}\n{said[:3000]}"
            seed += 1


def main():
    args = arguments()
    if args.child is not None:
        return work(args)
    total, failed = args.last - args.first + 1, []
    for count, (seed, fault) in enumerate(verdicts(args), 1):
        if fault is not None:
            failed.append(seed)
            print(f"seed {seed} failed: {fault.strip()}", flush=True)
            try:
                print(case(args)[1](seed), flush=True)
            except Exception as error:
                print(f"its program cannot be built: {error!r}")
        if count % max(10, min(1000, total // 10)) == 0:
            print(f"{count} of {total} run, {len(failed)} failed", flush=True)
    spent = sum(os.times()[2:4])
    print(f"{total - len(failed)} of {total} passed, in {spent:.0f} s of CPU" + f"; failed: {failed}" * bool(failed))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
