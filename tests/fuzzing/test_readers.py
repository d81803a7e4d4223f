"""A seeded slice of the damaged files that `tools/fuzz.py --family source` and `--family idx` read."""

import pytest
from fuzzing import idx_files, sources


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_damaged_programs(first):
    for seed in range(first, first + 20):
        sources.check(seed)


def test_damaged_idx_files():
    for seed in range(300):
        idx_files.check(seed)
