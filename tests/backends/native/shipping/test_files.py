"""What is built and what is refused. Files for systems that cannot be run here are read with LLVM's tools."""

import re

import pytest
from backends.native.shipping.machines import build, call, need, tensorlang_build

from tensorlang.api.export import TARGETS
from tensorlang.backends.entries import LIBRARY_TARGETS
from tensorlang.backends.native.shipping.platforms import PLATFORMS
from tensorlang.cli.commands.build import build as command

MODEL = """
var w float16<512, 512> = 1
func Predict(x float32<512, 512>, i int64<>) {
  print(x[i, 0])
  w = w + 1
  emit sin(x @ float32(w)) % 3
}
"""
API = {"model_create", "model_destroy", "model_error", "model_Predict"}
POSIX = {
    *("atoi", "calloc", "clock_gettime", "free", "getenv", "memcpy", "memmove", "memset", "sched_yield", "sigfillset"),
    *("pthread_attr_destroy", "pthread_attr_init", "pthread_attr_setstacksize", "pthread_create", "pthread_join"),
    *("getpid", "pthread_sigmask", "write"),
}
LINUX = POSIX | {"madvise", "sched_getaffinity", "sem_destroy", "sem_init", "sem_post", "sem_wait"}
APPLE = POSIX | {
    "bzero",
    "dispatch_release",
    "sysconf",
    *(f"dispatch_semaphore_{x}" for x in ("create", "signal", "wait")),
}


def symbols(file, *options):
    """The names that a file offers, and those that it needs."""
    lines = call("llvm-nm", "--extern-only", "--format=posix", *options, file).stdout.splitlines()
    pairs = [line.split()[:2] for line in lines if line and not line.endswith(":")]
    return {name for name, kind in pairs if kind != "U"}, {name for name, kind in pairs if kind == "U"}


@pytest.mark.parametrize(
    ("target", "system", "oldest"), [("macos-arm64", "macos", "11.0"), ("ios-arm64", "ios", "13.0")]
)
def test_apple_files(target, system, oldest, tmp_path):
    need("llvm-nm", "llvm-objdump")
    build(tmp_path, MODEL + "func Main() { emit 1 }", target)
    build(tmp_path, MODEL + "func Main() { emit 1 }", target, "--executable")
    linkers_own = {"__mh_dylib_header", "__mh_execute_header", "___dso_handle", "dyld_stub_binder"}
    for file, kind in ("libmodel.a", "OBJECT"), ("libmodel.dylib", "DYLIB"), ("model", "EXECUTE"):
        headers = call("llvm-objdump", "--macho", "--private-headers", tmp_path / file).stdout
        assert re.search(rf"MH_MAGIC_64 +ARM64 +ALL +0x00 +{kind}", headers)
        assert re.search(rf"platform {system}\n.*\n +minos {oldest}\n", headers)
        offered, needed = ({name[1:] for name in side - linkers_own} for side in symbols(tmp_path / file))
        assert offered == ({"main"} if kind == "EXECUTE" else API)
        assert "calloc" in needed
        assert needed <= APPLE
        if kind != "OBJECT":
            assert re.findall(r"LC_LOAD_DYLIB\n.*\n +name (\S+)", headers) == ["/usr/lib/libSystem.B.dylib"]
            assert "LC_CODE_SIGNATURE" in headers or system == "ios"  # where the app's own signing adds it


@pytest.mark.parametrize(
    ("target", "form", "libraries"),
    [
        ("android-arm64", "elf64-littleaarch64", ["libc.so"]),
        ("linux-aarch64", "elf64-littleaarch64", ["libc.so.6", "libpthread.so.0"]),
        ("linux-x86_64", "elf64-x86-64", ["libc.so.6", "libpthread.so.0"]),
    ],
)
def test_elf_files(target, form, libraries, tmp_path):
    need("llvm-nm", "llvm-objdump")
    build(tmp_path, MODEL, target)
    for file, options in ("libmodel.a", []), ("libmodel.so", ["--dynamic"]):
        headers = call("llvm-objdump", "--private-headers", tmp_path / file).stdout
        offered, needed = symbols(tmp_path / file, *options)
        assert f"file format {form}" in headers
        assert offered == API
        assert {"pthread_create"} <= needed <= LINUX
    assert re.findall(r"NEEDED +(\S+)", headers) == libraries
    assert re.search(r"SONAME +libmodel.so", headers)
    assert "TEXTREL" not in headers
    assert "rwx" not in headers
    if target == "android-arm64":  # whose pages may have 16 KiB
        assert min(map(int, re.findall(r"LOAD .* align 2\*\*(\d+)", headers))) >= 14


def test_windows_files_need_nothing_from_a_compilers_own_library(tmp_path):
    need("llvm-nm", "llvm-objdump")
    build(tmp_path, MODEL + "func Sort(x float64<5000>) { emit x.argsort() }", "windows-x86_64")
    offered, needed = symbols(tmp_path / "libmodel.a")
    assert offered == API | {"model_Sort"}
    assert {name for name in needed if not name[0].isupper()} <= POSIX | {"_write"}
    headers = call("llvm-objdump", "--private-headers", tmp_path / "model.dll").stdout
    assert re.findall(r"DLL Name: (\S+)", headers) == ["kernel32.dll", "msvcrt.dll"]
    assert set(re.findall(r"0x\w+ +(\w+)\n", headers.partition("Export Table")[2])) == offered


@pytest.mark.parametrize("target", ["linux-x86_64", "macos-arm64", "windows-x86_64", "wasm32"])
def test_building_again_gives_the_same_bytes(target, tmp_path):
    builds = []
    for _ in range(2):
        build(tmp_path, "func F(x float32<9>) { emit x * float32(range(9)) }", target)
        builds.append({file.name: file.read_bytes() for file in tmp_path.iterdir()})
    assert builds[0] == builds[1]


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        ("\nfunc F(x float32<n, 2>) { emit x }", [], r"size `n`\n.*model.tl:2:8(.|\n)*--size n=1"),
        ("func F(x float32<?>) { emit x }", [], r"--size 'x.shape\[0\]=1'"),
        ("func F(x float32<n>) { emit x }", ["--size", "n=1", "--size", "m=1"], "no input has a size named `m`"),
        ('import "helper.py"\nfunc F(x float32<>) {\n  emit helper.f(x)\n}', [], r"needs Python.*\n.*model.tl:3:8"),
        ("func F(x float32<2>) {\n  emit tf.raw_ops.BesselY0(x: x)\n}", [], r"or TensorFlow.*\n.*model.tl:2:8"),
        ('func Main() {\n  data.save("f")\n}', ["--executable"], r"needs Python.*\n.*model.tl:2:3"),
        ("func Main(x float32<2>) { emit x }", ["--executable"], r"`x`(.|\n)*model.tl:1:"),
        ("func F(x float32<>) { emit x }", ["--executable"], "no `Main`"),
        ("func F(x float32<>) { emit x }", ["--cpu", "haswell"], "wasm32 has no processor 'haswell'"),
        ("func F(x float32<n>) { emit x.sorted() }", ["--size", "n=999999999"], "more than the target can address"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(source, options, complaint, tmp_path, capsys):
    (tmp_path / "helper.py").write_text('def f(x: "float32<>") -> "float32<>":\n    return x\n')
    (tmp_path / "model.tl").write_text(source)
    assert tensorlang_build(tmp_path / "model.tl", "--target", "wasm32", "--output", tmp_path / "out", *options) == 1
    assert re.search(complaint, message := capsys.readouterr().err), message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "options", [["--target", "onnx", "--cpu", "x"], ["--target", "native", "--size", "n=-1"], ["--target", "z80"]]
)
def test_wrong_calls(options, tmp_path):
    (tmp_path / "model.tl").write_text("func F(x float32<n>) { emit x }")
    assert tensorlang_build(tmp_path / "model.tl", "--output", tmp_path / "out", *options) == 2


def test_check_nan_warns_that_it_does_not_reach_the_library(tmp_path, capsys):
    build(tmp_path, "func F(x float32<2>) { emit log(x) }", "wasm32", "--check-nan")
    assert "warning: what is built does not check for NaN" in capsys.readouterr().err


def test_the_command_offers_every_target():
    (option,) = (param for param in command.params if param.name == "target")
    assert list(option.type.choices) == [*LIBRARY_TARGETS, *TARGETS]
    assert ("native", *PLATFORMS) == LIBRARY_TARGETS
