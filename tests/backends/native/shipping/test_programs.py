"""`--executable`: a program prints just what `tensorlang run` does."""

import re

import numpy as np
import pytest
from backends.native.shipping.machines import build, call, need, need_target, run, tensorlang_build

from tensorlang.cli import main
from tensorlang.ir import DTYPES

TALKER = """
var count int32<> = 0
func check(x) { assert(x.sum() < 0, "not négative:", x, "after", count, float64(count) / 3) }
func Main[fail = FAIL](scale = 2) {
  print("naïve {} %s \\\\ */ @main", random.uniform(<2, 2>) < 2, int8([-128, 127]), uint64(0) - 1, named: {1, scale})
  print("a long line:", float32(range(100)) / 8, int64(range(4000)).reshaped(to: <10, 20, 20>), zeros(<0, 3>))
  print(bfloat16(float32([0.1, 3.14159, 1e10, -255])), float16([0.1, 65504]))
  for i in 0..25 {
    count = count + 1
    progress(i, 25, loss: float32(i) * 77777 / 7, big: float32(i) * 1e-7, both: int32([1, 2]) + i)
  }
  print(float64(range(5000)).argsort().sum())
  if fail { check(float32([1.5, 2]) * count) }
  emit total = count * scale
  emit several = {count, "text", float32([[1, 2], [3, 4]])}
}
"""


def by_run(capsys, *words):
    capsys.readouterr()
    with pytest.raises(SystemExit) as exit:
        main(["run", *map(str, words)])
    out, err = capsys.readouterr()
    return exit.value.code, out, re.sub(r"  [\d.,]+(/s| s each)  (took [\d:]+|[\d:]+ left)", "", err)


@pytest.mark.parametrize("fail", ["false", "true"])
def test_output_progress_and_failures_are_those_of_run(target, fail, tmp_path, capsys):
    build(tmp_path, TALKER.replace("FAIL", fail), target, "--executable")
    done = run(target, tmp_path, "model", check=False)
    assert (done.returncode, done.stdout, done.stderr) == by_run(capsys, tmp_path / "model.tl")
    assert done.returncode == (fail == "true")
    assert ("not négative: [37.5, 50.0] after 25 8.333333333333334" in done.stderr) == (fail == "true")


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_floats_are_printed_in_the_fewest_digits(name, tmp_path):
    need_target("native")
    dtype = DTYPES[name].numpy
    info, random = np.finfo(dtype), np.random.default_rng(0)
    powers = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp)).astype(dtype)
    tens = np.array([x for k in range(-323, 309) if (x := float(f"1e{k}")) < float(info.max)]).astype(dtype)
    edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, info.max], dtype)
    anywhere = np.frombuffer(random.bytes(3000 * dtype.itemsize), dtype)
    x = np.concatenate([edges, powers, tens, np.nextafter(tens, dtype.type(0)), anywhere])
    np.save(tmp_path / "x.npy", x)
    source = f'x = data.npy("{tmp_path / "x.npy"}")\nfunc Main() {{ for i in 0..{len(x)} {{ print(x[i]) }} }}'
    build(tmp_path, source, "native", "--executable")
    expected = [repr(float(np.format_float_scientific(value, unique=True))) for value in x]
    assert run("native", tmp_path, "model").stdout.splitlines() == expected


def test_output_that_cannot_be_written_is_a_failure(tmp_path):
    need_target("native")
    build(tmp_path, "func Main() { emit 1 }", "native", "--executable")
    done = call("sh", "-c", "./model > /dev/full", folder=tmp_path, check=False)
    assert (done.returncode, done.stderr) == (1, "error: cannot print\n")


def test_a_processor_that_lacks_a_feature_gets_a_message(tmp_path):
    need_target("native")
    need("qemu-x86_64")
    source = "func Main() { emit exp(random.uniform(<64, 64>)).sum() > 0 }"
    for cpu, lacking in [
        ("x86-64-v4", {"Haswell": "avx512f"}),
        ("x86-64-v3", {"Haswell": None, "SandyBridge": "avx2", "Haswell,-fma": "fma", "Haswell,-xsave": "avx2"}),
        ("x86-64-v2", {"Nehalem": None, "core2duo": "sse4.2"}),
        ("x86-64", {"Opteron_G1": None}),
    ]:
        build(tmp_path, source, "linux-x86_64", "--executable", "--cpu", cpu)
        for model, feature in lacking.items():
            done = call("qemu-x86_64", "-cpu", model, tmp_path / "model", check=False)
            assert (done.returncode, done.stdout) == ((1, "") if feature else (0, "result = true\n")), model
            assert not feature or f"built for a processor with {feature}, which this one lacks" in done.stderr


def test_a_program_never_replaces_its_source(tmp_path):
    (file := tmp_path / "model").write_text(source := "func Main() { emit 1 }")
    assert tensorlang_build(file, "--target", "native", "--executable", "--output", tmp_path) == 2
    assert file.read_text() == source
