"""The laws as miniKanren relations, and formulas from other systems."""

import numpy as np
import pytest

import tensorlang
from tensorlang import algebra

kanren = pytest.importorskip("kanren")
from tensorlang.algebra.relations import applyo, equalo, lawo, matcho, unknowns  # noqa: E402

W, X, B = (np.random.default_rng(i).uniform(0.2, 0.9, shape) for i, shape in enumerate([(3, 4), (4,), (3,)]))


def term(body):
    return algebra.normalize(tensorlang.compile(f"func f(w, x, b) {{ emit {body} }}", backend="reference").f, W, X, B)


def test_finding_the_parts_of_an_affine_map():
    (a, b), x = unknowns(2), algebra.inputs(W, X, B)[1]
    graph = term('sin(b) + einsum("j,ij->i", x, tanh(w)) + 1')
    assert kanren.run(0, (a, b), matcho(a @ x + b, graph)) == ((term("tanh(w)"), term("1 + sin(b)")),)
    chain = term("b + w @ w.transposed() @ w @ x")
    assert kanren.run(0, a, matcho(a @ x + b, chain)) == (term("w @ w.transposed() @ w"),)
    assert kanren.run(0, a, matcho(a @ x + b, term("w @ exp(x) + b"))) == ()


def test_a_pattern_matches_in_every_way_and_builds_too():
    a, b, q = unknowns(3)
    parts = term("sin(x)"), term("x")
    assert set(kanren.run(0, (a, b), matcho(a * b, term("x * sin(x)")))) == {parts, parts[::-1]}
    assert kanren.run(0, q, kanren.eq((a, b), parts), matcho(2 * a - b, q)) == (term("sin(x) - x + sin(x)"),)
    m = tensorlang.compile("func gate(u, v) { emit u * nn.sigmoid(v) }")
    assert kanren.run(0, (a, b), matcho((m.gate, a, b), term("nn.sigmoid(x) * sin(x)"))) == (parts,)


def test_a_law_runs_in_either_direction():
    (q,), naive, stable = unknowns(1), term("sin(log(1 + x))"), term("sin(log1p(x))")
    assert stable in kanren.run(0, q, lawo(naive, q)) and naive in kanren.run(0, q, lawo(q, stable))
    assert not kanren.run(0, q, lawo(naive, term("cos(log1p(x))")))


def test_the_forms_equal_to_an_expression():
    (q,), bodies = unknowns(1), ["exp(x + sin(x)) - 1", "expm1(x + sin(x))", "exp(x) * exp(sin(x)) - 1"]
    assert set(kanren.run(0, q, equalo(term(bodies[0]), q))) == set(map(term, bodies))
    forms = kanren.run(20, q, equalo(term("x * (cos(x) + sin(x)) + log(1 + exp(x))"), q))
    assert len(set(forms)) == 20 and term("x * cos(x) + x * sin(x) + log1p(exp(x))") in forms
    for form in forms:
        expected = X * (np.cos(X) + np.sin(X)) + np.logaddexp(0, X)
        np.testing.assert_allclose(algebra.evaluate(form, W, X, B), expected, rtol=1e-9)


def test_the_numbers_in_a_pattern():
    (a,) = unknowns(1)
    assert kanren.run(0, a, matcho(2 ** (a * np.float32(3)), term("2 ** (3 * x)"))) == (term("x"),)
    with pytest.raises(TypeError, match="unknowns, terms and numbers, not str"):
        a + "x"


def test_the_laws_of_a_program():
    m = tensorlang.compile("double = law[from: func(a) { emit sin(2 * a) }, to: func(a) { emit 2 * sin(a) * cos(a) }]")
    (q,), product = unknowns(1), term("6 * cos(x) * sin(x)")
    assert term("3 * sin(2 * x)") in kanren.run(3, q, equalo(q, product, laws=[m.double]))


def test_taking_a_term_apart():
    name, u, v = unknowns(3)
    assert kanren.run(0, (name, u), applyo(name, (u,), term("tanh(x)"))) == (("tanh", term("x")),)
    assert kanren.run(0, (u, v), applyo("sum", (u, v), term("2 * sin(x) + x"))) == ((term("x"), term("2 * sin(x)")),)
    with pytest.raises(TypeError, match="`equalo` needs a term"):
        kanren.run(1, u, equalo(u, v))


def test_one_formula_from_three_systems(tmp_path):
    tf, onnx = pytest.importorskip("tensorflow"), pytest.importorskip("onnx")
    arrays = [np.ones(shape, np.float32) for shape in [(2, 3), (3, 4), (4,)]]

    def formula(x, w, b):
        h = tf.transpose(tf.matmul(w, x, transpose_a=True, transpose_b=True)) + b
        return tf.nn.softmax(h * tf.sigmoid(h) / 2) + tf.reduce_mean(tf.square(h), 1, keepdims=True)

    module = tf.Module()
    specs = [tf.TensorSpec(array.shape, name=name) for array, name in zip(arrays, "abc")]
    module.f = tf.function(formula, input_signature=specs, autograph=False)
    tf.saved_model.save(module, str(tmp_path / "saved"), signatures=module.f)
    text = """
        <ir_version: 9, opset_import: ["" : 17]>
        formula (float[2, 3] x, float[3, 4] w, float[4] b) => (float[2, 4] y) {
          h = Gemm(x, w, b)
          half = Constant<value = float {0.5}>()
          gate = Sigmoid(h)
          scaled = Mul(half, gate)
          logits = Mul(scaled, h)
          chances = Softmax<axis = 1>(logits)
          squares = Mul(h, h)
          energy = ReduceMean<axes = [1]>(squares)
          y = Add(energy, chances)
        }
    """
    onnx.save(onnx.parser.parse_model(text), tmp_path / "formula.onnx")
    ours = tensorlang.compile("""
        func f[axis](x, w, b) {
          h = b + x @ w
          powers = exp(h / (2 + 2 * exp(-h)))
          emit powers / powers.sum(alongAxes: axis) + (h ** 2).sum(alongAxes: 1) / 4
        }
    """).f
    imported = [tensorlang.load(tmp_path / name).Main for name in ("saved", "formula.onnx")]
    assert algebra.equivalent(*imported, *arrays)
    for theirs in imported:
        assert algebra.equivalent(ours.bind(axis=1), theirs, *arrays)
        assert not algebra.equivalent(ours.bind(axis=0), theirs, *arrays)
