"""Builds libraries, and runs programs that use them: here, or under qemu, wine or Node."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorlang.cli import main

ON_X86_LINUX = (sys.platform, platform.machine()) == ("linux", "x86_64")
COMPILERS = {"native": "gcc", "linux-aarch64": "aarch64-linux-gnu-gcc", "windows-x86_64": "x86_64-w64-mingw32-gcc"}
RUNNERS = {
    "native": [],
    "linux-aarch64": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    "windows-x86_64": ["wine"],
    "wasm32": ["node"],
}
STRICT = ["-Wall", "-Wextra", "-Werror"]


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def need_target(target, c=True):
    if not ON_X86_LINUX:
        pytest.skip("these tests are written for Linux on x86-64")
    need(*RUNNERS[target][:1], *[COMPILERS[target]] if c and target in COMPILERS else [])
    if target == "linux-aarch64" and not Path(RUNNERS[target][-1], "lib").is_dir():
        pytest.skip("the C library for aarch64 is not installed")


def tensorlang_build(*words):
    with pytest.raises(SystemExit) as exit:
        main(["build", *map(str, words)])
    return exit.value.code


def build(folder, source, target="native", *options, name="model"):
    """Save a program in `folder`, and build it there."""
    (file := Path(folder, f"{name}.tl")).write_text(source, "utf-8")
    assert tensorlang_build(file, "--target", target, "--output", folder, *options) == 0


def call(*words, folder=None, check=True, **environment):
    done = subprocess.run(
        list(map(str, words)), cwd=folder, env=os.environ | environment, stdin=subprocess.DEVNULL,
        capture_output=True, encoding="utf-8", timeout=120,
    )  # fmt: skip
    assert not (check and done.returncode), done.stdout[-2000:] + done.stderr[-2000:]
    return done


def run(target, folder, program, *words, **options):
    file = Path(folder, program + {"windows-x86_64": ".exe", "wasm32": ".mjs"}.get(target, ""))
    return call(*RUNNERS[target], file, *words, folder=folder, **options)


def compile_c(target, folder, source, *libraries):
    """Leaves the program `driver` in `folder`."""
    Path(folder, "driver.c").write_text(source, "utf-8")
    flags = ["-std=gnu11", *STRICT, "-I.", *([] if "windows" in target else ["-pthread", "-Wl,-rpath,$ORIGIN"])]
    call(COMPILERS[target], "driver.c", *libraries, *flags, "-o", "driver", folder=folder)


def results(target, folder, calls):
    """What the library `model` gives for some calls in one context, each (entry, inputs, types of the outputs)."""
    Path(folder, "inputs").write_bytes(b"".join(x.tobytes() for _, inputs, _ in calls for x in inputs))
    shapes = [[np.empty(type.shape, type.dtype.numpy) for type in outputs] for _, _, outputs in calls]
    if target == "wasm32":
        plan = [[name, [x.nbytes for x in inputs]] for name, inputs, _ in calls]
        Path(folder, "driver.mjs").write_text(_JS_DRIVER.replace("PLAN", repr(plan)))
    else:
        steps = []
        for (name, inputs, _), outputs in zip(calls, shapes):
            args = [f"take({x.nbytes})" for x in inputs] + [f"calloc(1, {x.nbytes})" for x in outputs]
            lines = [f"void *a{i} = {arg};" for i, arg in enumerate(args)]
            lines += [
                f"if (model_{name}(c{''.join(f', a{i}' for i in range(len(args)))})) return puts(model_error(c));"
            ]
            lines += [f"fwrite(a{i}, 1, {x.nbytes}, out);" for i, x in enumerate(outputs, len(inputs))]
            steps.append("{" + "\n".join(lines) + "}")
        compile_c(target, folder, _C_DRIVER.replace("STEPS", "\n".join(steps)), "libmodel.a")
    assert run(target, folder, "driver").stdout == ""
    with open(Path(folder, "outputs"), "rb") as file:
        return [[np.frombuffer(file.read(x.nbytes), x.dtype).reshape(x.shape) for x in each] for each in shapes]


_C_DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
static FILE *in, *out;
static void *take(size_t size) { void *p = malloc(size); return fread(p, 1, size, in) == size ? p : NULL; }
int main(void) {
  model_context *c = model_create();
  in = fopen("inputs", "rb"), out = fopen("outputs", "wb");
  STEPS
  model_destroy(c);
  return fclose(out);
}
"""
_JS_DRIVER = """
import fs from "node:fs";
import { entries, load } from "./model.mjs";
const context = (await load()).create(), file = fs.openSync("inputs"), results = [];
const view = (type) => ({bool: Uint8Array, float16: Uint16Array, bfloat16: Uint16Array}[type]
  ?? globalThis[`${/int64/.test(type) ? "Big" : ""}${type[0].toUpperCase()}${type.slice(1)}Array`]);
for (const [name, sizes] of PLAN) {
  const { inputs, outputs } = entries[name];
  const given = context[name](...sizes.map((size, i) => {
    const bytes = new Uint8Array(size);
    fs.readSync(file, bytes);
    return new (view(inputs[i].type))(bytes.buffer);
  }));
  results.push(...outputs.map(({ name }) => new Uint8Array((outputs.length > 1 ? given[name] : given).buffer)));
}
fs.writeFileSync("outputs", Buffer.concat(results));
"""
