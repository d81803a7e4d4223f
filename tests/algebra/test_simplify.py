"""`simplify` in the language: stable forms, cheap forms, users' laws, and what must survive it."""

import subprocess
import sys

import numpy as np
import pytest

import tensorlang
from tensorlang.algebra import evaluate, inputs
from tensorlang.algebra.forms import library_context
from tensorlang.elaborate.laws import Laws
from tensorlang.ir import TensorType, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import float32, float64
from tensorlang.transforms import prepare
from tensorlang.transforms.algebra.costs import work
from tensorlang.transforms.algebra.laws import instance
from tensorlang.transforms.algebra.reading import Reader


def draw(*shapes):
    return [np.random.default_rng(i).uniform(0.2, 0.9, shape) for i, shape in enumerate(shapes)]


def logsumexp(x, axis=None, keepdims=False):
    return np.logaddexp.reduce(np.float64(x), axis, keepdims=keepdims)


def log_softmax(x, axis=None):
    return x - logsumexp(x, axis, keepdims=True)


def log_expit(x):
    return -np.logaddexp(0, -x)


def program(body, count=1, more="", backend="reference"):
    names = ", ".join("abcd"[:count])
    return tensorlang.compile(f"func f({names}) {{ emit {body} }}\ns = simplify[f]\n{more}", backend=backend)


def outputs(f, *args):
    return prepare(f.program(*args)[0]).outputs


def operations(f, *args):
    return sorted(node.op.name for node in nested(walk(outputs(f, *args))) if node.args and node.op.name != "broadcast")


def test_each_built_in_law_keeps_values_and_finds_its_own_left_side():
    library, tried = Laws(library_context(), Reader([])).library, 0
    for law in (law for name in ("identities", "stable", "solving", "rearranging") for law in library(name)):
        types = next(types for types in law.source.samples(float64) if law.source.at(types))
        arrays = draw(*(type.shape for type in types))
        left, right = (instance(side, inputs(*arrays), needed=True) for side in (law.source, law.target))
        np.testing.assert_allclose(evaluate(left, *arrays), evaluate(right, *arrays), rtol=1e-10)
        if law.holds(inputs(*arrays)):
            tried += 1
            found = next(law.rewrites(left))
            np.testing.assert_allclose(evaluate(found, *arrays), evaluate(left, *arrays), rtol=1e-10)
    assert tried > 25


TINY, HUGE = np.float32([[1e-10, -3e-9], [2e-12, 1e-8]]), np.float32([[1e4, -1e4], [9999, 1e4]])


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("log(1 + a)", TINY, np.log1p),
        ("log(1 - 2 * a)", TINY, lambda x: np.log1p(-2 * x)),
        ("a + 1 - exp(3 * a)", TINY, lambda x: x - np.expm1(3 * x)),
        ("(exp(a) - 1) / a", TINY, lambda x: np.expm1(x) / x),
        ("log(exp(a) + 1)", HUGE, lambda x: np.logaddexp(0, x)),
        ("log1p(exp(a))", HUGE, lambda x: np.logaddexp(0, x)),
        ("a * exp(a) / (exp(a) + 1)", HUGE, lambda x: x * np.exp(log_expit(x))),
        ("log(1 / (1 + exp(-a)))", HUGE, log_expit),
        ("log(1 - nn.sigmoid(a))", HUGE, lambda x: log_expit(-x)),
        ("log(nn.softmax(a))", HUGE, lambda x: log_softmax(x, 1)),
        ("log(exp(a) / exp(a).sum(alongAxes: 0))", HUGE, lambda x: log_softmax(x, 0)),
        ("log(exp(a / 2) / exp(a / 2).sum())", HUGE, lambda x: log_softmax(x / 2)),
        ("a - log(exp(a).sum(alongAxes: 1))", HUGE, lambda x: log_softmax(x, 1)),
        ("log(exp(a).mean(squeezingAxes: 0))", HUGE, lambda x: logsumexp(x, 0) - np.log(2)),
        ("log(exp(a).sum(squeezingAxes: {0, 2}))", np.stack([HUGE] * 3), lambda x: logsumexp(x, (0, 2))),
    ],
)
def test_stable_forms(body, x, expected):
    m, wanted = program(body), expected(x.astype(np.float64))
    assert not np.allclose(m.f(x), wanted, rtol=1e-5, atol=1e-30)
    np.testing.assert_allclose(m.s(x), wanted, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("body", ["nn.softmax(a)", "nn.logSoftmax(a)", "nn.softplus(a)", "a.logSumExp()"])
def test_what_is_stable_already_is_not_guarded_again(body):
    m = program(body)
    assert len(operations(m.s, HUGE)) <= len(operations(m.f, HUGE))


def test_a_naive_log_softmax_and_its_gradient_are_finite(backend):
    more = """
        func picked(a) { emit f(a)[1, 0] }
        func weighted(a) { emit (f(a) * [[0.0, 0], [1, 0]]).sum() }
        outer = grad[simplify[picked]]
        inner = simplify[grad[picked]]
        apart = simplify[func(a) { emit grad[weighted](a) }]
    """
    m = program("log(exp(a) / exp(a).sum(alongAxes: 1))", more=more, backend=backend)
    np.testing.assert_allclose(m.s(HUGE), log_softmax(HUGE, 1), rtol=1e-6)
    for gradient in (m.outer, m.inner, m.apart):
        np.testing.assert_allclose(gradient(HUGE), [[0, 0], [1, 0] - np.exp(log_softmax([-1, 0]))], rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "ranks", "gain"),
    [
        ("a @ b @ c", (2, 2, 1), 400),
        ("a @ b @ c @ d", (1, 2, 2, 2), 1),
        ("trace(a @ b)", (2, 2), 400),
        ("(a @ b).diagonal()", (2, 2), 400),
        ("(a @ b).sum()", (2, 2), 400),
        ("(a @ b).mean(squeezingAxes: 0)", (2, 2), 400),
        ("outer(a, b) @ c", (1, 1, 1), 400),
        ("a @ b + a @ c", (2, 2, 2), 1.9),
        ("a @ b - 2 * (c @ b)", (2, 2, 2), 1.9),
        ("a * b + c * a + a * d", (1, 1, 1, 1), 1.6),
        ("after { h = a @ b; h @ c * (h @ d) }", (2, 2, 1, 1), 200),
        ("after { h = a @ b; tanh(h) + h @ c }", (2, 2, 2), 1),
    ],
)
def test_cheaper_forms(body, ranks, gain):
    m, large = program(body, len(ranks)), [TensorType(float32, (1000,) * rank) for rank in ranks]
    assert work(outputs(m.f, *large)) >= gain * work(outputs(m.s, *large))
    arrays = draw(*((4,) * rank for rank in ranks))
    np.testing.assert_allclose(m.s(*arrays), m.f(*arrays), rtol=1e-10)


@pytest.mark.parametrize(
    ("body", "shapes"),
    [
        ("inverse(a) @ b", [(4, 4), (4,)]),
        ("b @ inverse(a + 1)", [(4, 4), (3, 4)]),
        ("b.transposed() @ b @ inverse(a) @ b[0]", [(4, 4), (3, 4)]),
        ("inverse(a) @ b", [(2, 4, 4), (2, 4, 3)]),
    ],
)
def test_a_solve_in_place_of_an_inverse(body, shapes):
    m, arrays = program(body, 2), draw(*shapes)
    np.testing.assert_allclose(m.s(*arrays), m.f(*arrays), rtol=1e-9)

    def solves_for(f):
        return [node.args[1].shape[-1] for node in walk(f.program(*arrays)[0].outputs) if node.op.name == "custom_grad"]

    assert solves_for(m.f) == [4] and solves_for(m.s) in ([1], [3])


@pytest.mark.parametrize(
    ("body", "expected"),
    [("a * a + a", ["add", "mul"]), ("log(1 + exp(a))", ["sigmoid"]), ("a * log(a) - a", ["log"]), ("3 * a + 2", [])],
)
def test_derivatives_come_out_short(body, expected):
    m, x = program(body, more="d = grad[f]\nshort = simplify[d]"), np.float64(0.7)
    assert operations(m.short, x) == expected
    np.testing.assert_allclose(m.short(x), m.d(x), rtol=1e-12)


@pytest.mark.parametrize("form", ["grad[{}]", "vmap[{}]", "hessian[{}]", "vmap[grad[{}]]"])
def test_it_composes_in_both_orders(form):
    body = "log(exp(a * a).sum()) + log(1 + a).sum() * nn.relu(a - 0.5).sum()"
    forms = form.format("f"), form.format("s"), f"simplify[{form.format('f')}]"
    m, (x,) = program(body, more="\n".join(f"g{i} = {text}" for i, text in enumerate(forms))), draw((2, 3))
    np.testing.assert_allclose(m.g1(x), m.g0(x), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(m.g2(x), m.g0(x), rtol=1e-10, atol=1e-12)


def test_what_where_did_not_choose_still_adds_nothing_to_a_gradient():
    m = program("where(a > 0, sqrt(a) * a, 0).sum()", more="g = simplify[func(a) { emit grad[f](a) }]")
    assert m.g(np.float32([-1, 4])).tolist() == [0, 3]


@pytest.mark.parametrize(
    ("body", "a", "b", "expected"),
    [
        ("log(1 - a + 1e-12)", 1, 0, np.log(1e-12)),
        ("b / (1 - a + 1e-7)", 1, 2, 2e7),
        ("(a / b) ** 2", 3e20, 1e20, 9),
        ("(a * b) ** 8 * b", 2e10, 1e-10, 256e-10),
        ("(1 + a / 100) ** 16", 200, 0, 3**16),
        ("(a / 10) ** 30", 30, 0, 3.0**30),
        ("a.norm()", [3e20, 4e20], 0, 5e20),
        ("a.norm(order: 3)", [1e-30, 2e-30], 0, 9 ** (1 / 3) * 1e-30),
        ("hypot(a, b)", 3e30, 4e30, 5e30),
        ("grad[func(x) { emit b * sqrt(x) }](a)", 0, 0, 0),
        ("grad[func(x) { emit (b * x ** 0.3).sum() }](a)", [0, 1], [0, 1], [0, 0.3]),
        ("grad[func(x) { emit x ** b + b ** (x + 1) }](a)", 0, 0, 0),
        ("grad[func(x) { emit (x * x) ** 1.5 + sqrt(x * x) ** 3 * b }](a)", 0, 1, 0),
        ("grad[func(x) { emit exp(-exp(x)) + 1 / (2 + exp(x)) }](a)", 100, 0, 0),
    ],
)
def test_what_was_finite_stays_finite(body, a, b, expected):
    # Without a law to use, `simplify` might keep the function as it is written.
    m = program(f"{body} + log(exp(c))", 3)
    np.testing.assert_allclose(m.s(np.float32(a), np.float32(b), np.float32(0)), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "body", ["exp(a) * sin(a)", "sqrt(1 + a * a)", "sin(sqrt(a))", "log(exp(a * [1.0, 2]).sum())", "a * log(a)"]
)
def test_a_derivative_with_no_pole_to_hide_is_plain(body):
    m = program(body, more="short = simplify[grad[f]]")
    assert not {"chain_mul", "chain_div"} & set(operations(m.short, np.float32(2)))


def test_markers_survive():
    more = "clipped = customGrad[func(x) { emit x * 10 }, backward: func(x, y, dy) { emit dy * 2 }]\ng = grad[s]"
    assert float(program("clipped(a) + a - stopGradient(a) + a * 0", more=more).g(np.float32(3))) == 3


def test_named_sizes():
    m = program("log(exp(a @ b @ c).mean()) + (a[1..].reversed() * 0 + c.sum()).sum()", 3)
    types = [TensorType(float32, shape) for shape in [(named_size("n") + 1, 50), (50, 50), (50,)]]
    assert [node.rank for node in walk(outputs(m.s, *types)) if node.op.name == "dot"] == [1, 1]
    assert "size" in {node.op.name for node in walk(outputs(m.s, *types))}


def test_integers_keep_their_meaning():
    m = program("floorDiv(a * 4, 4) + floorDiv(a, 2) * 2 + int8(a > 0 || !(a > 0))")
    x = np.int8([100, -77, 5])
    assert m.s(x).tolist() == (x * np.int8(4) // 4 + x // 2 * 2 + 1).tolist()
    with pytest.raises(tensorlang.RunError, match="division by zero"):
        program("floorDiv(a, a)").s(np.int32(0))


def test_effects_variables_and_bodies(capsys, backend):
    source = """
        var total = 0.0
        func f(x, i) {
          print("first", log(exp(x[0])))
          r = for k in 0..3; y = x { emit y = if k > 0 { log(exp(y)) + k } else { y + y - y } }
          w = for z = x[0]; z < 1005 { emit z = log(exp(z)) + 1 }
          total = total + log(exp(r:y.sum()))
          print("second", w:z)
          emit r:y[i]
        }
        s = simplify[f]
    """
    m, x = tensorlang.compile(source, backend=backend), np.float32([1000, 2000])
    assert float(m.s(x, 1)) == 2003 and float(m.variables["total"]) == 3006
    assert capsys.readouterr().out.split() == ["first", "1000.0", "second", "1005.0"]
    with pytest.raises(tensorlang.RunError, match="index 2 is out of bounds") as error:
        m.s(x, 2)
    assert 9 in [frame.line for frame in error.value.frames]


def test_code_outside_is_left_as_written():
    source = """
        func f(x) {
          outside = log(exp(x))
          emit inside = simplify[func(y) { emit log(exp(y)) }](x)
          emit captured = simplify[func(y) { emit outside + y * 0 }](x)
          emit passed = simplify[func(y) { emit y * 1 }](outside)
          emit outside
        }
        weak = simplify[func(y) { emit log(exp(y)) }](1000.0)
    """
    m = tensorlang.compile(source, backend="reference")
    assert [float(x) for x in m.f(100.0).values()] == [100, np.inf, np.inf, np.inf] and float(m.weak) == 1000


def test_other_programs_never_load_the_algebra():
    script = """
import sys, tensorlang
tensorlang.compile("g = grad[func(x) { emit log(exp(x)) + x * 0 }](2.0)", backend="reference")
assert not [name for name in sys.modules if "transforms.algebra" in name]
tensorlang.compile("y = simplify[func(x) { emit log(1 + x) }](2.0)", backend="reference")
assert "tensorlang.transforms.algebra" in sys.modules and not {"kanren", "unification"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def with_law(body, law, count=2):
    return program(body, count, f"t = simplify[f, laws: {{law[{law}]}}]")


PYTHAGORAS = "from: func(x) { emit sin(x) ** 2 + cos(x) ** 2 }, to: func(x) { emit 1 }"
EXPONENTS = "from: func(x, y) { emit exp(x) * exp(y) }, to: func(x, y) { emit exp(x + y) }"
POSITIVE = "from: func(x, k) { emit abs(k * x) }, to: func(x, k) { emit k * abs(x) }, when: func(x, k) { emit k > 0 }"
SYMMETRY = "from: func(x <3, 4>) { emit tanh(-x) }, to: func(x) { emit -tanh(x) }, when: func(x) { emit false }"
CHOICE = "from: func(c, x) { emit where(c, x, -x) ** 2 }, to: func(c, x) { emit x * x }"


@pytest.mark.parametrize(
    ("body", "law", "expected"),
    [
        ("3 * cos(a * b) ** 2 + a + sin(b * a) * 3 * sin(a * b)", PYTHAGORAS, ["add"]),
        ("sin(a) ** 2 + cos(b) ** 2", PYTHAGORAS, ["add", "cos", "mul", "mul", "sin"]),
        ("exp(a) * a * exp(b) * exp(-a)", EXPONENTS, ["exp", "mul"]),
        ("abs(a * 2) / 2", POSITIVE, ["abs"]),
        ("abs(a * b)", POSITIVE, ["abs", "mul"]),
        ("tanh(-a)", SYMMETRY, ["neg", "tanh"]),
        ("where(a > b, a, -a) ** 2", CHOICE, ["mul"]),
    ],
)
def test_laws_of_users(body, law, expected):
    m, arrays = with_law(body, law), draw((3, 4), (4,))
    assert operations(m.t, *arrays) == expected
    np.testing.assert_allclose(m.t(*arrays), m.f(*arrays), rtol=1e-12)


@pytest.mark.parametrize(
    "law",
    [
        "from: func(x) { emit sin(x) }, to: func(x) { emit -sin(-x) }",
        "from: func(x) { emit sin(x) }, to: func(x) { emit 2 * sin(x / 2) * cos(x / 2) }",
        "from: func(x) { emit x }, to: func(x) { emit max(x, x - 1) }",
    ],
)
def test_laws_that_loop_stop(law):
    m, (x,) = with_law("sin(a)", law, 1), draw((3,))
    np.testing.assert_allclose(m.t(x), np.sin(x), rtol=1e-9)


@pytest.mark.parametrize(
    ("law", "message"),
    [
        ("from: func(x) { emit x.sum() }, to: func(x) { emit x }", "`from` gives float32<> and `to` float32<5, 5>"),
        ("from: func(x) { emit exp(x) }, to: func(x) { emit x > 0 }", "and `to` bool<5, 5>"),
        ("from: func(x) { emit x.transposed() }, to: func(x) { emit x }", "`from` gives float64<[34], [34]> and"),
        ("from: func(x) { emit exp(x) }, to: func(x, y) { emit x }", "missing inputs"),
        ("from: func(x) { emit exq(x) }, to: func(x) { emit x }", "unknown name `exq`"),
        ("from: func(x) { print(x); emit x }, to: func(x) { emit x }", "cannot have effects"),
        ("from: exp, to: exp, when: func(x) { emit 1 }", "`when` gives bool"),
        ("from: 3, to: exp", "the `from` of a law is a function, not the number 3"),
        ("from: exp", "missing attributes"),
    ],
)
def test_bad_laws(law, message):
    with pytest.raises(tensorlang.CompileError, match=message):
        with_law("exp(a.transposed())", law, 1).t(*draw((3, 4)))


def test_a_law_that_reads_a_variable_is_not_used_in_a_body():
    source = """
        var w = 2.0
        untrue = law[from: func(a) { emit cos(a) }, to: func(a) { emit w + a }]
        func f(x) { emit cos(x); emit (for i in 0..1; y = x { emit y = cos(y) }):y }
        s = simplify[f, laws: {untrue}]
    """
    assert [float(x) for x in tensorlang.compile(source, backend="reference").s(0.0).values()] == [2, 1]


def test_training_takes_the_same_steps():
    source = """
        model = nn.Dense[inputs: 4, outputs: 8] -> nn.relu -> nn.Dense[inputs: 8, outputs: 3]
        func loss(x, y) { emit nn.crossEntropy(nn.dropout(model(x), rate: 0.1), y) }
        step = """
    forms = ["train.Adam[loss: loss, rate: 0.05]", "train.Adam[loss: simplify[loss], rate: 0.05]"]
    steps = [tensorlang.compile(source + form, backend="reference").step for form in [*forms, f"simplify[{forms[0]}]"]]
    x, y = np.float32(draw((6, 4))[0]), np.int32([0, 1, 2] * 2)
    plain, *others = ([float(step(x, y)) for _ in range(4)] for step in steps)
    np.testing.assert_allclose(others, [plain] * 2, rtol=1e-4)


def test_half_precision_does_not_overflow_on_the_way():
    m = program("log(nn.softmax(a)) + log(1 + exp(a)) + a * 300 * 300 / 1000 / 100")
    assert m.s(np.float16([100, -100])).tolist() == [190, -290]


def test_laws_must_be_laws():
    with pytest.raises(tensorlang.CompileError, match="`laws` is a list of laws, but holds the function `exp`"):
        program("a", more="t = simplify[f, laws: {exp}]").t(1.0)
