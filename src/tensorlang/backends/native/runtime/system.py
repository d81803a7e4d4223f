"""All that the runtime's generated code asks of the operating system: clocks, semaphores and threads."""

from __future__ import annotations

from tensorlang.backends.native.llvm import I32, I64, PTR, VOID, Code, Value

SEMAPHORE_BYTES = 64
_STACK_BYTES = 16 << 20
_OPAQUE = "[256 x i8]"  # room for any system's `pthread_attr_t` or `sigset_t`


def _is_apple(code: Code) -> bool:
    return "apple" in code.target.triple


def nanoseconds(code: Code, coarse: bool = False) -> Value:
    """A steady clock. The coarse one moves every few milliseconds, and costs little more than a load."""
    # CLOCK_MONOTONIC_RAW and its _APPROX, or CLOCK_MONOTONIC and its _COARSE.
    clock = ((4, 5) if _is_apple(code) else (1, 6))[coarse]
    time = code.allocate("[2 x i64]")
    code.external("clock_gettime", I32, code.constant(I32, clock), time)
    return code.load(I64, time) * 10**9 + code.load(I64, code.offset(time, 1, I64))


def relax(code: Code) -> None:
    """Tell the processor that this is one turn of a waiting loop."""
    if code.target.is_arm:
        code.external("llvm.aarch64.isb", VOID, code.constant(I32, 15))
    elif code.target.triple.startswith("x86"):
        code.external("llvm.x86.sse2.pause", VOID)


def give_way(code: Code) -> None:
    """Let any thread that waits for this core have it."""
    code.external("sched_yield", I32)


def create_semaphore(code: Code, semaphore: Value) -> None:
    if _is_apple(code):
        code.store(code.external("dispatch_semaphore_create", PTR, code.index(0)), semaphore)
    else:
        code.external("sem_init", I32, semaphore, code.constant(I32, 0), code.constant(I32, 0))


def post(code: Code, semaphore: Value) -> None:
    """Never blocks, which signalling a condition under its mutex could."""
    if _is_apple(code):
        code.external("dispatch_semaphore_signal", I64, code.load(PTR, semaphore))
    else:
        code.external("sem_post", I32, semaphore)


def wait(code: Code, semaphore: Value) -> None:
    """Sleep until a post, or perhaps less."""
    if _is_apple(code):
        code.external("dispatch_semaphore_wait", I64, code.load(PTR, semaphore), code.index(-1))
    else:
        code.external("sem_wait", I32, semaphore)


def start_thread(code: Code, function: str, argument: Value) -> None:
    """Try to run `ptr function(ptr argument)` on a new thread, which receives no signals."""
    attributes, every_signal, mask, thread = (code.allocate(_OPAQUE) for _ in range(4))
    set_mask = code.constant(I32, 3 if _is_apple(code) else 2)
    code.external("pthread_attr_init", I32, attributes)
    code.external("pthread_attr_setstacksize", I32, attributes, code.index(_STACK_BYTES))
    code.external("sigfillset", I32, every_signal)
    code.external("pthread_sigmask", I32, set_mask, every_signal, mask)  # a thread inherits its maker's mask
    code.external("pthread_create", I32, thread, attributes, code.address_of(function), argument)
    code.external("pthread_sigmask", I32, set_mask, mask, code.constant(PTR, 0))
    code.external("pthread_attr_destroy", I32, attributes)
