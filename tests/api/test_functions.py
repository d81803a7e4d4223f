"""Calls from Python: from several threads, from callbacks, and with other libraries' arrays."""

import inspect
import io
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import pytest

import tensorlang
from tensorlang.host.terminal import status

PROGRAM = """
import "hooks"
var n = 0
var other = 0
func bump() { seen = n; hooks.hook(); n = seen + 1 }
func bumpOther() { other = other + 1 }
func draws() { var w = random.uniform(<>); emit w }
func twice(x) { emit x + x }
func fail() { assert(n < 0) }
"""


@pytest.fixture
def hooked(backend, tmp_path):
    """Gives a module whose `bump` calls `hook(module)` between reading and writing its variable."""
    (tmp_path / "hooks.py").write_text("import tensorlang\ndef hook() -> None: tensorlang._hook()")

    with pytest.MonkeyPatch.context() as patch:

        def load(hook):
            module = tensorlang.compile(PROGRAM, backend=backend, roots=[tmp_path])
            patch.setattr(tensorlang, "_hook", lambda: hook(module), raising=False)
            return module

        yield load


def test_threads_lose_no_update(hooked):
    m = hooked(lambda _: threading.Event().wait(0.001))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: m.bump(), range(40)))
    assert int(m.variables["n"]) == 40


def test_a_callback_calls_back_in_while_another_thread_compiles(hooked):
    def hook(m):
        assert int(pool.submit(lambda: m.twice(1)).result(30)) == 2
        waiting.append(pool.submit(lambda: m.draws()))
        threading.Event().wait(0.1)
        m.bumpOther()

    waiting = []
    with ThreadPoolExecutor(1) as pool:
        m = hooked(hook)
        m.bump()
        assert 0 < float(waiting[0].result(30)) < 1
    assert (int(m.variables["n"]), int(m.variables["other"])) == (1, 1)


def test_an_error_leaves_the_progress_line(hooked):
    m, terminal = hooked(None), io.StringIO()
    status.draw(terminal, "50%", 0)
    with pytest.raises(tensorlang.RunError):
        m.fail()
    assert terminal.getvalue().endswith("50%\n")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_dlpack_inputs(hooked, dtype):
    result = hooked(None).twice(jnp.asarray([[1, 2], [3, 4]], dtype).T)
    assert (result.dtype.name, result.tolist()) == (dtype, [[2, 6], [4, 8]])


def test_a_whole_number_serves_as_floating():
    result = tensorlang.compile("func same(x Floating) { emit x }").same([1, 2])
    assert (result.dtype.name, result.tolist()) == ("float32", [1, 2])


def test_an_error_comes_without_the_compilers_frames():
    text = "func f(x) { emit grad[func(x) { emit nn.softmax(x @ x).sum() }](x) }\n"
    x = [[1.0] * 3] * 2
    for fail in (lambda: tensorlang.compile(text).f(x), lambda: tensorlang.compile(text + "f(ones(<2, 3>))")):
        with pytest.raises(tensorlang.CompileError) as caught:
            fail()
        assert not any("elaborate" in str(entry.path) for entry in caught.traceback)


def test_repeated_calls_take_tensors_and_keep_nothing():
    module = tensorlang.compile("func f(x) { emit x + 1 }\nfunc g(x) { emit a = x + 1; emit b = x * 2 }")
    x = tensorlang.Float32([1.0, 2.0])
    references = sys.getrefcount(x.numpy())
    for _ in range(3):
        y, both = module.f(module.f(x)), module.g(x)
        assert (type(y), y.tolist()) == (tensorlang.Float32, [3, 4])
        assert {name: value.tolist() for name, value in both.items()} == {"a": [2, 3], "b": [2, 4]}
    result = weakref.ref(y.numpy())
    del y
    assert result() is None
    now = sys.getrefcount(x.numpy())
    assert now == references
    assert module.f(x=x).tolist() == module.f(x[::-1])[::-1].tolist() == [2, 3]
    x.release()
    with pytest.raises(ValueError, match="released"):
        module.f(x)


def test_a_repeated_call_converts_as_the_first_did():
    f = tensorlang.compile("func f(x float16, y uint8, z) { emit x; emit y; emit z }").f
    for _ in range(2):
        assert [x.tolist() for x in f(1.5, 3, True).values()] == [1.5, 3, True]
        assert [x.tolist() for x in f(z=2, y=255, x=1e9).values()] == [float("inf"), 255, 2]
        assert [x.tolist() for x in f(z=2.5, y=0, x=1.0).values()] == [1, 0, 2.5]
        assert f(1.5, 3, tensorlang.Int32([[1, 2], [3, 4]]).T)["z"].tolist() == [[1, 3], [2, 4]]
        with pytest.raises(tensorlang.CompileError, match="out of bounds"):
            f(1.5, -1, True)


def test_a_repeated_call_fails_as_the_first_did():
    f = tensorlang.compile("func f(x, i) { emit x[i] }").f
    x, errors = tensorlang.Float32([1.0, 2.0]), []
    for _ in range(3):
        try:
            f(x, tensorlang.Int32(2))
        except tensorlang.RunError as error:
            assert len(traceback.extract_tb(error.__traceback__)) == 1
            errors.append(weakref.ref(error))
    assert [error() for error in errors] == [None] * 3


def test_inspect_finds_a_signature():
    f = tensorlang.compile("func f(x) { emit x }").f
    assert list(inspect.signature(f).parameters) == ["args", "keywords"]
    assert "function" in inspect.signature(type(f)).parameters
