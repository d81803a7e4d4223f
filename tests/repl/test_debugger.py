"""`breakpoint()` and `run --debug`, with the entries from a pipe."""

from pathlib import Path

import pytest

LOOP = """
var w = 1.0
func scaled(x) { emit w * x }
func power(x) {
  emit for i in 0..3; h = x {
    w = w + 1
    shifted = func(a) { emit a + h }
    breakpoint()
    emit h = h * x
  }:h
}
print(grad[power](2.0), w, random.integers(<>, below: 1000000))
"""


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_breakpoint_in_a_loop_under_grad(piped, backend):
    looks = "i\nh\nshifted(100)\nscaled(10)\nw = 50\nrandom.uniform(<>) -- u\nunknown\n:continue\n"
    status, out, err = piped(looks * 3, "run", "a.tl", "--backend", backend, program=LOOP)
    *seen, last = out.splitlines()
    assert [float(x) for x in seen] == [0, 2, 102, 20, 1, 4, 104, 30, 2, 8, 108, 40]
    assert status == 0 and err.count("stopped at a breakpoint") == err.count("unknown name") == 3
    undisturbed = piped("", "run", "a.tl", "--backend", backend, program=LOOP.replace("breakpoint()", ""))[1]
    assert last == undisturbed.strip() and last.startswith("32.0 4.0 ")


@pytest.mark.parametrize("text", ["", None], ids=["empty", "closed"])
def test_without_input_the_program_runs_on(piped, text):
    status, out, err = piped(text, "run", "a.tl", "--backend", "reference", program=LOOP)
    assert status == 0 and out.startswith("32.0 4.0 ") and err.count("stopped at a breakpoint") == 1


def test_names_include_later_functions_and_c_is_explained(piped):
    program = "breakpoint()\nfunc later(x) { emit x }"
    _, out, err = piped(":names\nc\n", "run", "a.tl", "--backend", "reference", program=program)
    assert out == "later  later(x)\n" and "a command starts with a colon: `:continue`" in err


def test_where_and_quit(piped):
    status, out, err = piped(":where\n:quit\n", "run", "a.tl", "--debug", "--backend", "reference", program=LOOP)
    assert status == 1 and "a.tl:8:5 in power" in out and "called from a.tl:12:7" in out and "32.0" not in out
    assert "error: the program was ended at a breakpoint" in err and ":quit leaves" not in err


def test_a_breakpoint_within_the_repl(piped):
    text = "func f(x) { x * 2; breakpoint(); emit ^ + 1 }\nf(float32(3))\nf(x)\n:c\ny = f(1)\n:quit\n^\n"
    assert piped(text)[:2] == (1, "7.0\n7.0\n7.0\n")


def test_check_does_not_stop(piped):
    assert "stopped" not in piped("", "check", "a.tl", program=LOOP)[2]


FAILURES = {
    "position": (
        "var w = 1\nfunc pick(k) { twice = 2 * k; emit range(3)[k] }\n"
        "func Main() { emit for i in 0..5; s = 0 { w = w * 2; emit s = s + pick(i) } }",
        "k\ntwice\nw", "3\n6\n16\n",
    ),
    "assert under grad": (
        "func f(x) { emit for i in 0..5; h = x { assert(h < 10); emit h = h * h }:h }\ngrad[f](2.0)",
        "i\nh", "2\n16.0\n",
    ),
    "the lane that failed": (
        "func f(k, z) { emit if k > 0 { range(3)[k] * z } else { 0 } }\n"
        "func Main() { emit vmap[f](int32([-9, 1, 7, 2]), [1, 2, 3, 4]) }",
        "k\nz", "7\n3\n",
    ),
    "in the library": ("for i in 0..4 { d = 2 - i; print(floorDiv(6, d)) }", "i\nd", "3\n6\n2\n0\n"),
    "update": ("var v = zeros(<2>)\nfor i in 0..4 { v[i] = i + 1.0 }", "i\nv", "2\n[1.0, 2.0]\n"),
    "python": ('import "helper"\nfor i in 0..4 { z = 2 - i; helper.outer(z) }', "i\nz", "2\n0\n"),
    "no frame": ('a = 5\na = after { data.restore("none.safetensors"); 6 }', "a", "5\n"),
}  # fmt: skip
HELPER = "def inner(x):\n    1 // int(x)\n\ndef outer(x) -> None:\n    inner(x)\n"


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("case", FAILURES)
def test_debug_opens_the_frame_that_failed(piped, case, backend):
    Path("helper.py").write_text(HELPER)
    program, entries, answers = FAILURES[case]
    status, out, err = piped(entries, "run", "a.tl", "--debug", "--backend", backend, program=program)
    assert (status, out, err.count("error:")) == (1, answers, 1), err


NANS = {
    "made in a function": (
        "func f(z) { unused = where(z > 5, sqrt(z - 5), 0); emit log(z) + unused }\n"
        "for i in 0..5; s = 0.0 { emit s = s + f(1.5 - i) }",
        "z", "-0.5\n",
    ),
    "made by a gradient": (
        "var w = 2.0\nstep = train.SGD[loss: func(x) { emit sqrt(w - x) - sqrt(x - w + 2 * (w - x)) }, rate: 0]\n"
        "for i in 0..5 { step(float32(i)) }",
        "i\nw", "2\n2.0\n",
    ),
}  # fmt: skip


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("case", NANS)
def test_debug_opens_the_frame_that_made_a_nan(piped, case, backend):
    program, entries, answers = NANS[case]
    status, out, err = piped(entries, "run", "a.tl", "--debug", "--check-nan", "--backend", backend, program=program)
    assert (status, out, err.count("error:")) == (1, answers, 1), err


def test_looking_at_a_nan_is_no_use_of_it(piped):
    program = "for i in 0..1 { y = log(i - 1.0); breakpoint() }"
    assert piped("y", "run", "a.tl", "--check-nan", "--backend", "reference", program=program)[:2] == (0, "nan\n")


@pytest.mark.parametrize("more", [[], ["--check-nan"]])
def test_debug_changes_nothing_in_a_run_that_succeeds(piped, more):
    program = """
    xs = [1.0, 2.0, 3.0]
    order = int32([2, 0, 1])
    var w = 0.5
    func loss(k) {
      unused = xs[k + 100]
      state first = xs[order[0]]
      emit for i in 0..3; s = 0.0 { print(i); emit s = s + (w * xs[order[i]] - xs[k] - first) ** 2 }:s
    }
    step = train.SGD[loss: loss, rate: 0.01]
    for i in 0..2 { print(step(order[i]), w, random.uniform(<>)) }
    """
    plain = piped("", "run", "a.tl", "--backend", "reference", program=program)
    assert plain[0] == 0 and piped("", "run", "a.tl", "--debug", "--backend", "reference", *more) == plain


def test_a_python_exception_shows_both_stacks(piped):
    Path("helper.py").write_text(HELPER)
    err = piped("", "run", "a.tl", program='import "helper"\nfunc f(x) { helper.outer(x) }\nf(0)')[2]
    assert "  at helper.py:2 in inner: 1 // int(x)\n  from helper.py:5 in outer: inner(x)\n" in err
    assert "--> a.tl:2:13 in f" in err and "called from a.tl:3:1" in err
