"""A call from Python that unwraps its arguments and wraps its result in generated code.

A Python frame for either would take longer than a small program does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorlang.backends.native.llvm import I32, I64, PTR, VOID, Code, Module, Value
from tensorlang.backends.native.runtime.executable import new_builtin
from tensorlang.backends.native.runtime.linker import resident
from tensorlang.backends.native.runtime.records import WORD
from tensorlang.ir import Array, Executable

_MOST_ARGUMENTS = 32
_FASTCALL_WITH_KEYWORDS = 0x82


class Route(NamedTuple):
    run: Executable
    otherwise: Callable[..., Any]
    """Takes the call if it has keywords, if `run` declines it, or while `blockers` is not empty."""
    blockers: list[Any]
    wrapper: type
    """The class of objects that stand for an array."""
    offset: int
    """Where in one that array is, in bytes."""
    result_class: type | None
    """For a program with one output, the wrapper to put it in."""
    finish: Callable[[tuple[Array, ...]], Any]
    """Otherwise, what makes the result."""
    on_error: Callable[[BaseException], None]
    """Sees what `run` raises, and may change its traceback."""


def shortcut(route: Route) -> Callable[..., Any]:
    function: Callable[..., Any] = new_builtin(resident(_write, ["tl_shortcut"], _imports)["tl_shortcut"], route, None)
    return function


def _imports() -> dict[str, int]:
    return {"py_none": id(None)}


def _write(module: Module) -> None:
    module.declare("py_none", "@py_none = external global i8")
    method = f"ptr @{module.string('call')}, ptr @{module.define(_call(module))}, i32 {_FASTCALL_WITH_KEYWORDS}"
    module.declare("tl_shortcut", f"@tl_shortcut = global {{ptr, ptr, i32, ptr}} {{{method}, ptr null}}")


def _show_error(code: Code, function: Value) -> None:
    """Call a function with the exception that is being raised, and go on raising it."""
    places = [code.allocate("ptr") for _ in range(3)]
    code.external("PyErr_Fetch", VOID, *places)
    code.external("PyErr_NormalizeException", VOID, *places)
    kind, error, traceback = (code.load(PTR, place) for place in places)
    with code.when(traceback.ne(0)):
        code.external("PyException_SetTraceback", I32, error, traceback)
        code.external("Py_DecRef", VOID, traceback)
    code.external("Py_DecRef", VOID, code.external("PyObject_CallOneArg", PTR, function, error))
    code.external("PyErr_Restore", VOID, kind, error, code.external("PyException_GetTraceback", PTR, error))


def _call(module: Module) -> Code:
    code = Code(module, [PTR, PTR, I64, PTR], PTR)
    route, args, count, keywords = code.params
    none, null = code.address_of("py_none"), code.constant(PTR, 0)

    def field(name: str) -> Value:
        return code.load(PTR, code.offset(route, tuple.__basicsize__ + WORD * Route._fields.index(name)))

    offset = code.external("PyLong_AsSsize_t", I64, field("offset"))
    unblocked = code.external("PyList_Size", I64, field("blockers")).eq(0)
    with code.when(keywords.eq(0) & unblocked & (count <= _MOST_ARGUMENTS)):
        arrays = code.allocate(f"[{_MOST_ARGUMENTS} x ptr]")
        with code.loop(count) as i:
            arg = code.slot(code.load(PTR, code.offset(args, i, PTR)))
            kind = code.load(PTR, code.offset(arg.get(), object.__basicsize__ - WORD))
            with code.when(code.external("PyType_IsSubtype", I32, kind, field("wrapper")).ne(0)):
                held = code.load(PTR, code.offset(arg.get(), offset))
                arg.set(code.select(held.eq(0), none, held))
            code.external("Py_IncRef", VOID, arg.get())  # another thread may release the wrapper meanwhile
            code.store(arg.get(), code.offset(arrays, i, PTR))
        outputs = code.external("PyObject_Vectorcall", PTR, field("run"), arrays, count, null)
        with code.loop(count) as i:
            code.external("Py_DecRef", VOID, code.load(PTR, code.offset(arrays, i, PTR)))
        with code.when(outputs.eq(0)):
            _show_error(code, field("on_error"))
            code.ret(null)
        with code.when(outputs.ne(none)):
            result = code.slot(null)
            with code.when(field("result_class").eq(none)):
                result.set(code.external("PyObject_CallOneArg", PTR, field("finish"), outputs))
            with code.when(field("result_class").ne(none)):
                result.set(code.external("PyType_GenericAlloc", PTR, field("result_class"), code.index(0)))
                with code.when(result.get().ne(0)):
                    array = code.external("PyTuple_GetItem", PTR, outputs, code.index(0))
                    code.external("Py_IncRef", VOID, array)
                    code.store(array, code.offset(result.get(), offset))
            code.external("Py_DecRef", VOID, outputs)
            code.ret(result.get())
        code.external("Py_DecRef", VOID, outputs)
    code.ret(code.external("PyObject_Vectorcall", PTR, field("otherwise"), args, count, keywords))
    return code
