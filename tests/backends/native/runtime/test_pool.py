import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from backends.native.runtime.mains import output_of, python, tally

from tensorlang.backends.native.llvm import Module, Target
from tensorlang.backends.native.runtime import assemble, pool

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def check(executable, count, rounds=1):
    runs, workers, faults = executable(np.array(count))
    done = max(count, 0)
    assert (runs[:done] == rounds).all()
    assert not runs[done:].any()
    assert faults == 0
    return workers[:done]


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 64])
def test_every_index_runs_once(threads):
    executable = tally(70_001, threads, rounds=3)
    for count in -1, 0, 1, 2, 3, 63, 64, 65, 2048, 2049, 70_001:
        check(executable, count, rounds=3)


def test_many_short_jobs_of_changing_widths():
    executables = [tally(16, threads, rounds=500) for threads in (2, 8, 3)]
    for turn in range(60):
        check(executables[turn % 3], 2 + turn % 15, rounds=500)


def test_sleeping_workers_are_woken_and_start_on_their_own_shares():
    executable = tally(16, 8, pause_us=20_000)
    expected = list(range(8))
    # A busy machine may make a worker so late that its share is taken, but not every time.
    assert any(check(executable, 16)[::2].tolist() == expected for _ in range(50))


def test_several_python_threads_share_the_pool():
    executable = tally(200, 3, rounds=50)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda count: check(executable, count, rounds=50), range(200)))


def test_a_forked_child_gets_workers_of_its_own():
    script = """
        import warnings
        warnings.simplefilter("ignore")
        executable = tally(8, 2, pause_us=5000)
        def helped():
            return any(executable(np.array(8))[1].any() for _ in range(50))
        assert helped()
        if not os.fork():
            print(helped(), executable(np.array(8))[0].tolist(), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0 and helped()
    """
    assert output_of(python(script)) == f"True {[1] * 8}"


@on_linux
def test_workers_start_on_need_block_signals_and_sleep():
    script = """
        def threads():
            return set(os.listdir("/proc/self/task"))
        def status(thread, field):
            return open(f"/proc/self/task/{thread}/status").read().split(f"\\n{field}:")[1].split()[0]

        before, executable = threads(), tally(8, 4)
        executable(np.array(1))
        assert threads() == before
        executable(np.array(8))
        workers = threads() - before
        while any(status(worker, "State") != "S" for worker in workers):
            time.sleep(0.01)
        time.sleep(0.1)
        switches = [status(worker, "voluntary_ctxt_switches") for worker in workers]
        time.sleep(0.1)
        assert switches == [status(worker, "voluntary_ctxt_switches") for worker in workers]
        assert all(int(status(worker, "SigBlk"), 16) >> (signal.SIGINT - 1) & 1 for worker in workers)
        assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
        print([status(worker, "State") for worker in workers])
    """
    assert output_of(python(script)) == str(["S"] * 3)


@on_linux
def test_the_caller_does_the_work_when_no_thread_can_start():
    script = """
        import resource
        executable = tally(8, 4)
        executable(np.array(1))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (4 << 20),) * 2)  # no room for a stack
        print([result.tolist() for result in executable(np.array(8))])
    """
    assert output_of(python(script)) == str([[1] * 8, [0] * 8, 0])


@pytest.mark.parametrize(
    ("triple", "sleep"),
    [("aarch64-unknown-linux-gnu", b"sem_wait"), ("arm64-apple-macosx", b"dispatch_semaphore_wait")],
)
def test_the_pool_compiles_for_other_systems_without_python(triple, sleep):
    pool.write(module := Module(Target(triple, "generic", frozenset())))
    assert sleep in assemble(module)
    assert "@Py" not in str(module)
