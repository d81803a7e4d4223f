"""What turns a library with one entry point into a program: `main`, and the start-up code that a C compiler adds."""

from __future__ import annotations

from tensorlang.backends.native.llvm import I8, I32, PTR, VOID, Code, Value
from tensorlang.backends.native.shipping.context import Context
from tensorlang.backends.native.shipping.library import Library
from tensorlang.backends.native.shipping.processor import anywhere
from tensorlang.backends.native.shipping.text import STANDARD_ERROR, Text

_UTF_8 = 65001


def add_start(library: Library) -> None:
    """Leave `library` with one export, the function at which the system starts a program."""
    module, target = library.module, library.module.target
    main = _main(library)
    if target.system in ("apple", "wasm"):
        # In WebAssembly, LLVM would wrap a `main` in one that takes arguments.
        library.exports = [module.define(main, "start" if target.is_wasm else "main", anywhere(target))]
        return
    # The loader has set up the C library by now. It jumps here, so the stack is not as after a call.
    code = Code(module)
    if target.system == "windows":
        code.external("SetConsoleOutputCP", I32, code.constant(I32, _UTF_8))
    code.external("exit", VOID, code.call(module.define(main, attributes=anywhere(target)), I32))
    library.exports = [module.define(code, "_start", f'"stackrealign" {anywhere(target)}')]


def _main(library: Library) -> Code:
    code, (entry,) = Code(library.module, [], I32), library.functions.values()
    context = code.call(f"{library.prefix}_create", PTR)
    with code.when(code.call(entry, I32, context).ne(0)):
        _fail(code.call(f"{library.prefix}_error", PTR, context))
    with code.when(Context(context).lost_output.get().ne(0)):
        _fail(code.string("error: cannot print"))
    code.ret(code.constant(I32, 0))
    return code


def _fail(message: Value) -> None:
    code = message.code
    text, rest = Text.new(code, 4096, STANDARD_ERROR), code.slot(message)
    with code.repeat(lambda: code.load(I8, rest.get()).ne(0)):
        text.add_byte(code.load(I8, rest.get()))
        rest.set(code.offset(rest.get(), 1))
    text.add("\n")
    text.flush()
    code.ret(code.constant(I32, 1))
