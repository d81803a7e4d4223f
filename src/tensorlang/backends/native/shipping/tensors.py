"""Tensors as text in generated code, laid out as `host/printing.py` does it."""

from __future__ import annotations

import math

from tensorlang.backends.native import maths
from tensorlang.backends.native.llvm import I64, PTR, Code, Module, Value
from tensorlang.backends.native.shipping.digits import add_float
from tensorlang.backends.native.shipping.text import Text
from tensorlang.ir import DType, TensorType, known

_MOST_ELEMENTS = 1000
_EDGE = 3
_WIDTH = 120
_LONGEST_ELEMENT = 32


def add_tensor(text: Text, type: TensorType, address: Value, one_line: bool = False) -> None:
    if not type.shape:
        text.call((_element, type.dtype), lambda module: _element(module, type.dtype), address)
    elif 0 in type.shape:
        text.add("[]")
    else:
        text.call((_array, type, one_line), lambda module: _array(module, type, one_line), address)


def read(dtype: DType, address: Value) -> Value:
    """An element. An integer has 64 bits."""
    code = address.code
    value = maths.from_memory(code, dtype, code.load(maths.memory_type(dtype), address))
    return code.cast("sext" if dtype.kind == "int" else "zext", value, I64) if dtype.is_integer else value


def _element(module: Module, dtype: DType) -> Code:
    code = Code(module, [PTR, PTR])
    text, value = Text(code.params[0]), read(dtype, code.params[1])
    if dtype.is_float:
        add_float(text, value, dtype)
    elif dtype.is_integer:
        (text.add_signed if dtype.kind == "int" else text.add_unsigned)(value)
    else:
        text.add_bytes(code.select(value, code.string("true"), code.string("false")), 5 - code.cast("zext", value, I64))
    return code


def _array(module: Module, type: TensorType, one_line: bool) -> Code:
    code, shape = Code(module, [PTR, PTR]), known(type.shape)
    text = Text(code.params[0])
    indent = text.column.get()
    width = code.intrinsic("smax", indent + _WIDTH // 2, _WIDTH)

    def new_line(axis: int, count: int) -> None:
        text.add(" " if one_line else "\n" * count)
        if not one_line:
            text.add_spaces(indent + axis + 1)

    def add_axis(axis: int, start: Value) -> None:
        size, inner = shape[axis], shape[axis + 1 :]
        cut = math.prod(shape) > _MOST_ELEMENTS and size > 2 * _EDGE
        turns = 2 * _EDGE + 1 if cut else size
        text.add("[")
        with code.loop(turns) as turn:
            position = code.select(turn > _EDGE, turn + (size - turns), turn)
            address = code.offset(start, position * (math.prod(inner) * type.dtype.bytes))
            # An element's length decides which line it goes on, so it is written aside first.
            entry = text if inner else Text.new(code, _LONGEST_ELEMENT)
            with code.when(turn > 0):
                text.add(",")
                if inner:
                    new_line(axis, len(inner))
            left_out = turn.eq(_EDGE if cut else -1)
            with code.when(left_out):
                entry.add("...")
            with code.when(~left_out):
                if inner:
                    add_axis(axis + 1, address)
                else:
                    add_tensor(entry, TensorType(type.dtype), address)
            if not inner:
                fits = text.column.get() + 1 + entry.length.get() <= width - axis - 1
                with code.when((turn > 0) & fits):
                    text.add(" ")
                with code.when((turn > 0) & ~fits):
                    new_line(axis, 1)
                text.add_bytes(entry.bytes.get(), entry.length.get())
        text.add("]")

    add_axis(0, code.params[1])
    return code
