"""The way from Python into every compiled program and back, as LLVM IR.

`enter` is a `METH_FASTCALL` function whose `self` is a NumPy array of words that starts with a `Descriptor`.
The GIL guards the descriptor and the lists that it points to.
"""

from __future__ import annotations

import ctypes
import importlib

import numpy as np

from tensorlang.backends.native.llvm import I32, I64, PTR, VOID, Code, Module, Value
from tensorlang.backends.native.runtime import system
from tensorlang.backends.native.runtime.records import WORD, Member, Record
from tensorlang.backends.native.runtime.trials import Trial, trying
from tensorlang.ir.program import ALIGNMENT

EXPORTS = ("tl_method", "tl_host", "tl_poll")

SPARES = 3
"""Memory kept for each output: for this result, the last one that the caller still holds, and one more."""

_POLL_NS = 100_000_000  # seldom, since looking for signals may mean waiting milliseconds for the GIL
_METH_FASTCALL, _PY_EQ = 0x80, 2
_CONTIGUOUS_AND_ALIGNED, _WRITEABLE = 0x101, 0x400


class Descriptor(Record):
    """One program."""

    main = Member(PTR)
    brief = Member(I64)
    input_count = Member(I64)
    inputs = Member(PTR)  # to `Tensor`s
    output_count = Member(I64)
    outputs = Member(PTR)
    idle = Member(PTR)  # the first of a chain of `Context`s that no call is using
    new_context = Member(PTR)  # Python's `() -> address`
    call_site = Member(PTR)  # Python's `(site, addresses) -> None`
    no_memory = Member(PTR)  # Python's `(output) -> NoReturn`


class Tensor(Record):
    """An input or an output."""

    dtype = Member(PTR)
    rank = Member(I64)
    shape = Member(PTR)
    spares = Member(PTR)  # a list of the arrays that own an output's recent memory, or null to let NumPy allocate
    room = Member(I64)  # the bytes in each, with enough over to align them
    oldest = Member(I64)


class Context(Record):
    """One call in progress, with an arena of its own."""

    threads = Member(I64)  # first, where the pool looks for it
    descriptor = Member(PTR)
    table = Member(PTR)
    thread_state = Member(PTR)  # null while the call holds the GIL
    next_poll = Member(I64)
    next_idle = Member(PTR)
    trial = Member(PTR)


class _Array(Record):
    """What follows the object header in NumPy's `PyArrayObject`."""

    data = Member(PTR)
    rank = Member(I32)
    shape = Member(PTR)
    strides = Member(PTR)
    base = Member(PTR)
    dtype = Member(PTR)
    flags = Member(I32)


def _array(pointer: Value) -> _Array:
    return _Array(pointer.code.offset(pointer, object.__basicsize__))


def imports() -> dict[str, int]:
    """The addresses that the module needs, beyond those of Python's C API."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    api = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    objects = {"py_none": id(None), "np_ndarray": id(np.ndarray), "np_uint8": id(np.dtype(np.uint8))}
    return {"PyArray_NewFromDescr": api[94], "PyArray_SetBaseObject": api[282], **objects}


def write(module: Module) -> None:
    """Define the `EXPORTS`. `tl_method` is the `PyMethodDef` of `enter`."""
    for name in "py_none", "np_ndarray", "np_uint8":
        module.declare(name, f"@{name} = external global i8")
    module.declare("PyObject_CallFunction", "declare ptr @PyObject_CallFunction(ptr, ptr, ...)")
    method = f"ptr @{module.string('executable')}, ptr @{module.define(_enter(module))}, i32 {_METH_FASTCALL}, ptr null"
    module.declare("tl_method", f"@tl_method = global {{ptr, ptr, i32, ptr}} {{{method}}}")
    module.define(_host(module), "tl_host")
    module.define(_poll(module), "tl_poll")


def _call_python(function: Value, *integers: Value) -> Value:
    code = function.code
    args = (function, code.string("L" * len(integers)), *integers)
    return code.emit(PTR, f"call ptr (ptr, ptr, ...) @PyObject_CallFunction({', '.join(map(str, args))})")


def _retain(pointer: Value) -> Value:
    pointer.code.external("Py_IncRef", VOID, pointer)
    return pointer


def _release(pointer: Value) -> None:
    """Null is allowed."""
    pointer.code.external("Py_DecRef", VOID, pointer)


def _enter(module: Module) -> Code:
    code = Code(module, [PTR, PTR, I64], PTR)
    own, args, count = code.params
    descriptor, null = Descriptor(_array(own).data.get()), code.constant(PTR, 0)
    _check_arguments(descriptor, args, count)
    context = _take_context(descriptor)
    table = context.table.get()
    with code.loop(count) as i:
        code.store(_array(code.load(PTR, code.offset(args, i, PTR))).data.get(), code.offset(table, i, PTR))

    outputs = descriptor.output_count.get()
    results = code.external("PyTuple_New", PTR, outputs)
    failed, leave = code.label(), code.label()
    given = code.slot(results)
    with code.when(results.eq(0)):
        code.jump(leave)
    with code.loop(outputs) as i:
        result = code.call(module.define(_new_output(module)), PTR, Tensor.at(descriptor.outputs.get(), i).address)
        with code.when(result.eq(0)):
            code.external("PyErr_Clear", VOID)
            _call_python(descriptor.no_memory.get(), i)
            code.jump(failed)
        code.store(_array(result).data.get(), code.offset(table, count + i, PTR))
        code.external("PyTuple_SetItem", I32, results, i, result)

    with code.when(descriptor.brief.get().eq(0)):
        context.next_poll.set(system.nanoseconds(code, coarse=True) + _POLL_NS)
        context.thread_state.set(code.external("PyEval_SaveThread", PTR))
    with trying(Trial(context.trial.get()), context.threads):
        status = code.call(descriptor.main.get(), I32, table, context.address)
    _take_gil(context)
    code.branch(status.eq(0), leave, failed)

    code.begin(failed)  # the exception is already set
    _release(results)
    given.set(null)
    code.begin(leave)
    context.next_idle.set(descriptor.idle.get())
    descriptor.idle.set(context.address)
    code.ret(given.get())
    return code


def _check_arguments(descriptor: Descriptor, args: Value, count: Value) -> None:
    """Return None unless the code can use every argument as it is."""
    code = args.code
    refuse, accept = code.label(), code.label()

    def require(condition: Value) -> None:
        code.branch(condition, met := code.label(), refuse)
        code.begin(met)

    require(count.eq(descriptor.input_count.get()))
    with code.loop(count) as i:
        arg, wanted = code.load(PTR, code.offset(args, i, PTR)), Tensor.at(descriptor.inputs.get(), i)
        require(code.load(PTR, code.offset(arg, object.__basicsize__ - WORD)).eq(code.address_of("np_ndarray")))
        array, rank = _array(arg), wanted.rank.get()
        require((array.flags.get() & _CONTIGUOUS_AND_ALIGNED).eq(_CONTIGUOUS_AND_ALIGNED))
        require(code.cast("sext", array.rank.get(), I64).eq(rank))
        with code.loop(rank) as axis:
            has, needs = (code.load(I64, code.offset(each.shape.get(), axis, I64)) for each in (array, wanted))
            require(has.eq(needs))
        dtypes = array.dtype.get(), wanted.dtype.get()  # equal ones are usually, not always, one object
        require(code.external("PyObject_RichCompareBool", I32, *dtypes, code.constant(I32, _PY_EQ)).eq(1))
    code.jump(accept)
    code.begin(refuse)
    code.ret(_retain(code.address_of("py_none")))
    code.begin(accept)


def _take_context(descriptor: Descriptor) -> Context:
    """An idle context or else a new one, so that calls never wait for each other."""
    code = descriptor.code
    address = code.slot(descriptor.idle.get())
    with code.when(address.get().ne(0)):
        descriptor.idle.set(Context(address.get()).next_idle.get())
    with code.when(address.get().eq(0), rarely=True):
        number = _call_python(descriptor.new_context.get())
        with code.when(number.eq(0)):
            code.ret(number)
        address.set(code.external("PyLong_AsVoidPtr", PTR, number))
        _release(number)
    return Context(address.get())


def _new_array(dtype: Value, rank: Value, shape: Value, data: Value | None = None) -> Value:
    code, null = dtype.code, dtype.like(0)
    flags = code.constant(I32, 0 if data is None else _CONTIGUOUS_AND_ALIGNED | _WRITEABLE)
    layout = code.cast("trunc", rank, I32), shape, null, data or null, flags
    return code.external("PyArray_NewFromDescr", PTR, code.address_of("np_ndarray"), _retain(dtype), *layout, null)


def _new_output(module: Module) -> Code:
    """A new array, or null. Every view of it keeps its memory's owner alive, so an unshared owner is free again."""
    code = Code(module, [PTR], PTR)
    output = Tensor(code.params[0])
    spares, kind = output.spares.get(), (output.dtype.get(), output.rank.get(), output.shape.get())
    with code.when(spares.eq(0)):
        code.ret(_new_array(*kind))

    owner, found = code.slot(spares.like(0)), code.label()
    with code.loop(SPARES) as i:
        owner.set(code.external("PyList_GetItem", PTR, spares, i))
        with code.when(code.load(I64, owner.get()).eq(1)):  # the count of references, which for None is never 1
            code.jump(found)
    owner.set(_new_array(code.address_of("np_uint8"), code.index(1), output.room.address))
    with code.when(owner.get().eq(0)):
        code.ret(owner.get())
    oldest = output.oldest.get()
    output.oldest.set(code.select(oldest.eq(SPARES - 1), 0, oldest + 1))
    code.external("PyList_SetItem", I32, spares, oldest, owner.get())

    code.begin(found)
    memory = _array(_retain(owner.get())).data.get()
    result = _new_array(*kind, code.offset(memory, -code.cast("ptrtoint", memory, I64) & (ALIGNMENT - 1)))
    with code.when(result.eq(0)):
        _release(owner.get())
        code.ret(result)
    code.external("PyArray_SetBaseObject", I32, result, owner.get())
    code.ret(result)
    return code


def _take_gil(context: Context) -> Value:
    """Give whether it had been released."""
    code, state = context.code, context.thread_state.get()
    with code.when(state.ne(0)):
        code.external("PyEval_RestoreThread", VOID, state)
        context.thread_state.set(0)
    return state.ne(0)


def _resume(context: Context, released: Value, failed: Value) -> None:
    """Go back to the program. An exception waits in the thread's state until `enter` returns."""
    code = context.code
    context.next_poll.set(system.nanoseconds(code, coarse=True) + _POLL_NS)
    with code.when(released):
        context.thread_state.set(code.external("PyEval_SaveThread", PTR))
    code.ret(code.cast("zext", failed, I32))


def _host(module: Module) -> Code:
    code = Code(module, [PTR, I64, PTR], I32)
    context, site, addresses = Context(code.params[0]), code.params[1], code.cast("ptrtoint", code.params[2], I64)
    released = _take_gil(context)
    result = _call_python(Descriptor(context.descriptor.get()).call_site.get(), site, addresses)
    _release(result)
    _resume(context, released, result.eq(0))
    return code


def _poll(module: Module) -> Code:
    code = Code(module, [PTR], I32)
    context = Context(code.params[0])
    with code.when(system.nanoseconds(code, coarse=True) >= context.next_poll.get(), rarely=True):
        released = _take_gil(context)
        _resume(context, released, code.external("PyErr_CheckSignals", I32).ne(0))
    code.ret(code.constant(I32, 0))
    return code
