"""The normal form keeps values, does not depend on how an expression was written, and takes linear work."""

import os
import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import random_programs
from algebra import expressions
from ir_helpers import run

import tensorlang
from tensorlang import algebra
from tensorlang.algebra.forms import library_context
from tensorlang.backends import Options, compile_program
from tensorlang.elaborate.laws import Laws
from tensorlang.ir import param, substitute, walk
from tensorlang.ir.types import type_of
from tensorlang.transforms.algebra import simplified, written
from tensorlang.transforms.algebra.distributing import expanded
from tensorlang.transforms.algebra.reading import Reader

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
M, R, V = np.ones((4, 4)), np.ones((3, 4)), np.ones(4)


def function(body, names="a, b, c"):
    return tensorlang.compile(f"func f({names}) {{ emit {body} }}", backend="reference").f


def simplest(roots, params):
    reader = Reader(params)
    return simplified(roots, reader, {}, Laws(library_context(), reader).library, [])


@pytest.mark.parametrize("seed", range(60))
def test_random_expressions(seed):
    chance, arrays = random.Random(seed), expressions.arrays(seed)
    tree = expressions.expression(chance, 3, expressions.KINDS + expressions.VIEWS)
    params = [param(type_of(array)) for array in arrays]
    reader = Reader(params)
    nodes = [expressions.built(tree, params, chance) for _ in range(3)]
    terms = [reader.read([node]) for node in nodes]
    assert terms[0] == terms[1] == terms[2]
    normal = written(terms[0], reader)
    assert written(terms[1], reader) == normal
    assert reader.read(normal) == terms[0]
    forms = [*normal, *simplest(nodes[:1], params), *written(expanded(terms[0]), reader)]
    for found in run(lambda *args: substitute(forms, dict(zip(params, args))), *arrays):
        np.testing.assert_allclose(found, expressions.computed(tree, arrays), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("seed", range(15))
def test_random_programs_keep_their_outputs_and_variables(seed):
    program, inputs = random_programs.random_program(seed)
    program = program.with_roots(simplest(program.roots, program.inputs))
    found = [*compile_program(program, Options("reference"))(*inputs), *(w.storage for w in program.reads)]
    random_programs.assert_close(found, random_programs.outcome(seed, "reference", calls=1))


@pytest.mark.parametrize(
    ("left", "right", "inputs"),
    [
        ("(a + b) + (c + a)", "c + b + 2 * a", (R, V, R)),
        ("a * b * a / c * c", "b * a ** 2", (R, V, R)),
        ("a / 3 * 3 + b * 0", "a + c - c", (R, R, R)),
        ("a * 0.1 * 3", "3 * a / 10", (R, R, R)),
        ("a * (1 / 3) + (b ** (1 / 3)) ** 3", "a / 3 + b", (R, R, R)),
        ("a ** 1.5 * sqrt(a)", "a * a", (R, R, R)),
        ("sqrt(a + b) ** 2", "b + a", (R, R, R)),
        ("(2 * a + 2 * b) * c", "c * (b + a) * 2", (R, V, R)),
        ("log(exp(a + b)) - b", "a", (R, V, R)),
        ("(a @ b).transposed()", "b.transposed() @ a.transposed()", (R, M, V)),
        ("a @ b @ c", 'einsum("k,jk,ij->i", c, b, a)', (R, M, V)),
        ("a @ c", "(a * c).sum(squeezingAxes: 1)", (R, M, V)),
        ("trace(a @ b @ c)", "trace(c @ a @ b)", (M, M, M)),
        ("trace(a @ b)", "(a * b.transposed()).sum()", (M, M, M)),
        ("(a * c).sum(squeezingAxes: 0)", "c * a.sum(squeezingAxes: 0)", (R, M, V)),
        ("c.broadcasted(to: <3, 4>).sum()", "3 * c.sum()", (R, M, V)),
        ("exp(a + c).transposed()", "exp(a.transposed() + c.expanded(at: 1))", (R, M, V)),
        ("a.reshaped(to: <2, 6>).reshaped(to: <3, 1, 4>).squeezed()", "a", (R, M, V)),
        ("a.reversed()[1..].transposed()[1..].reversed()", "a[..2, ..3].transposed()", (R, M, V)),
        ("b[1..][1..][0]", "b[2]", (R, M, V)),
        ("a[b % 3][c % 5]", "a[(b % 3)[c % 5]]", (R, np.ones(5, np.int32), np.ones(2, np.int32))),
        ("max(a, b + c)", "max(c + b, a)", (R, V, R)),
    ],
)
def test_one_normal_form(left, right, inputs):
    assert algebra.normalize(function(left), *inputs) is algebra.normalize(function(right), *inputs)


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [
        ("(a + b) ** 2", "a * a + 2 * a * b + b * b", True),
        ("a @ (b + c)", "a @ b + a @ c", True),
        ("(a + b).sum()", "a.sum() + b.sum()", True),
        ("nn.softmax(a)", "exp(a) / exp(a).sum(alongAxes: 1)", True),
        ("nn.softplus(a)", "log(1 + exp(a))", True),
        ("nn.sigmoid(a)", "1 / (1 + exp(-a))", True),
        ("inverse(a) @ b", "solve(a, b)", True),
        ("stopGradient(a)", "a", True),
        ("a @ b", "b @ a", False),
        ("a", "a.transposed()", False),
        ("sqrt(a * a)", "a", False),
        ("sqrt(a * b)", "sqrt(a) * sqrt(b)", False),
        ("a", "a * 1.000001", False),
        ("a.sum(alongAxes: 0)", "a.sum(squeezingAxes: 0)", False),
        ("nn.softmax(a)", "exp(a) / exp(a).sum(alongAxes: 0)", False),
        ("a.sum() ** 2", "(a * a).sum()", False),
        ("float32(a)", "a", False),
        ("floorDiv(int32(a) * 2, 2)", "int32(a)", False),
        ("after { print(1); a }", "a", False),
    ],
)
def test_equivalent_only_when_proved(left, right, equal):
    assert algebra.equivalent(function(left), function(right), M, M, M) is equal


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [
        ("emit p = a; emit q = 2 * a", "emit q = a + a; emit p = a", True),
        ("emit p = a; emit q = 2 * a", "emit q = a; emit p = 2 * a", False),
        ("emit p = a; emit q = 2 * a", "emit first = a; emit second = a + a", True),
        ("emit p = a; emit q = 2 * a", "emit p = a", False),
        ("emit {a, {a, 1}}", "emit {a, {a, 1}}", True),
        ("emit {a, {a}}", "emit {{a}, a}", False),
        ('emit a; emit "one"', 'emit a; emit "two"', False),
        ("emit a + random.normal()", "emit random.normal() + a", True),
        ("emit a + random.normal() - random.normal()", "r = random.normal() + random.normal(); emit a + r - r", False),
        ("assert(a.sum() > 0); emit a", "emit a", False),
    ],
)
def test_outputs_and_effects_are_compared(left, right, equal):
    m = tensorlang.compile(f"func f(a) {{ {left} }}\nfunc g(a) {{ {right} }}", backend="reference")
    assert algebra.equivalent(m.f, m.g, np.float32(V)) is equal


def test_bodies_are_compared_as_terms():
    loops = [f"(for i in 0..3; x = a {{ emit x = {step} }}):x" for step in ("x * b + c", "c + b * x", "x * c + b")]
    first, second, third = map(function, loops)
    assert algebra.equivalent(first, second, V, V, V) and not algebra.equivalent(first, third, V, V, V)


@pytest.mark.parametrize(
    "step", ["v + v.reversed(alongAxes: 0)", "(v + v.transposed()) * (v + 1) / 8", "v @ v / 4", "v * v", "v * 1e10 + v"]
)
def test_shared_graphs_do_not_blow_up(step):
    repeats = f"(for i in indices(40); v = a {{ emit v = {step} }}):v"
    m = tensorlang.compile(f"func f(a) {{ emit {repeats} }}\ng = simplify[f]", backend="reference")
    x = np.full((4, 4), 1e-300 if "1e10" in step else 1.0) + (np.diag([0, 1, 2, 3]) if "reversed" in step else 0)
    assert len(walk(m.g.program(x)[0].outputs)) < 400
    np.testing.assert_allclose(m.g(x), m.f(x), rtol=1e-9)
    np.testing.assert_allclose(algebra.evaluate(algebra.normalize(m.f, x), x), m.f(x), rtol=1e-9)
    assert algebra.equivalent(m.f, m.f, x) and len(repr(algebra.normalize(m.f, x))) < 50_000


@pytest.mark.parametrize("operator", "+*")
def test_a_wide_sum_or_product_is_one_term(operator):
    parts = [f"sin(a * {i})" for i in range(1, 60)]
    halves = [f"({operator.join(half)})" for half in (parts[30:], parts[:30][::-1])]
    whole, split = (algebra.normalize(function(operator.join(x), "a"), V) for x in (parts, halves))
    assert whole is split and len(whole.args) == 59


def test_a_large_power_of_a_sum_is_not_expanded():
    f, g = function("(a + b + c) ** 4 * (a - b + 1) ** 40"), function("a")
    assert len(repr(algebra.normalize(f, V, V, V))) < 60 and not algebra.equivalent(f, g, V, V, V)


def calls_made(work):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("shape", ["chain", "matrix_products", "wide_sum", "running_sums", "random_dag", "model"])
def test_work_is_linear_and_nothing_recurses(shape, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    benchmark = runpy.run_path(str(BENCHMARKS / "algebra.py"))
    benchmark["normalised"](benchmark["chain"](10))
    graphs = [benchmark[shape](count) for count in (250, 2500)]
    small, large = (calls_made(lambda x=x: written(*benchmark["normalised"](x))) / len(walk(x)) for x in graphs)
    assert large < 1.5 * small


def test_the_order_is_the_same_in_every_process():
    script = """
import sys, numpy, tensorlang
from tensorlang import algebra
parts = ["sin(a) * b", "tanh(b @ a)", "cos(a).transposed()", "a.max() / b", "exp(b[1])", "erf(a * [1.5, 2, 3])"]
parts = parts if sys.argv[1] == "1" else parts[::-1]
m = tensorlang.compile("func f(a, b) { emit " + " + ".join(parts) + " }\\ng = simplify[f]", backend="reference")
x = numpy.random.default_rng(0).normal(size=(2, 3, 3))
print(algebra.normalize(m.f, *x), numpy.asarray(m.g(*x)).tobytes())
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script, seed], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second and b"tanh" in first


def test_outputs_inputs_and_variables():
    m = tensorlang.compile("var w = [1.0, 2.0]\nfunc f(x) { emit same = x + w - w; emit more = x * w }")
    x = np.float32([3, 4])
    terms = algebra.normalize(m.f, x)
    assert terms["same"] is algebra.inputs(x)[0] and algebra.text(terms["more"], m.f.inputs) == "x * w"
    assert algebra.evaluate(terms["more"], x).tolist() == [3, 8]
    with pytest.raises(tensorlang.CompileError, match="needs float32<2> as input 1"):
        algebra.evaluate(terms["more"], V)
    with pytest.raises(TypeError, match="a function of a loaded program"):
        algebra.normalize(len, x)
    for use in (algebra.text, algebra.evaluate):
        with pytest.raises(TypeError, match="expected a term"):
            use(terms)
