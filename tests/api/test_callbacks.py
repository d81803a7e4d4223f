"""What a Python function may do to variables while Tensorlang calls it, and reading them beside an update."""

import threading

import numpy as np
import pytest

import tensorlang

PROGRAM = """
import "hooks"
var n = 0
var other = 0
func updatesBefore() { n = n + 10; hooks.hook() }
func updatesAfter() { hooks.hook(); n = n + 10 }
func loops() { for i in 0..2 { n = n + 5; hooks.hook() } }
func reads() { hooks.hook(); emit n }
func draws() { hooks.hook(); emit random.uniform() }
func passesOn() { hooks.hook() }
func bump() { n = n + 1 }
func bumpOther() { other = other + 1 }
func peek() { emit n }
func draw() { emit random.uniform() }
"""
CHANGES = [lambda m: m.bump(), lambda m: m.variables.__setitem__("n", 7)]
READS = [lambda m: m.peek(), lambda m: m.variables["n"], lambda m: m.n]


@pytest.fixture
def hooks(monkeypatch):
    """Each callback takes the first of these, and calls it with the module."""
    monkeypatch.setattr(tensorlang, "_hooks", [], raising=False)
    return tensorlang._hooks


@pytest.fixture
def m(backend, hooks, tmp_path, monkeypatch):
    (tmp_path / "hooks.py").write_text("import tensorlang as t\ndef hook() -> None: t._hooks.pop(0)(t._module)")
    module = tensorlang.compile(PROGRAM, backend=backend, roots=[tmp_path])
    monkeypatch.setattr(tensorlang, "_module", module, raising=False)
    module.bump(), module.peek()  # so that the next calls would take the quickest path
    return module


def test_a_variable_that_the_caller_updates_is_out_of_reach(m, hooks):
    for outer in m.updatesBefore, m.updatesAfter, m.loops:
        for act, inner in [*(("change", f) for f in CHANGES), *(("read", f) for f in READS)]:
            hooks.append(inner)
            with pytest.raises(tensorlang.RunError, match=f"`hooks.hook` cannot {act} `n`, which .* updates"):
                outer()
    m.variables["n"] = 0
    m.bump()
    assert int(m.peek()) == 1


def test_a_variable_that_the_caller_reads_may_only_be_read(m, hooks):
    for inner in CHANGES:
        hooks.append(inner)
        with pytest.raises(tensorlang.RunError, match=r"cannot change `n`, which .* reads"):
            m.reads()
    seen = []
    hooks.append(lambda m: seen.extend(int(read(m)) for read in READS))
    assert (int(m.reads()), seen) == (1, [1, 1, 1])


def test_the_random_stream_is_a_variable(m, hooks):
    hooks.append(lambda m: m.draw())
    with pytest.raises(tensorlang.RunError, match=r"cannot change `random\.stream`"):
        m.draws()


def test_other_variables_are_free(m, hooks):
    hooks += [lambda m: m.variables.__setitem__("other", int(m.variables["other"]) + 5), lambda m: m.bumpOther()]
    m.loops()
    assert (int(m.n), int(m.other)) == (11, 6)


def test_the_rule_holds_at_any_depth(m, hooks):
    through = [lambda m: m.passesOn()] * 3
    hooks += [*through, lambda m: m.bumpOther()]
    m.updatesBefore()
    assert (int(m.n), int(m.other)) == (11, 1)
    hooks += [*through, lambda m: m.bump()]
    with pytest.raises(tensorlang.RunError, match="cannot change `n`"):
        m.updatesBefore()


def test_a_variable_is_read_whole_beside_an_update(backend):
    source = "var w float32<1000000> = 0\nfunc bump() { for i in 0..5 { w = w + 1 } }"
    m = tensorlang.compile(source, backend=backend, threads=1)
    m.bump()
    updates = threading.Thread(target=lambda: [m.bump() for _ in range(40)])
    updates.start()
    seen = []
    while updates.is_alive():
        seen.append(np.ptp(m.variables["w"].numpy()))
    assert not any(seen) and float(m.variables["w"][0]) == 205
