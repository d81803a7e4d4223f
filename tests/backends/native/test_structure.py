"""The optimisations, pinned by counting kernels and buffers."""

import numpy as np
import pytest
from native_helpers import AVX2, NEON, built, forks, loops, nests, temporaries

from tensorlang.backends.native.runtime import assembly

MEGABYTE = 1 << 20

DENSE = """
layer = nn.Dense[inputs: 512, outputs: 512]
func loss(x) { emit tanh(layer(x)).squared().mean() }
f = train.SGD[loss: loss, rate: 0.1]
"""

RECURRENT = """
var w float32<64, 64> = 0
func loss(xs) {
  r = for t in 0..xs.shape[0]; h = zeros(xs.shape[1..]) { emit h = tanh(xs[t] + h @ w) }
  emit r:h.sum()
}
f = train.SGD[loss: loss, rate: 0.1]
"""

CONVOLUTION = """
layer = nn.Conv2D[inputs: 16, outputs: 32, size: 5]
func f(x) { emit x -> layer -> nn.relu -> nn.maxPool(., size: 2) }
"""


def test_element_wise_work_and_views_are_one_kernel():
    block = built("func f(x) { emit exp(x.reversed(alongAxes: 0)[1..].reshaped(to: <-1>)) * 2 + 1 }", (9, 40)).block
    assert (len(nests(block)), temporaries(block)) == (1, set())


def test_a_shared_value_stays_in_registers():
    block = built("func f(x) {\n y = tanh(x)\n emit a = y * 2\n emit b = y + x\n}", (300,)).block
    assert (len(nests(block)), temporaries(block)) == (1, set())


def test_a_reduction_computes_its_own_terms():
    block = built("func f(x) { emit exp(x).sum(squeezingAxes: 1) }", (20, 100)).block
    assert (len(nests(block)), temporaries(block)) == (1, set())


def test_repeated_doubling_stays_linear():
    body = "v = v + v.reversed(alongAxes: 0)\n" * 40
    assert sum(len(nest.terms) for nest in nests(built(f"func f(v) {{\n{body}emit v\n}}", (100,)).block)) < 400


def test_a_row_pipeline_is_one_fork_with_no_whole_temporary():
    work = built("func f(x) { emit x -> nn.layerNorm(., 1, 0) -> nn.gelu -> nn.softmax }", (4000, 600))
    assert len(forks(work.block)) == len(work.block) == 1
    assert work.arena_bytes < MEGABYTE


def test_attention_never_holds_all_its_scores():
    source = "func f(q, k, v) { emit nn.softmax(q @ k.transposed(permutation: {0, 2, 1})) @ v }"
    work = built(source, *[(64, 128, 32)] * 3)
    assert len(forks(work.block)) == 1
    assert work.arena_bytes < 64 * 128 * 128 * 4 / 8


def test_a_convolution_makes_no_patches_and_keeps_its_result_in_a_tile():
    work = built(CONVOLUTION, (64, 32, 32, 16))
    assert len(forks(work.block)) == 1
    assert work.arena_bytes < MEGABYTE


def test_a_weight_is_updated_in_place_from_tiles_of_its_gradient():
    block = built(DENSE, (16, 512)).block
    assert all(buffer.size < 512 * 512 for buffer in temporaries(block))
    (update,) = (nest for nest in nests(block) if any(b.holds and b.size == 512 * 512 for b in nest.writes))
    assert update.writes.keys() <= update.reads.keys()


def test_a_transposed_operand_is_read_where_it_lies():
    block = built("func f(a, b) { emit a.transposed() @ b }", (64, 48), (64, 32)).block
    assert {nest.style for nest in nests(block)} == {"product"}


def test_a_loop_packs_no_weight_and_has_no_weight_gradient_inside():
    for loop in loops(built(RECURRENT, (50, 8, 64)).block):
        assert len(nests(loop.inner, "product")) == 1
        assert not nests(loop.inner, "transpose")


def test_a_recurrence_forks_around_its_loop():
    block = built(RECURRENT, (50, 32, 64)).block
    assert len([loop for fork in forks(block) for loop in loops(fork.blocks[0])]) == 2


def test_a_small_loop_is_one_kernel_in_registers():
    source = "func f(x) { emit (for i in 0..1000; p = x; v = x { emit v = v - sin(p); emit p = p + v }):p }"
    work = built(source, (7,))
    (loop,) = loops(work.block)
    assert (len(nests(loop.inner)), work.arena_bytes) == (1, 0)


@pytest.mark.parametrize("update", ["w[i] = x", "if x.sum() > 0 { w[i] = x }"])
def test_a_part_of_a_variable_is_updated_without_a_copy(update):
    source = f"var w float32<1000, 64> = 0\nfunc f(x, n) {{ for i in 0..n {{ {update} }} }}"
    assert max(nest.points for nest in nests(built(source, (64,), np.int32(3)).block)) == 64


def test_a_short_last_axis_is_not_the_vector():
    source = """func f(x) {
      emit (for i in 0..9; p = x { emit p = p + sin(p.expanded(at: 1) - p.expanded(at: 0)).sum(squeezingAxes: 1) }):p
    }"""
    (loop,) = loops(built(source, (40, 3)).block)
    assert all(nest.vector.extent >= 40 for nest in nests(loop.inner))


def test_equal_layers_share_their_code():
    def functions(depth):
        source = f"""layers = for i in indices({depth}) {{ yield nn.Dense[inputs: 64, outputs: 64] }}
        func f(x) {{ emit (for layer in layers; h = x {{ emit h = tanh(layer(h)) }}):h }}"""
        return str(built(source, (8, 64), threads=1).module).count("\ndefine ")

    assert functions(12) == functions(3)


@pytest.mark.parametrize("source, shape", [(DENSE, (4096, 512)), (CONVOLUTION, (128, 32, 32, 16))])
def test_there_is_work_for_64_cores(source, shape):
    groups = [group for group in forks(built(source, shape, threads=64).block) if nests(group.inner, "product")]
    assert groups and all(group.tile.extent >= 32 for group in groups)


@pytest.mark.parametrize("target, instruction", [(AVX2, "vfmadd231ps"), (NEON, "fmla")])
def test_products_use_the_targets_vector_multiply_adds(target, instruction):
    text = assembly(built(CONVOLUTION, (2, 12, 12, 16), target=target).module)
    assert text.count(instruction) >= 12


def test_a_backward_pass_keeps_masks_and_not_the_floats_behind_them():
    source = f"""{CONVOLUTION.replace("func f(", "func features(")}
    head = nn.Dense[inputs: 16 * 16 * 32, outputs: 1]
    f = train.SGD[loss: func(x) {{ emit (features(x) -> nn.flatten -> head).mean().squared() }}, rate: 0.1]"""
    whole = [b for b in temporaries(built(source, (64, 32, 32, 16)).block) if b.size == 64 * 32 * 32 * 32]
    assert sum(buffer.bytes for buffer in whole) <= 6 * 64 * 32 * 32 * 32  # the gradient, and two masks
