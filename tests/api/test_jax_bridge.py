"""`function.to_jax()`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tensorlang

PROGRAM = """
var scale float32<> = 2
func power(x) { emit for y = x; y < 100 { emit y = y * x } }
func masked(x) { emit where(x > 0, sqrt(x), 0).sum() }
func precise(x) { emit float32(float64(x) + 1e-10 - float64(x)) }
func layer(p, x, at) {
  emit picked = (x @ p:w)[at] * scale
  emit count = at + 1
}
func same(x) { emit x }
func narrow(x uint8<>, y float32<n>) { emit y * float32(x + 1) }
func draw(x) { emit x + random.normal() }
func talk(x) { print(x) }
func wide(x) { emit float64(x) }
"""


@pytest.fixture(scope="module")
def m():
    return tensorlang.compile(PROGRAM)


def test_a_loop_whose_length_depends_on_the_data(m):
    power = m.power.to_jax()  # x ** 5 at 3, and x ** 3 at 5
    assert power(3.0) == jax.jit(power)(3.0) == 243
    assert jax.jit(jax.grad(power))(3.0) == 5 * 3**4
    assert jax.grad(jax.grad(power))(3.0) == 20 * 3**3
    assert jax.jit(jax.vmap(jax.grad(power)))(jnp.array([3.0, 5.0])).tolist() == [5 * 3**4, 3 * 5**2]


def test_what_where_did_not_select_contributes_nothing(m):
    assert jax.grad(m.masked.to_jax())(jnp.array([-1.0, 0.0, 4.0])).tolist() == [0, 0, 0.25]


def test_64_bits_inside_leave_jax_as_it_is(m):
    found = jax.jit(jax.vmap(jax.vmap(m.precise.to_jax())))(jnp.ones((2, 3)))
    np.testing.assert_allclose(found, np.full((2, 3), 1e-10), 1e-5)
    assert not jax.config.jax_enable_x64


def test_bundles_variables_and_failures(m, capsys):
    layer, p, x = m.layer.to_jax(), {"w": jnp.eye(2)}, jnp.array([3.0, 4.0])
    assert {key: value.item() for key, value in layer(p, x, at=1).items()} == {"picked": 8, "count": 2}
    m.variables["scale"] = 1
    assert jax.grad(lambda p: layer(p, x, 1)["picked"])(p)["w"].tolist() == [[0, 3], [0, 4]]
    with pytest.raises(tensorlang.RunError, match="index 2 is out of bounds"):
        layer(p, x, 2)
    found = jax.jit(jax.vmap(layer, (None, None, 0)))(p, x, jnp.array([0, 7]))["picked"]
    np.testing.assert_array_equal(found, [3, np.nan])
    jax.effects_barrier()
    assert capsys.readouterr().err.count("index 7 is out of bounds") == 1


def test_python_numbers_and_lists(m):
    same, narrow = m.same.to_jax(), m.narrow.to_jax()
    assert [(x.dtype, x) for x in jax.jit(jax.value_and_grad(same))(2.0)] == [(np.float32, 2), (np.float32, 1)]
    assert narrow(2, y=[1, 2]).tolist() == [3, 6]
    assert jax.jit(jax.grad(lambda a: narrow(2, [a, 2 * a]).sum()))(1.0) == 9


def test_jax_may_turn_its_compiler_off(m):
    with jax.disable_jit():
        assert jax.grad(m.power.to_jax())(3.0) == 5 * 3**4
        assert m.precise.to_jax()(1.0) == pytest.approx(1e-10, rel=1e-5)


@pytest.mark.parametrize(("name", "words"), [("draw", "updates"), ("talk", "prints"), ("wide", "truncate")])
def test_refusals(m, name, words):
    with pytest.raises(tensorlang.CompileError, match=words):
        m[name].to_jax()(1.0)
