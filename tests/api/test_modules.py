"""Loading programs, calling their functions and touching their variables from Python."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest

import tensorlang

PROGRAM = """
var w float64<2> = 1
size = 3
func same(x) { emit x }
func wide(x float64, n uint8 = 1) { emit x; emit n }
func scaled[by](x) { emit by * x }
func twice[f](x) { emit f(f(x)) }
func Counter[] { var count = 0; emit next = func() { count = count + 1; emit count } }
func loss(x float64<2>) { emit (w * x).sum() }
func TestFirst() { emit ok = true }
Step = train.SGD[loss: loss, rate: 1]
func draw() { emit random.uniform(<4>) }
"""


@pytest.fixture
def m(backend):
    return tensorlang.compile(PROGRAM, backend=backend)


def test_inputs_of_any_layout(m):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(2, 3)
    for given in (x, np.asfortranarray(x), x.astype(">f4"), unaligned, tensorlang.Tensor(x), x.tolist(), x):
        result = np.asarray(m.same(given))
        assert result.dtype == np.float32 and np.array_equal(result, x)


def test_python_numbers_take_the_declared_type(m):
    result = m.wide(0.1, n=200)
    assert float(result["x"]) == 0.1 and result["n"].dtype == np.uint8
    assert m.same(1).dtype == np.int32
    m.Step([0.1, 2])
    assert np.asarray(m.variables["w"]).tolist() == [0.9, -1]


@pytest.mark.parametrize("bad", [None, 2**40, [[1], [1, 2]], np.array([1j]), ["a"], object()])
def test_bad_inputs(m, bad):
    with pytest.raises(tensorlang.CompileError, match="input 1 of `same`"):
        m.same(bad)


def test_a_wrong_count_after_a_good_call(m):
    x = np.ones(2, np.float32)
    m.same(x)
    with pytest.raises(tensorlang.CompileError, match="takes 1 input"):
        m.same(x, x)


def test_attributes(m):
    assert int(m.twice.bind(f=m.scaled.bind(by=3))(1)) == 9
    first, second = m.Counter.bind(), m.Counter.bind()
    assert [int(first()), int(first()), int(second())] == [1, 2, 1]


def test_variables(m):
    before = m.variables["w"]
    m.variables["w"] = [2, 3]
    assert float(m.loss([1, 1])) == 5 and np.asarray(before).tolist() == [1, 1]
    with pytest.raises(tensorlang.CompileError, match="float64<2>"):
        m.variables["w"] = np.ones(3)
    with pytest.raises(KeyError, match="no variable"):
        m.variables["v"]


def test_names(m):
    assert m.entry_points() == ["TestFirst", "Step"] and int(m.size) == 3
    assert list(m.TestFirst.named_outputs()) == ["ok"]
    with pytest.raises(AttributeError, match="did you mean `scaled`"):
        m.scald  # noqa: B018


def test_a_seed_gives_the_same_draws_on_every_back_end(backend):
    def draws(**options):
        return np.asarray(tensorlang.compile(PROGRAM, **options).draw()).tolist()

    assert draws(backend=backend, seed=7) == draws(backend="reference", seed=7) != draws(backend=backend, seed=8)


def test_checking_allocates_no_variables_and_enters_main(tmp_path):
    file = tmp_path / "huge.tl"
    file.write_text("var w float32<1000000, 1000000> = 0\nfunc Main() { emit w @ ones(<3>) }")
    with pytest.raises(tensorlang.CompileError, match="1000000 is not 3"):
        tensorlang.check(file)


def test_plain_statements_need_no_compiler():
    code = """import sys, tensorlang
assert "numpy" not in sys.modules
tensorlang.compile("layer = nn.Dense[inputs: 784, outputs: 128]")
assert "llvmlite" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_program_with_effects_is_freed(tmp_path):
    text = "var w float32<9> = 1\nfunc Save[path]() { for i in 0..2 { if w[0] > 0 { data.save(path) } } }"
    module = tensorlang.compile(text)
    module.Save.bind(path=str(tmp_path / "w.safetensors"))()
    context = weakref.ref(module._runtime.session.cx)
    del module
    for _ in range(3):  # compiled code lets go of its functions once it is itself collected
        gc.collect()
    assert context() is None
