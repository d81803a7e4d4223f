"""The process's one pool of threads, as LLVM IR that knows nothing of Python.

`tl_parallel` deals its indices into contiguous shares, one for each worker, the caller being worker 0. A worker
takes from the front of its own share, then from the backs of the others. Only work that has been claimed is
waited for, so a worker that is late, asleep or could not be started costs nothing but its help.

A claim is one compare-and-swap on a share's `claims`, which holds all that decides it. The job is read only after
a claim succeeds, and cannot end before the claim is reported done. So a worker may be any number of jobs behind.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorlang.backends.native.llvm import I32, I64, PTR, VOID, Code, Module, Value
from tensorlang.backends.native.runtime import system
from tensorlang.backends.native.runtime.cores import MOST_THREADS
from tensorlang.backends.native.runtime.records import Field, Member, Record

EXPORTS = ("tl_parallel", "tl_forget_workers")

_IDLE_SPIN_NS = 60_000  # bridges calls from a Python loop, and short serial stretches
_JOIN_SPIN_NS = 200_000  # longer, since the caller's waking delays the whole program
_TURNS_BETWEEN_CLOCKS = 256
_WOKEN_BY_EACH = 4  # sleepers are woken down a tree, which spreads the system calls
_LINE = 128  # processors fetch cache lines in pairs
_MOST_UNITS_A_SHARE = 1024
_BITS = (MOST_THREADS * _MOST_UNITS_A_SHARE).bit_length()


class _Share(Record):
    """A worker's part of the job, in units of `grain` indices."""

    claims = Member(I64)  # from the low bits up: the first unclaimed unit, the end of them, the job's workers
    unfinished = Member(I64)
    round = Member(I64)  # changes with every job
    task = Member(PTR)
    data = Member(PTR)
    grain = Member(I64)
    count = Member(I64)


class _Bed(Record):
    """Where a worker sleeps. It has a line of its own, which stays in its wakers' caches."""

    asleep = Member(I64)
    thread = Member(PTR)  # null if it could not be started
    semaphore = Member(PTR)  # its first word: the system's own is longer


class _Pool(Record):
    busy = Member(I64)
    started = Member(I64)
    counting = Member(I64)
    users = Member(I64)
    process = Member(I32)


def _stopping(code: Code) -> Field:
    """On a line of its own, since workers read it after every job."""
    return Field(code.address_of("stopping"), I64)


def _share(worker: Value) -> _Share:
    return _Share(worker.code.offset(worker.code.address_of("shares"), worker * _LINE))


def _bed(worker: Value) -> _Bed:
    return _Bed(worker.code.offset(worker.code.address_of("beds"), worker * _LINE))


def _unpack(claims: Value) -> tuple[Value, Value, Value]:
    mask = (1 << _BITS) - 1
    return claims & mask, (claims >> _BITS) & mask, claims >> 2 * _BITS


def _divide_up(a: Value, b: Value) -> Value:
    return a.code.binary("udiv", a - 1, b) + 1


def write(module: Module) -> None:
    """Define the `EXPORTS`. The first word of `tl_parallel`'s context is the number of threads to use."""
    for name, lines in ("pool", 1), ("stopping", 1), ("shares", MOST_THREADS), ("beds", MOST_THREADS):
        module.declare(name, f"@{name} = internal global [{lines * _LINE} x i8] zeroinitializer, align {_LINE}")
    module.define(_parallel(module), "tl_parallel")
    forget = Code(module)  # for the child of a `fork`, which has none of its parent's threads
    pool = _Pool(forget.address_of("pool"))
    pool.started.set(0)
    pool.busy.set(0)
    module.define(forget, "tl_forget_workers")


def _call(code: Code, write: Callable[[Module], Code], *args: Value) -> None:
    code.call(code.module.shared(write.__name__, lambda: write(code.module)), VOID, *args)


def _parallel(module: Module) -> Code:
    code = Code(module, [PTR, PTR, PTR, I64])
    context, task, data, count = code.params
    pool, caller = _Pool(code.address_of("pool")), code.index(0)
    workers = code.intrinsic("smin", code.intrinsic("smin", code.load(I64, context), MOST_THREADS), count)
    with code.when(workers > 1), code.when(pool.busy.update("xchg", 1).eq(0)):
        _grow(workers)
        _deal(task, data, count, workers)
        _call(code, _take_part, caller, workers, _share(caller).round.get())
        with code.loop(workers) as worker:
            _await(caller, _share(worker).unfinished, lambda left: left.eq(0), _JOIN_SPIN_NS)
        pool.busy.set(0, "release")
        code.ret()
    with code.loop(count) as index:
        code.call(task, VOID, data, index, caller)
    return code


def _grow(workers: Value) -> None:
    code = workers.code
    pool = _Pool(code.address_of("pool"))
    with code.loop(workers, start=pool.started.get()) as worker:
        share, bed = _share(worker), _bed(worker)
        for field in share.claims, share.round, bed.asleep, bed.thread:
            field.set(0)
        system.create_semaphore(code, bed.semaphore.address)
        with code.when(worker > 0):
            work = code.module.define(_work(code.module))
            bed.thread.set(system.start_thread(code, work, code.cast("inttoptr", worker, PTR)))
        pool.started.set(worker + 1)


def join(workers: Value) -> None:
    """Become a user of the pool, and start its threads now, so that no later job has to."""
    code = workers.code
    pool = _Pool(code.address_of("pool"))
    with _users(code) as users:
        users.set(users.get() + 1)
        with code.when(workers > 1), code.when(pool.busy.update("xchg", 1).eq(0)):  # else a job has started them
            _grow(workers)
            pool.busy.set(0, "release")


def leave(code: Code) -> None:
    """Undo a `join`. The last user ends the threads, after which the code may be unloaded."""
    pool = _Pool(code.address_of("pool"))
    with _users(code) as users:
        users.set(users.get() - 1)
        with code.when(users.get().eq(0)):
            _stopping(code).set(1, "seq_cst")
            with code.loop(pool.started.get(), start=1) as worker, code.when(_bed(worker).thread.get().ne(0)):
                _share(worker).round.update("add", 1)
                _call(code, _wake, worker)
                system.join_thread(code, _bed(worker).thread.get())
            with code.loop(pool.started.get()) as worker:
                system.destroy_semaphore(code, _bed(worker).semaphore.address)
            pool.started.set(0)
            _stopping(code).set(0)


@contextmanager
def _users(code: Code) -> Iterator[Field]:
    """Their count, under a lock of its own, so that coming and going never waits for a job."""
    pool = _Pool(code.address_of("pool"))
    with code.repeat(lambda: pool.counting.update("xchg", 1).ne(0)):
        system.give_way(code)
    process = system.process(code)
    with code.when(pool.process.get().ne(process)):  # the child of a `fork` has none of its parent's threads
        pool.process.set(process)
        pool.started.set(0)
    yield pool.users
    pool.counting.set(0, "release")


def _deal(task: Value, data: Value, count: Value, workers: Value) -> None:
    code = task.code
    grain = _divide_up(count, workers * _MOST_UNITS_A_SHARE)
    units = _divide_up(count, grain)
    round = _share(code.index(0)).round.get() + 1
    end = code.slot(units)
    with code.loop(workers) as dealt:
        worker = workers - 1 - dealt  # last first, so that a worker's share is there before its waker's
        share, first = _share(worker), code.binary("udiv", units * worker, workers)
        for field, value in (share.task, task), (share.data, data), (share.grain, grain), (share.count, count):
            field.set(value)
        share.unfinished.set(end.get() - first, "monotonic")
        share.claims.set(first | (end.get() << _BITS) | (workers << 2 * _BITS), "release")
        share.round.set(round, "release")
        end.set(first)


def _work(module: Module) -> Code:
    """A thread's whole life."""
    code = Code(module, [PTR], PTR)
    worker = code.cast("ptrtoint", code.params[0], I64)
    share, seen = _share(worker), code.slot(code.index(0))
    with code.repeat(lambda: _stopping(code).get("seq_cst").eq(0)):
        _await(worker, share.round, lambda round: round.ne(seen.get()), _IDLE_SPIN_NS, polite=True)
        seen.set(share.round.get("acquire"))
        _, _, workers = _unpack(share.claims.get("monotonic"))
        _call(code, _take_part, worker, workers, seen.get())
    code.ret(code.constant(PTR, 0))
    return code


def _take_part(module: Module) -> Code:
    """Wake this worker's helpers, then empty its own share and each of the others in turn."""
    code = Code(module, [I64, I64, I64])
    worker, workers, round = code.params
    code.line("fence seq_cst")  # either a helper sees its share, or it is seen to be asleep
    first = worker * _WOKEN_BY_EACH + 1
    with code.loop(code.intrinsic("smin", first + _WOKEN_BY_EACH, workers), start=first) as helper:
        _call(code, _wake, helper)
    with code.loop(worker + workers, start=worker) as turn:
        _empty(worker, code.select(turn < workers, turn, turn - workers))
        with code.when(_share(worker).round.get("monotonic").ne(round)):
            code.ret()  # a new job, in which its own share comes first
    return code


def _empty(worker: Value, owner: Value) -> None:
    """Run units of `owner`'s share until none is unclaimed."""
    code, share = worker.code, _share(owner)
    own = worker.eq(owner)
    claims, done = code.slot(share.claims.get("monotonic")), code.slot(code.index(0))

    def on_offer() -> Value:
        first, end, workers = _unpack(claims.get())
        return (first < end) & (worker < workers)

    with code.repeat(on_offer):
        before = claims.get()
        claims.set(share.claims.replace(before, code.select(own, before + 1, before - (1 << _BITS))))
        with code.when(claims.get().eq(before)):
            first, end, _ = _unpack(before)
            task, data, grain = share.task.get(), share.data.get(), share.grain.get()
            start = code.select(own, first, end - 1) * grain
            with code.loop(code.intrinsic("smin", start + grain, share.count.get()), start=start) as index:
                code.call(task, VOID, data, index, worker)
            done.set(done.get() + 1)
            claims.set(share.claims.get("monotonic"))
    with code.when(done.get() > 0), code.when(share.unfinished.update("sub", done.get()).eq(done.get())):
        _call(code, _wake, code.index(0))


def _wake(module: Module) -> Code:
    code = Code(module, [I64])
    bed = _bed(code.params[0])
    with code.when(bed.asleep.get("seq_cst").ne(0)), code.when(bed.asleep.update("xchg", 0).ne(0)):
        system.post(code, bed.semaphore.address)
    return code


def _await(worker: Value, field: Field, ready: Callable[[Value], Value], spin_ns: int, polite: bool = False) -> None:
    """Spin, then sleep, until `field` is `ready`. A `polite` spinner leaves its core to any thread that wants it."""
    code, bed = worker.code, _bed(worker)
    turns, bedtime = code.slot(code.index(0)), code.slot(code.index(0))
    with code.repeat(lambda: ~ready(field.get("acquire"))):
        system.relax(code)
        turns.set(turns.get() + 1)
        with code.when((turns.get() & (_TURNS_BETWEEN_CLOCKS - 1)).eq(0)):
            now = system.nanoseconds(code)
            bedtime.set(code.select(bedtime.get().eq(0), now + spin_ns, bedtime.get()))
            with code.when(now > bedtime.get()):
                bed.asleep.set(1, "seq_cst")
                with code.when(~ready(field.get("seq_cst"))):
                    system.wait(code, bed.semaphore.address)
                bed.asleep.set(0, "monotonic")
            if polite:
                with code.when(now <= bedtime.get()):
                    system.give_way(code)
