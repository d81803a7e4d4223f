import pickle
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from backends.native.runtime.mains import Main, doubler, output_of, python, tensor, through_host

from tensorlang.backends.native.llvm import I64, VOID
from tensorlang.backends.native.runtime import linker
from tensorlang.diagnostics import RunError
from tensorlang.ir import DTYPES

either_way = pytest.mark.parametrize("brief", [False, True])


@either_way
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3,), (2, 3), (100, 7)])
def test_a_call_gives_a_tuple_of_ordinary_arrays(shape, brief):
    x = np.asarray(np.random.default_rng(0).normal(size=shape), np.float32)
    (y,) = doubler(*shape, brief=brief)(x)
    np.testing.assert_array_equal(y, x * 2, strict=True)
    assert type(y) is np.ndarray
    assert y.flags.carray


def test_unfit_arguments_give_none():
    double, x = doubler(2, 3), np.ones((2, 3), np.float32)
    unfit = [
        x.astype(np.float64),
        x.astype(np.int32),
        x.astype(x.dtype.newbyteorder()),
        x.reshape(3, 2),
        x.reshape(6),
        x.reshape(2, 3, 1),
        x[:1],
        np.asfortranarray(x),
        np.ones((2, 6), np.float32)[:, ::2],
        np.zeros(25, np.uint8)[1:].view(np.float32).reshape(2, 3),
        np.ma.array(x),
        x.tolist(),
        np.float32(1),
        None,
    ]
    assert [double(each) for each in unfit] == [None] * len(unfit)
    assert double() is None
    assert double(x, x) is None


@pytest.mark.parametrize("name", DTYPES)
def test_each_element_type_is_told_from_the_others(name):
    main, type = Main(), tensor(name, 2)
    main.copy(1, 0, 2 * type.dtype.bytes)
    identity = main.executable([type], [type])
    for other, dtype in DTYPES.items():
        x = pickle.loads(pickle.dumps(np.array([1, 0], dtype.numpy)))  # with an equal dtype that is another object
        x.flags.writeable = False
        assert (identity(x) is not None) == (other == name)
    x = np.array([1, 0], type.dtype.numpy)
    np.testing.assert_array_equal(identity(x)[0], x, strict=True)


@pytest.mark.parametrize("arena", [1, 3 << 20])
def test_the_table_holds_an_aligned_arena_and_then_the_fixed_buffers(arena):
    main, counter = Main(), np.array([5])
    main.store(main.cast("ptrtoint", main.buffer(1), I64), main.buffer(0))
    main.store(main.load(I64, main.buffer(2)) + 1, main.buffer(2))
    step = main.executable([], [tensor("int64")], arena=arena, fixed=[counter])
    first, second = step()[0], step()[0]
    assert first == second
    assert first % 64 == 0
    assert counter == 7


def test_large_outputs_are_aligned_and_reused():
    double, y, addresses = doubler(1000), np.ones(1000, np.float32), set()
    for _ in range(20):
        (y,) = double(y)
        addresses.add(y.ctypes.data)
    assert (y == 2**20).all()
    assert len(addresses) == 2
    assert all(address % 64 == 0 for address in addresses)


@pytest.mark.parametrize("hold", [lambda y: y, lambda y: y[3:][::2], lambda y: y.T, memoryview, np.from_dlpack])
def test_a_held_result_is_never_overwritten(hold):
    double = doubler(1000)
    held = [hold(double(np.full(1000, n, np.float32))[0]) for n in range(10)]
    del double
    for n, y in enumerate(held):
        assert (np.asarray(y) == 2 * n).all()


def test_changing_a_result_does_not_affect_later_ones():
    double, x = doubler(1000), np.ones(1000, np.float32)
    (y,) = double(x)
    y.flags.writeable = False
    del y
    assert double(x)[0].flags.writeable


def test_calls_keep_no_references():
    x, dtype = np.ones(1000, np.float32), np.dtype(np.float32)
    double = doubler(1000)
    double(x)
    before = sys.getrefcount(x), sys.getrefcount(dtype), sys.getrefcount(np.dtype(np.uint8))
    held = [double(x) for _ in range(100)]
    owner = weakref.ref(held[50][0].base)
    del held
    assert owner() is None
    assert sys.getrefcount(x) == before[0]
    assert sys.getrefcount(dtype) <= before[1]
    assert abs(sys.getrefcount(np.dtype(np.uint8)) - before[2]) <= 3


@pytest.mark.parametrize("size", [1 << 55, 1 << 70])
def test_too_much_memory_is_a_run_error(size):
    outputs = [tensor("float32", 1000), tensor("uint8", 1 << 30, size >> 30)]
    for greedy in Main().executable(arena=size), Main().executable([], outputs):
        for _ in range(2):
            with pytest.raises(RunError, match=f"out of memory: cannot get {size >> 20:,} MiB"):
                greedy()


def test_code_and_buffers_go_with_the_executable(monkeypatch):
    unloaded, unload = [], linker._unload
    monkeypatch.setattr(linker, "_unload", lambda *parts: unloaded.append(unload(*parts)))
    fixed = np.zeros(4)
    executable, buffer = Main().executable(fixed=[fixed]), weakref.ref(fixed)
    del fixed
    assert executable() == ()
    assert buffer() is not None
    assert not unloaded
    del executable
    assert buffer() is None
    assert len(unloaded) == 1


def test_a_missing_symbol_is_an_exception():
    main = Main()
    main.external("no_such_function", VOID)
    with pytest.raises(RuntimeError):
        main.executable()


@either_way
def test_a_host_function_takes_and_gives_arrays(brief):
    seen = []
    call = through_host(lambda x: seen.append(x) or [(x * 10)[::-1]], brief=brief)
    assert call(np.array([1, 2]))[0].tolist() == [20, 10]
    assert seen[0].tolist() == [1, 2]


@either_way
def test_a_host_functions_exception_is_raised_by_the_call(brief):
    call = through_host(lambda x: [x + 1 // int(x[0])], brief=brief)
    with pytest.raises(ZeroDivisionError):
        call(np.array([0, 0]))
    assert call(np.array([1, 2]))[0].tolist() == [2, 3]


@pytest.mark.parametrize("results", [[], [np.zeros(2)], [np.array([1])], [np.array([1, 2])] * 2])
def test_wrong_results_from_a_host_function_are_refused(results):
    with pytest.raises(RunError, match="a host function gave"):
        through_host(lambda x: results)(np.array([1, 2]))


@either_way
def test_a_call_from_its_own_host_function_has_its_own_arena(brief):
    def descend(x):
        return [sum(call(x - 1))] if x[0] else [x]

    call = through_host(descend, brief=brief)
    assert [y.tolist() for y in call(np.array([5, 5]))] == [[10, 10], [5, 5]]


@either_way
def test_calls_from_several_threads_overlap_safely(brief):
    together = threading.Barrier(4, timeout=30)
    call = through_host(lambda x: (together.wait(), [-x])[1], brief=brief)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda n: call(np.array([n, n])), range(40)))
    assert [(y[0], x[0]) for y, x in results] == [(-n, n) for n in range(40)]


def test_a_forked_child_has_its_own_arena():
    script = """
        def meanwhile(x):
            if x[0] == 1:
                os.write(go, b".")
                os.wait()
            return [x]

        call = through_host(meanwhile, arena=1 << 20)
        call(np.array([0, 0]))
        wait, go = os.pipe()
        if not os.fork():
            os.read(wait, 1)
            call(np.array([2, 2]))
            os._exit(0)
        print(call(np.array([1, 1]))[1])
    """
    assert output_of(python(script)) == "[1 1]"


@either_way
def test_ctrl_c_interrupts_a_compiled_loop(brief):
    process = python(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            endless(brief={brief})()
        except KeyboardInterrupt as error:
            print("interrupted", "in the loop" if error.__traceback__.tb_next is None else "before it")
    """)
    assert process.stdout.readline() == "running\n"
    threading.Event().wait(0.3)  # for it to leave the host function
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "interrupted in the loop"


def test_the_host_programs_handlers_run_and_the_loop_goes_on():
    script = """
        ticks = []
        def tick(*_):
            ticks.append(1)
            if len(ticks) == 3:
                sys.exit(print("three ticks"))
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        signal.signal(signal.SIGALRM, tick)
        loop = endless()
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        loop()
    """
    assert output_of(python(script)).endswith("three ticks")


def test_a_loop_on_a_daemon_thread_does_not_hold_up_exit():
    script = """
        import threading
        threading.Thread(target=endless(), daemon=True).start()
        time.sleep(0.2)
    """
    assert output_of(python(script)) == "running"
