"""Each limit of docs/limits.md is refused at its line, in a process that has 2 GB of memory."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlang
from tensorlang.api.checking import analyse
from tensorlang.diagnostics import Source, limits
from tensorlang.elaborate import calls, repeats

capped = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
FIRST_ERRORS = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)
import tensorlang
for text in json.load(sys.stdin):
    try:
        tensorlang.compile(text, backend=sys.argv[1]).Main(3)
    except tensorlang.Error as error:
        print(json.dumps([type(error).__name__, error.kind, error.message, error.frames[-1].line]))
"""


def first_errors(texts, backend="native"):
    few_threads = os.environ | {"OPENBLAS_NUM_THREADS": "1", "TENSORLANG_THREADS": "2"}  # stacks count towards the cap
    command = [sys.executable, "-c", FIRST_ERRORS, backend]
    output = subprocess.check_output(command, input=json.dumps(texts), text=True, env=few_threads)
    return [json.loads(line) for line in output.splitlines()]


def doubled(first, step):
    return f"x = {first}; " + f"x = {step}; " * 60


PAST = [
    ("//" + "x" * limits.CHARACTERS, "16,000,000 characters"),
    ("[" + "1," * (limits.TOKENS // 2) + "]", "2,000,000 tokens"),
    ("(" * 201 + "1" + ")" * 201, "200 levels"),
    ("if true {" * 201 + "}" * 201, "200 levels"),
    ("if false {} else " * 1001 + "{}", "1,000 branches"),
    ("for i in indices(1000) { for j in indices(1000) {} }", "200,000 calls and iterations"),
    (doubled("float32", "x -> x") + "x(1)", "200,000 calls and iterations"),
    (doubled("{1}", "x + x"), "1,000,000 entries"),
    (doubled("{1}", "{x, x}"), "1,000,000 entries"),
    (doubled("[1]", "[x, x]"), "1,000,000 entries"),
    ("indices(10 ** 12)", "1,000,000 entries"),
    (doubled('"ab"', "x + x"), "16,000,000 characters"),
    (doubled("3", "x * x"), "10,000 bits"),
    ("10 ** 10 ** 10", "10,000 bits"),
    ("ones(<" + "1, " * 32 + "1>)", "32 axes"),
    ("ones(<2 ** 24, 1>) + ones(<2 ** 24>)", "too large"),
    ("func f(x) { emit x.argsort() }; f(ones(<2 ** 31 + 1>))", "do not fit in int32"),
]


@capped
def test_a_program_past_a_limit_is_refused():
    errors = first_errors([f"first = 1\n{text}" for text, _ in PAST])
    for (_, words), (name, kind, message, line) in zip(PAST, errors, strict=True):
        assert (name, kind, line) == ("CompileError", "limit", 2) and words in message, message


def test_a_program_at_a_limit_is_taken():
    texts = [
        "(" * 190 + "1" + ")" * 190,
        "if false {} else " * limits.BRANCHES + "{}",
        "func f(n) { emit if n == 0 { 0 } else { 1 + f(n - 1) } }; assert(f(990) == 990)",
        "assert(2 ** 9999 > 0)",
        "ones(<" + "1, " * 31 + "1>)",
    ]
    for text in texts:
        assert not analyse(Source("model.tl", text)).errors
        tensorlang.compile(text, backend="reference")


@pytest.mark.parametrize(
    ("limit", "text"),
    [
        ("OPERATIONS", "g = func(x) { emit tanh(sin(x) * exp(x)) }\n" + "g = grad[g]\n" * 40),
        ("VALUE_DEPTH", "for i in indices(600); x = {1} { emit x = {x} }"),
    ],
    ids=["operations", "depth"],
)
def test_a_limit_that_is_slow_to_reach(limit, text, monkeypatch):
    monkeypatch.setattr(limits, limit, 500)
    with pytest.raises(tensorlang.CompileError, match=r"more than 500 (operations|deep)"):
        tensorlang.compile(text, backend="reference").g(1.0)


FIB = "func fib(n) { emit if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }\n"


@pytest.mark.parametrize(
    "text",
    [
        FIB + "fib(60)",
        FIB.replace("n - 1) + fib(n - 2", "n - 2) + fib(n - 1") + "func g(x) { emit x * fib(60) }",
        "func a(n) { emit if n == 0 { 1 } else { b(n - 1) + b(n - 1) } }\nfunc b(n) { emit a(n) }\na(40)",
        "func f[n]() { emit if n == 0 { 1 } else { f[n: n - 1]() + f[n: n - 1]() } }\nf[n: 40]()",
    ],
)
def test_a_recursion_that_explodes_is_refused_after_few_calls(text, monkeypatch):
    count, frame_for = itertools.count(), calls.frame_for
    monkeypatch.setattr(calls, "frame_for", lambda *args: (next(count), frame_for(*args))[1])
    with pytest.raises(tensorlang.CompileError, match="200,000 calls"):
        tensorlang.compile(text, backend="reference").g(1.0)
    assert next(count) < 5000


def test_a_repeated_call_keeps_its_value_its_cost_and_its_effects(monkeypatch, capsys):
    monkeypatch.setattr(repeats, "AFTER", 0)
    assert int(tensorlang.compile(FIB + "x = fib(24)", backend="reference").x) == 46368  # in 150,049 calls
    with pytest.raises(tensorlang.CompileError, match="200,000 calls"):
        tensorlang.compile(FIB + "fib(25)", backend="reference")  # which takes 242,785
    text = """
        var calls = 0
        func f(n) { calls = calls + 1; emit if n == 0 { 1 } else { f(n - 1) + f(n - 1) } }
        func g(n) { print(n); emit if n == 0 { 1 } else { g(n - 1) + g(n - 1) } }
        print(f(3), calls, g(2))
    """
    tensorlang.compile(text, backend="reference")
    assert capsys.readouterr().out.split() == ["2", "1", "0", "0", "1", "0", "0", "8", "15", "4"]


def test_a_huge_file_is_not_read(tmp_path):
    with open(file := tmp_path / "huge.tl", "wb") as stream:
        stream.truncate(4 * limits.CHARACTERS + 1)
    with pytest.raises(tensorlang.CompileError, match="has more than 16,000,000 characters"):
        tensorlang.load(file)


def test_the_page_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text("utf-8")
    for name, value in vars(limits).items():
        assert not name.isupper() or f"| {value:,}" in page or f"2^{value.bit_length() - 1}" in page, name


@capped
@pytest.mark.parametrize("backend", ["native", "reference"])
def test_memory_that_cannot_be_had_is_a_run_error_at_its_line(backend):
    texts = [
        "first = 1\nvar w = zeros(<100000, 100000>)",
        "first = 1\nx = ones(<100000, 100000>).cumulativeSum()",
        "func Main(x) {\n  y = x * ones(<100000, 100000>)\n  emit y\n}",
        "func Main(x) {\n  y = (x * ones(<100000, 100000>)).cumulativeSum()\n  emit y[int32(x), 5]\n}",
    ]
    errors = first_errors(texts, backend)
    assert [(name, message[:25], line) for name, _, message, line in errors] == [
        ("RunError", "out of memory: cannot get", 2)
    ] * len(texts)


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_positions_beyond_32_bits(backend):
    try:
        x = np.zeros(2**31 + 1000, np.uint8)  # only the pages that are written take memory
    except MemoryError:
        pytest.skip("memory is short")
    x[[3, 2**31, 2**31 + 5, -1]] = 1, 5, 9, 7
    far = np.int64(2**31 + 5)
    cases = [
        ("x[i]", np.array([far, 3, -1]), [9, 1, 7]),
        ("x[i]", np.int32(-1), 7),
        ("x[i..i + 4]", np.int32(2**31 - 2), [0, 0, 5, 0]),
        ("x[2 ** 31 + 4..2 ** 31 + 6] + i", np.uint8(1), [1, 10]),
        ("x.reversed(alongAxes: 0)[i]", np.int32(994), 9),
        ("x.reshaped(to: <8, -1>)[7, i]", np.int32(x.size // 8 - 1), 7),
        ("x.reshaped(to: <8, -1>).transposed()[-1, i]", np.int32(7), 7),
        ("x.max() + i", np.uint8(0), 9),
    ]
    for expression, i, expected in cases:
        f = tensorlang.compile(f"func f(x, i) {{ emit {expression} }}", backend=backend).f
        assert np.asarray(f(x, i)).tolist() == expected, expression
    with pytest.raises(tensorlang.RunError, match=f"index {x.size} is out of bounds"):
        tensorlang.compile("func f(x, i) { emit x[i] }", backend=backend).f(x, np.int64(x.size))
