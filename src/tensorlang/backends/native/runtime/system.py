"""All that generated code asks of the operating system: clocks, semaphores, threads, memory and output."""

from __future__ import annotations

from tensorlang.backends.native.llvm import I1, I32, I64, PTR, VOID, Code, Value

HUGE_PAGE = 2 << 20
_STACK_BYTES = 16 << 20
_OPAQUE = "[256 x i8]"  # room for any system's `pthread_attr_t` or `sigset_t`
_MADV_HUGEPAGE = 14
_APPLE_PROCESSORS_ONLINE = 58
_WINDOWS_FOR_EVER, _WINDOWS_ONLY_RESERVE_STACK = -1, 0x10000


def _int(code: Code, number: int) -> Value:
    return code.constant(I32, number)


def size(code: Code, count: Value | int) -> Value:
    """A `size_t`."""
    return code.cast("trunc", code.index(count), I32 if code.target.is_wasm else I64)


# Time


def nanoseconds(code: Code, coarse: bool = False) -> Value:
    """A steady clock. The coarse one moves every few milliseconds, and costs little more than a load."""
    if code.target.system == "windows":
        return code.external("GetTickCount64", I64) * 10**6 if coarse else _performance_counter(code)
    # CLOCK_MONOTONIC_RAW and its _APPROX, or CLOCK_MONOTONIC and its _COARSE.
    clock = ((4, 5) if code.target.system == "apple" else (1, 6))[coarse]
    time = code.allocate("[2 x i64]")
    code.external("clock_gettime", I32, _int(code, clock), time)
    return code.load(I64, time) * 10**9 + code.load(I64, code.offset(time, 1, I64))


def _performance_counter(code: Code) -> Value:
    counter, frequency = code.slot(code.index(0)), code.slot(code.index(0))
    code.external("QueryPerformanceCounter", I32, counter.address)
    code.external("QueryPerformanceFrequency", I32, frequency.address)
    seconds, ticks = (code.binary(opcode, counter.get(), frequency.get()) for opcode in ("udiv", "urem"))
    return seconds * 10**9 + code.binary("udiv", ticks * 10**9, frequency.get())


def relax(code: Code) -> None:
    """Tell the processor that this is one turn of a waiting loop."""
    if code.target.is_arm:
        code.external("llvm.aarch64.isb", VOID, _int(code, 15))
    elif code.target.is_x86:
        code.external("llvm.x86.sse2.pause", VOID)


def give_way(code: Code) -> None:
    """Let any thread that waits for this core have it."""
    code.external("SwitchToThread" if code.target.system == "windows" else "sched_yield", I32)


# Semaphores. Apple and Windows keep a handle in the first word.


def create_semaphore(code: Code, semaphore: Value) -> None:
    null = semaphore.like(0)
    if code.target.system == "apple":
        code.store(code.external("dispatch_semaphore_create", PTR, code.index(0)), semaphore)
    elif code.target.system == "windows":
        code.store(code.external("CreateSemaphoreW", PTR, null, _int(code, 0), _int(code, 1 << 30), null), semaphore)
    else:
        code.external("sem_init", I32, semaphore, _int(code, 0), _int(code, 0))


def destroy_semaphore(code: Code, semaphore: Value) -> None:
    if code.target.system == "apple":
        code.external("dispatch_release", VOID, code.load(PTR, semaphore))
    elif code.target.system == "windows":
        code.external("CloseHandle", I32, code.load(PTR, semaphore))
    else:
        code.external("sem_destroy", I32, semaphore)


def post(code: Code, semaphore: Value) -> None:
    """Never blocks, which signalling a condition under its mutex could."""
    if code.target.system == "apple":
        code.external("dispatch_semaphore_signal", I64, code.load(PTR, semaphore))
    elif code.target.system == "windows":
        code.external("ReleaseSemaphore", I32, code.load(PTR, semaphore), _int(code, 1), semaphore.like(0))
    else:
        code.external("sem_post", I32, semaphore)


def wait(code: Code, semaphore: Value) -> None:
    """Sleep until a post, or perhaps less."""
    if code.target.system == "apple":
        code.external("dispatch_semaphore_wait", I64, code.load(PTR, semaphore), code.index(-1))
    elif code.target.system == "windows":
        code.external("WaitForSingleObject", I32, code.load(PTR, semaphore), _int(code, _WINDOWS_FOR_EVER))
    else:
        code.external("sem_wait", I32, semaphore)


# Threads


def start_thread(code: Code, function: str, argument: Value) -> Value:
    """Run `ptr function(ptr argument)` on a new thread, which receives no signals. Gives its handle, or null."""
    null, stack, work = argument.like(0), code.index(_STACK_BYTES), code.address_of(function)
    if code.target.system == "windows":
        flags = _int(code, _WINDOWS_ONLY_RESERVE_STACK)
        return code.external("CreateThread", PTR, null, stack, work, argument, flags, null)
    attributes, every_signal, mask = (code.allocate(_OPAQUE) for _ in range(3))
    set_mask, thread = _int(code, 3 if code.target.system == "apple" else 2), code.slot(null)
    code.external("pthread_attr_init", I32, attributes)
    code.external("pthread_attr_setstacksize", I32, attributes, stack)
    code.external("sigfillset", I32, every_signal)
    code.external("pthread_sigmask", I32, set_mask, every_signal, mask)  # a thread inherits its maker's mask
    status = code.external("pthread_create", I32, thread.address, attributes, work, argument)
    code.external("pthread_sigmask", I32, set_mask, mask, null)
    code.external("pthread_attr_destroy", I32, attributes)
    return code.select(status.eq(0), thread.get(), null)


def join_thread(code: Code, thread: Value) -> None:
    if code.target.system == "windows":
        code.external("WaitForSingleObject", I32, thread, _int(code, _WINDOWS_FOR_EVER))
        code.external("CloseHandle", I32, thread)
    else:
        code.external("pthread_join", I32, thread, thread.like(0))


def process(code: Code) -> Value:
    """A number that a forked child does not share with its parent."""
    return _int(code, 0) if code.target.system == "windows" else code.external("getpid", I32)


def cores(code: Code) -> Value:
    """How many this process may use, or less than 1 if the system does not say."""
    if code.target.system == "apple":
        return code.external("sysconf", I64, _int(code, _APPLE_PROCESSORS_ONLINE))
    words = 1 if code.target.system == "windows" else 128
    mask, count = code.allocate(f"[{words} x i64]"), code.slot(code.index(0))
    with code.loop(words) as word:
        code.store(code.index(0), code.offset(mask, word, I64))
    if code.target.system == "windows":
        code.external(
            "GetProcessAffinityMask", I32, code.external("GetCurrentProcess", PTR), mask, code.allocate("i64")
        )
    else:
        code.external("sched_getaffinity", I32, _int(code, 0), code.index(8 * words), mask)
    with code.loop(words) as word:
        count.set(count.get() + code.intrinsic("ctpop", code.load(I64, code.offset(mask, word, I64))))
    return count.get()


def setting(code: Code, name: str) -> Value:
    """The number in an environment variable, or 0."""
    text, number = code.external("getenv", PTR, code.string(name)), code.slot(_int(code, 0))
    with code.when(text.ne(0)):
        number.set(code.external("atoi", I32, text))
    return code.cast("sext", number.get(), I64)


# Memory and output


def allocate(code: Code, count: int) -> Value:
    """Zeroed memory, or null."""
    return code.external("calloc", PTR, size(code, 1), size(code, count))


def release(code: Code, memory: Value) -> None:
    code.external("free", VOID, memory)


def copy(code: Code, to: Value, source: Value, count: int) -> None:
    amount = size(code, count)
    code.external(f"llvm.memcpy.p0.p0.{amount.type}", VOID, to, source, amount, code.constant(I1, 0))


def prefer_huge_pages(code: Code, memory: Value, count: int) -> None:
    """Only advice, and only on Linux."""
    if code.target.system == "linux":
        code.external("madvise", I32, memory, code.index(count), _int(code, _MADV_HUGEPAGE))


def write(code: Code, stream: Value, text: Value, count: Value) -> Value:
    """Give how many bytes went to a file descriptor, or a negative number."""
    if code.target.system == "windows":
        return code.cast("sext", code.external("_write", I32, stream, text, code.cast("trunc", count, I32)), I64)
    amount = size(code, count)
    return code.cast("sext", code.external("write", amount.type, stream, text, amount), I64)
