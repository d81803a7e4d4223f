"""The C and JavaScript interfaces: contexts, failures, threads, memory and names."""

import ctypes
import os
import re
from pathlib import Path

import numpy as np
import pytest
from backends.native.shipping.machines import STRICT, build, call, compile_c, need, need_target, run

import tensorlang

MODEL = """
var w float32<256, 256> = random.normal(<256, 256>) / 16
var frozen float32<1024, 1024> = random.normal(<1024, 1024>)
func loss(x float32<256, 256>) { emit (tanh(x @ w) ** 2).mean() }
Learn = train.SGD[loss: loss, rate: 1]
func pick(i) { emit frozen[i, 0] }
func Pick(i int32<3>) { emit pick(i) }
"""
PRELUDE = """
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"
static float x[256 * 256];
static void fill(void) { for (int i = 0; i < 256 * 256; i++) x[i] = (i % 251) / 251.0f - 0.5f; }
"""
X = (np.arange(256 * 256, dtype=np.float32) % 251 / np.float32(251) - np.float32(0.5)).reshape(256, 256)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need_target("native")
    build(folder := tmp_path_factory.mktemp("built"), MODEL, "native", "--threads", "4")
    return folder


def test_contexts_learn_apart_and_a_failure_is_that_of_run(target, tmp_path):
    build(tmp_path, MODEL, target)
    if target == "wasm32":
        (tmp_path / "driver.mjs").write_text("""
            import { load } from "./model.mjs";
            const x = Float32Array.from({ length: 256 * 256 }, (_, i) => (i % 251) / 251 - 0.5), library = await load();
            const [a, b] = [library.create(), library.create()], losses = [a, a, b, a].map((c) => c.Learn(x)[0]);
            a.destroy();
            console.log(...losses, library.create().Learn(x)[0]);
            try { b.Pick([1, 2000, 3]); } catch (error) { console.log(`error: ${error.message}`); }
        """)
    else:
        steps = """int main(void) {
          fill();
          model_context *a = model_create(), *b = model_create(), *turns[] = {a, a, b, a};
          float loss, picked[3];
          for (int i = 0; i < 4; i++) assert(!model_Learn(turns[i], x, &loss)), printf("%.9g ", loss);
          model_destroy(a), model_destroy(b), model_destroy(NULL);
          b = model_create();
          assert(!model_Learn(b, x, &loss)), printf("%.9g\\n", loss);
          assert(model_Pick(b, (int32_t[]){1, 2000, 3}, picked)), puts(model_error(b));
          assert(!model_Pick(b, (int32_t[]){1, 2, 3}, picked) && !*model_error(b) && !*model_error(NULL));
          assert(model_Learn(NULL, x, &loss));
          model_destroy(b);
        }"""
        compile_c(target, tmp_path, PRELUDE + steps, "model.lib" if "windows" in target else "libmodel.so")
    losses, failure = run(target, tmp_path, "driver").stdout.split("\n", 1)

    module = tensorlang.load(tmp_path / "model.tl")
    first, second, third = (float(module.Learn(X)) for _ in range(3))
    assert first > second * 1.001 > third * 1.002
    np.testing.assert_allclose(np.array(losses.split(), float), [first, second, first, third, first], rtol=1e-4)
    with pytest.raises(tensorlang.RunError) as error:
        module.Pick(np.array([1, 2000, 3], np.int32))
    assert failure == f"{error.value}\n"
    assert "index 2000 is out of bounds" in failure
    assert "called from" in failure


def test_each_kind_of_failure_has_the_fix_that_run_gives(tmp_path):
    need_target("native")
    bodies = {"Divide": "emit floorDiv(7, i)", "Bare": "assert(i > 0)", "Shown": "assert(i > 0, i)"}
    build(tmp_path, "\n".join(f"func {name}(i int32<>) {{ {body} }}" for name, body in bodies.items()))
    library, module = ctypes.CDLL(str(tmp_path / "libmodel.so")), tensorlang.load(tmp_path / "model.tl")
    library.model_create.restype, library.model_error.restype = ctypes.c_void_p, ctypes.c_char_p
    context, zero = ctypes.c_void_p(library.model_create()), ctypes.c_int32(0)
    for name in bodies:
        assert library[f"model_{name}"](context, ctypes.byref(zero), ctypes.byref(ctypes.c_int32()))
        with pytest.raises(tensorlang.RunError) as error:
            module[name](np.int32(0))
        assert library.model_error(context).decode() == str(error.value)
        assert ("help:" in str(error.value)) == (name != "Shown")
    library.model_destroy(context)


def test_threads_with_their_own_contexts_get_the_same_bits(built):
    steps = """
    #include <pthread.h>
    static void *work(void *result) {
      for (int round = 0; round < 10; round++) {
        model_context *c = model_create();
        float loss;
        for (int i = 0; i < 3; i++) assert(!model_Learn(c, x, &loss));
        assert(!round || loss == *(float *)result);
        *(float *)result = loss;
        model_destroy(c);
      }
      return NULL;
    }
    int main(void) {
      fill();
      pthread_t threads[4];
      float losses[4];
      for (int i = 0; i < 4; i++) pthread_create(threads + i, NULL, work, losses + i);
      for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL), printf("%a\\n", losses[i]);
    }"""
    compile_c("native", built, PRELUDE + steps, "libmodel.a")
    outputs = [run("native", built, "driver", TENSORLANG_THREADS=count).stdout.split() for count in ("1", "3", "99")]
    assert len({*outputs[0], *outputs[1], *outputs[2]}) == 1


def test_calls_allocate_nothing_and_threads_come_and_go_with_the_contexts(built):
    steps = """
    #include <dirent.h>
    #include <dlfcn.h>
    static _Atomic long allocations;
    void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
    void *malloc(size_t size) { allocations++; return __libc_malloc(size); }
    void *calloc(size_t count, size_t size) { allocations++; return __libc_calloc(count, size); }
    static int threads(void) {
      int count = -2;
      DIR *tasks = opendir("/proc/self/task");
      while (readdir(tasks)) count++;
      return closedir(tasks), count;
    }
    #define FIND(name) ((__typeof__(name) *)dlsym(library, #name))
    int main(void) {
      fill();
      void *library = dlopen("./libmodel.so", RTLD_NOW);
      __typeof__(model_Learn) *learn = FIND(model_Learn);
      __typeof__(model_Pick) *pick = FIND(model_Pick);
      long at_first = allocations;
      model_context *c = FIND(model_create)();
      int started = threads();
      long before = allocations;
      float out[3];
      assert(before > at_first && !learn(c, x, out) && pick(c, (int32_t[]){1, 2000, 3}, out));
      assert(allocations == before && threads() == started);
      FIND(model_destroy)(c);
      assert(!dlclose(library));
      for (int i = 0; threads() > 1; i++) assert(i < 1000000); /* a joined thread may still be listed for a moment */
      printf("%d", started);
    }"""
    compile_c("native", built, PRELUDE + steps, "-ldl")
    counts = [int(run("native", built, "driver", TENSORLANG_THREADS=asked).stdout) for asked in ("", "1", "3", "99")]
    assert counts == [min(4, len(os.sched_getaffinity(0))), 1, 3, 4]


def test_a_forked_child_can_use_and_destroy_what_it_inherits(built):
    steps = """
    #include <pthread.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static void *idle(void *nothing) { pause(); return nothing; }
    int main(void) {
      fill();
      model_context *c = model_create();
      int child = !fork();
      pthread_t thread; /* which in the child takes the place of one of the parent's workers */
      pthread_create(&thread, NULL, idle, NULL);
      float a, b;
      assert(!model_Learn(c, x, &a));
      model_destroy(c);
      assert(!model_Learn(model_create(), x, &b));
      if (!child) wait(NULL);
      printf("%d", a == b);
    }"""
    compile_c("native", built, PRELUDE + steps, "libmodel.a")
    assert run("native", built, "driver", TENSORLANG_THREADS="3").stdout == "11"


def test_a_weight_that_is_only_read_is_not_in_a_context_and_each_is_stored_once(built):
    context = int(re.search(r"([\d,]+) bytes", (built / "model.h").read_text())[1].replace(",", ""))
    assert 4 * 256 * 256 < context < 4 * 1024 * 1024
    assert 0 < (built / "libmodel.so").stat().st_size - 4 * (256**2 + 1024**2) < 200_000


def test_a_context_that_does_not_fit_in_memory_is_null_with_a_message(tmp_path):
    need_target("native")
    build(tmp_path, "func F(x float32<>) { emit (float32(range(1000000000)) * x).sorted()[7] }")
    steps = '#include <stdio.h>\n#include "model.h"\nint main(void) { if (!model_create()) puts(model_error(0)); }'
    compile_c("native", tmp_path, steps, "libmodel.a")
    assert call("sh", "-c", "ulimit -v 500000; ./driver", folder=tmp_path).stdout.startswith("error: out of memory")


def test_two_static_models_link_into_one_program(built):
    other = "var w float32<300, 300> = 2\nfunc Learn(x float32<300, 300>) { assert(x[0, 0] > 0)\n emit (x @ w).max() }"
    build(built, other, "native", "--threads", "4", name="other")
    steps = """
    #include "other.h"
    int main(void) {
      static float ones[300 * 300] = {1, 1, 1}, a, b;
      fill();
      assert(!model_Learn(model_create(), x, &a) && !other_Learn(other_create(), ones, &b));
      printf("%d %g", a > 0, b);
    }"""
    compile_c("native", built, PRELUDE + steps, "libmodel.a", "libother.a")
    assert run("native", built, "driver").stdout == "1 6"


@pytest.mark.parametrize(
    ("stem", "prefix"), [("3d model-é", "model_3d_model_u00e9"), ("timer", "model_timer"), ("INT8", "INT8")]
)
def test_any_names_give_a_header_for_c_and_for_cpp(stem, prefix, tmp_path, capsys):
    need_target("native")
    need("g++")
    names = [
        "class",
        "class_",
        "errno",
        "NULL",
        "EOF",
        "context",
        "result",
        "uint8_t",
        "größe",
        "__LINE__",
        "linux",
        "I",
    ]
    inputs = ", ".join(f"{name} float32<2>" for name in names)
    source = f"""
        func Größe({inputs}) {{ emit {" + ".join(f"{n} * {name}" for n, name in enumerate(names))} }}
        func MAX(new float16<>, delete bool<>, this uint64<0>) {{
          emit double = {{new, delete}}
          emit template = this
        }}
        func Nothing() {{ print("hello") }}
    """
    build(tmp_path, source, name=stem)
    assert ("warning:" in capsys.readouterr().err) == (prefix != stem)
    includes = "".join(f"#include <{name}.h>\n" for name in ("complex", "errno", "stdio", "time", "pthread"))
    (tmp_path / "use.c").write_text(
        f'{includes}#include "{prefix}.h"\n#include "{prefix}.h"\n'
        f"int main(void) {{ return {prefix}_Nothing({prefix}_create()); }}\n"
    )
    for compiler in ["gcc", "-std=gnu2x"], ["gcc", "-std=c99", "-pedantic"], ["g++", "-std=gnu++20"]:
        call(*compiler, *STRICT, "use.c", f"lib{prefix}.a", "-o", "use", folder=tmp_path)
        assert run("native", tmp_path, "use").stdout == "hello\n"

    library = ctypes.CDLL(str(tmp_path / f"lib{prefix}.so"))
    (create := library[f"{prefix}_create"]).restype = ctypes.c_void_p
    arrays = [np.full(2, 10.0**-n, np.float32) for n in range(len(names) + 1)]
    pointers = map(ctypes.c_void_p, [create(), *(array.ctypes.data for array in arrays)])
    assert library[f"{prefix}_Gru00f6u00dfe"](*pointers) == 0
    np.testing.assert_allclose(arrays[-1], 0.12345679, rtol=1e-6)


def test_the_header_has_the_plain_names_and_the_shapes(tmp_path):
    build(tmp_path, "func Predict(x float32<n, 784>) { emit x[.., ..10] }", "wasm32", "--size", "n=1")
    header = Path(tmp_path, "model.h").read_text()
    assert "int model_Predict(model_context *context, const float *x, float *result);" in header
    assert re.search(r"in +x +float32<1, 784>.*\n.*out +result +float32<1, 10>", header)


def test_javascript_refuses_wrong_calls(tmp_path):
    need("node")
    build(tmp_path, "func F(x int64<2, 2>, y float32<>) { emit a = x + 1\n emit b = y * 2 }", "wasm32")
    (tmp_path / "driver.mjs").write_text("""
        import { load } from "./model.mjs";
        const context = (await load()).create(), { a, b } = context.F([[1, 2], [3, 2n ** 60n]], 4);
        console.log(a.join(), b.join());
        for (const wrong of [() => context.F([1], 1), () => context.F(), () => context.F(context.destroy(), 1)]) {
          try { wrong(); } catch (error) { console.log(error.message); }
        }
        context.destroy();
    """)
    assert run("wasm32", tmp_path, "driver").stdout.splitlines() == [
        f"2,3,4,{2**60 + 1} 8",
        "x is int64<2, 2>, so it needs 4 numbers, not 1",
        "F takes (x, y), not 0 inputs",
        "this context has been destroyed",
    ]


def test_javascript_refuses_numbers_that_a_type_cannot_hold(tmp_path):
    need("node")
    types = ["uint8", "int64", "bool", "float32", "float16"]
    build(tmp_path, "\n".join(f"func {name.upper()}(x {name}<2>) {{ emit x }}" for name in types), "wasm32")
    cases = {
        "UINT8(new Uint8ClampedArray([0, 255]))": "0,255",
        "UINT8([1, 256])": "cannot hold 256",
        "UINT8(new Float32Array([1, 0.5]))": "cannot hold 0.5",
        "INT64([-1, 2n ** 63n - 1n])": f"-1,{2**63 - 1}",
        "INT64([1, 2n ** 63n])": f"cannot hold {2**63}",
        "BOOL([true, 0])": "1,0",
        "BOOL(new Uint8Array([1, 2]))": "cannot hold 2",
        "FLOAT32([NaN, 3n])": "NaN,3",
        "FLOAT32([1, '2'])": 'cannot hold "2"',
        "FLOAT32([1, undefined])": "cannot hold undefined",
        "FLOAT16(new Uint16Array([1, 2]))": "1,2",
        "FLOAT16([1, 2])": "needs its bits in a Uint16Array",
    }
    attempts = (f"try {{ console.log(c.{case}.join()) }} catch (e) {{ console.log(e.message) }}" for case in cases)
    start = 'import { load } from "./model.mjs"; const c = (await load()).create();'
    (tmp_path / "driver.mjs").write_text("\n".join([start, *attempts]))
    lines = run("wasm32", tmp_path, "driver").stdout.splitlines()
    assert [line.rpartition(", so it ")[2] for line in lines] == list(cases.values())


def test_a_javascript_print_that_throws_lets_the_call_finish(tmp_path):
    need("node")
    build(tmp_path, "var n int32<> = 0\nfunc Step() { print(n)\n n = n + 1 }\nfunc Read() { emit n }", "wasm32")
    (tmp_path / "driver.mjs").write_text("""
        import { load } from "./model.mjs";
        const context = (await load({ print: () => context.Read() })).create();
        try { context.Step(); } catch (error) { console.log(error.message); }
        console.log(context.Read()[0]);
    """)
    lines = run("wasm32", tmp_path, "driver").stdout.splitlines()
    assert lines == ["cannot call Read while another call of this module is running", "1"]
