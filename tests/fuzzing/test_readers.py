"""A seeded slice of the damaged files that `tools/fuzz.py --family source` and `--family idx` read."""

import pytest
from fuzzing import idx_files, sources

from tensorlang.api.checking import analyse
from tensorlang.diagnostics import Source
from tensorlang.syntax import statements


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_damaged_programs(first):
    for seed in range(first, first + 20):
        sources.check(seed)


def test_damaged_idx_files():
    for seed in range(300):
        idx_files.check(seed)


def test_no_images_of_a_huge_size():
    idx_files.check_content(True, idx_files.idx([0, 2**32 - 1, 2**32 - 1], b""))


def test_recovery_finds_the_braces_once(monkeypatch):
    """Looking for each one's end again made thousands of open braces take minutes."""
    scans, scan = [], statements.closing_braces
    monkeypatch.setattr(statements, "closing_braces", lambda tokens: scans.append(1) or scan(tokens))
    assert analyse(Source("deep.tl", "f = " + "func() { emit " * 3000)).errors
    assert len(scans) == 1
