"""The native back end agrees with the reference on random programs. `TENSORLANG_TEST_SEEDS=N` tries more."""

import os

import pytest
from random_programs import assert_close, outcome


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORLANG_TEST_SEEDS", "60"))))
def test_native_agrees_with_reference(seed):
    assert_close(outcome(seed, "native"), outcome(seed, "reference"))
