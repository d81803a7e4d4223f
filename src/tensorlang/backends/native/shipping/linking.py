"""From an object file to libraries and programs, with the linkers inside `ziglang`.

The object needs only a few functions of the system, so it is linked against stubs that name just those. That needs no
SDK, and spares the minutes in which zig would compile its own C libraries.
"""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tensorlang.backends.native.llvm import Code, Module, Target
from tensorlang.backends.native.runtime import assemble
from tensorlang.backends.native.shipping.library import Library
from tensorlang.diagnostics import CompileError
from tensorlang.host.extras import require

_IMPLIED = ("memcpy", "memmove", "memset")
"""The code generator may call these without their being declared."""
_STACK_BYTES = 8 << 20
_WASM_STACK_BYTES = 1 << 20


def find_zig() -> Path:
    return Path(require("ziglang", "aot", "building a library").__file__).with_name("zig")


class Linker:
    """Works in an empty folder. Its methods give the names of the files that they leave there."""

    def __init__(self, library: Library, folder: Path) -> None:
        self._folder, self._target = folder, library.module.target
        self._name, self._exports = library.prefix, library.exports
        self._imports = sorted({*library.module.imports, *_IMPLIED})
        self._object = self._write(f"{self._name}.o", library.object_file())
        (folder / "stubs").mkdir()

    def libraries(self) -> list[str]:
        archive, form = f"lib{self._name}.a", "darwin" if self._target.system == "apple" else "gnu"
        self._zig("ar", "rcsD", f"--format={form}", archive, self._object)
        return [archive, *self._link(shared=True)]

    def program(self) -> list[str]:
        return self._link(shared=False)

    def _link(self, shared: bool) -> list[str]:
        linkers = {"linux": self._elf, "apple": self._mach_o, "windows": self._coff, "wasm": self._wasm}
        return linkers[self._target.system](shared)

    def _elf(self, shared: bool) -> list[str]:
        target = self._target
        if "android" in target.triple:
            loader, stubs = "/system/bin/linker64", [self._elf_stub("libc.so", self._imports)]
        else:
            loader = "/lib64/ld-linux-x86-64.so.2" if target.is_x86 else "/lib/ld-linux-aarch64.so.1"
            # Before glibc 2.34, threads were in a library of their own.
            stubs = [self._elf_stub("libc.so.6", self._imports), self._elf_stub("libpthread.so.0", [])]
        file = f"lib{self._name}.so" if shared else self._name
        kind = ["-shared", "-soname", file] if shared else ["-pie", "--dynamic-linker", loader]
        # Binding every import as the library loads keeps the loader out of calls.
        options = ["--strip-all", "-z", "defs", "-z", "now", "--hash-style=both", "--threads=1"]
        self._zig("ld.lld", *kind, *options, "-o", file, self._object, *stubs)
        return [file]

    def _elf_stub(self, name: str, functions: Sequence[str]) -> str:
        module = Module(Target(self._target.triple, self._target.cpu, frozenset()))
        for function in functions:
            module.define(Code(module), function)
        stub = f"stubs/{name}"
        self._zig("ld.lld", "-shared", "-soname", name, "-o", stub, self._write(f"{stub}.o", assemble(module)))
        return stub

    def _mach_o(self, shared: bool) -> list[str]:
        release = self._target.triple.rpartition("-")[2]
        system, version = ("ios", release[3:]) if release.startswith("ios") else ("macos", release[6:])
        symbols = ", ".join(["dyld_stub_binder", "_bzero", *(f"_{name}" for name in self._imports)])
        stub = [
            "--- !tapi-tbd", "tbd-version: 4", f"targets: [ arm64-{system} ]",
            "install-name: '/usr/lib/libSystem.B.dylib'",
            "exports:", f"  - targets: [ arm64-{system} ]", f"    symbols: [ {symbols} ]", "...", "",
        ]  # fmt: skip
        sdk = self._folder / "stubs"
        self._write("stubs/libSystem.tbd", "\n".join(stub).encode())
        self._write("stubs/SDKSettings.json", json.dumps({"Version": version}).encode())
        paths = [f"{key}={sdk}" for key in ("include_dir", "sys_include_dir", "crt_dir", "darwin_sdk_dir")]
        paths += ["msvc_lib_dir=", "kernel32_lib_dir=", "gcc_dir=", ""]
        file = f"lib{self._name}.dylib" if shared else self._name
        kind = ["build-lib", "-dynamic", "-install_name", f"@rpath/{file}"] if shared else ["build-exe"]
        options = ["-lc", "-Lstubs", "--libc", self._write("stubs/libc.txt", "\n".join(paths).encode())]
        options += ["-target", f"aarch64-{system}.{version}", "-OReleaseSmall", "-fstrip", "-fno-compiler-rt"]
        self._zig(*kind, *options, "-headerpad_max_install_names", f"-femit-bin={file}", self._object)
        return [file]

    def _coff(self, shared: bool) -> list[str]:
        stubs = []
        for library, capitalised in ("kernel32", True), ("msvcrt", False):
            functions = [name for name in self._imports if name[0].isupper() == capitalised]
            listing = "\n".join([f"LIBRARY {library}.dll", "EXPORTS", *functions, ""])
            stubs.append(f"stubs/{library}.lib")
            self._zig(
                "lld-link",
                "/machine:x64",
                f"/def:{self._write('stubs/imports.def', listing.encode())}",
                f"/out:{stubs[-1]}",
            )
        if shared:
            files = [f"{self._name}.dll", f"{self._name}.lib"]
            kind = ["/dll", "/noentry", f"/implib:{files[1]}", *(f"/export:{name}" for name in self._exports)]
        else:
            files = [f"{self._name}.exe"]
            kind = ["/subsystem:console", f"/entry:{self._exports[0]}", f"/stack:{_STACK_BYTES}"]
        self._zig("lld-link", "/nodefaultlib", "/Brepro", *kind, f"/out:{files[0]}", self._object, *stubs)
        return files

    def _wasm(self, shared: bool) -> list[str]:
        file, allowed = f"{self._name}.wasm", self._write("stubs/imports", b"calloc\nfree\nwrite\n")
        options = ["--no-entry", "--strip-all", "--stack-first", "-z", f"stack-size={_WASM_STACK_BYTES}"]
        exports = (f"--export={name}" for name in self._exports)
        self._zig("wasm-ld", *options, f"--allow-undefined-file={allowed}", *exports, "-o", file, self._object)
        return [file]

    def _write(self, name: str, content: bytes | bytearray) -> str:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return name

    def _zig(self, *words: str) -> None:
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(self._folder / "stubs"))
        done = subprocess.run([find_zig(), *words], cwd=self._folder, env=os.environ | caches, capture_output=True)
        if done.returncode:
            complaint = (done.stdout + done.stderr).decode(errors="replace").strip()
            raise CompileError(f"zig {words[0]} failed with status {done.returncode}:\n{complaint}")
