"""The compiling back ends agree with the reference on random programs. `TENSORLANG_TEST_SEEDS=N` tries more."""

import os

import pytest
from random_programs import assert_close, outcome


def seeds(usually):
    return range(int(os.environ.get("TENSORLANG_TEST_SEEDS", usually)))


@pytest.mark.parametrize("seed", seeds(60))
def test_native_agrees_with_reference(seed):
    assert_close(outcome(seed, "native"), outcome(seed, "reference"))


@pytest.mark.parametrize("seed", seeds(20))
def test_xla_agrees_with_reference(seed):
    assert_close(outcome(seed, "xla"), outcome(seed, "reference"))
