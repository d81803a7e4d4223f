"""Compiles single operations into loops over arrays, for several processors."""

import ctypes
import os
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from tensorlang.backends.native.llvm import I64, PTR, Code, Module, Target
from tensorlang.backends.native.maths import apply, from_memory, memory_type, to_memory
from tensorlang.backends.native.runtime import assemble, host_target
from tensorlang.backends.native.runtime.linker import Library
from tensorlang.diagnostics import Error
from tensorlang.ir.ops.elementwise import ELEMENTWISE
from tensorlang.ir.types import DType, boolean

CPUS = ("native", "haswell", "x86-64")
ARM = Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))
_BINARY = """atan2 pow add sub mul div floor_div mod max min and or xor shift_left shift_right equal not_equal less
less_equal chain_mul chain_div"""


class Case(NamedTuple):
    op: str
    given: DType
    lanes: int
    to: DType | None = None
    constant: float | None = None
    """Stands for the last operand."""

    @property
    def gives(self):
        return self.to or ELEMENTWISE[self.op].gives or self.given

    @property
    def takes(self):
        if self.op == "select":
            return [boolean, self.given, self.given]
        return [self.given] * (2 if self.op in _BINARY.split() and self.constant is None else 1)


@cache
def target_named(cpu):
    with mock.patch.dict(os.environ, TENSORLANG_CPU=cpu):
        try:
            return host_target()
        except Error:
            pytest.skip(f"this processor cannot run code for {cpu}")


def module_of(target, cases):
    module = Module(target)
    for number, case in enumerate(cases):
        code = Code(module, [I64] + [PTR] * (1 + len(case.takes)))
        count, output, *inputs = code.params
        with code.loop(count, step=case.lanes) as i:
            operands = []
            for dtype, pointer in zip(case.takes, inputs):
                element = memory_type(dtype)
                stored = code.load(element.times(case.lanes), code.offset(pointer, i, element))
                operands.append(from_memory(code, dtype, stored))
            if case.constant is not None:
                operands.append(operands[0].like(case.constant))
            result = apply(code, case.op, operands, case.given, case.gives)
            code.store(to_memory(code, case.gives, result), code.offset(output, i, memory_type(case.gives)))
        module.define(code, f"case{number}")
    return module


class Kernels:
    """`kernels(case, *arrays)` runs one of the cases."""

    def __init__(self, cpu, cases):
        self.names = {case: f"case{number}" for number, case in enumerate(cases)}
        self.library = Library(assemble(module_of(target_named(cpu), cases)), list(self.names.values()), {})

    def __call__(self, case, *arrays):
        count = len(arrays[0])
        padded = [np.concatenate([array, np.zeros(-count % case.lanes, array.dtype)]) for array in arrays]
        output = np.empty(len(padded[0]), case.gives.numpy)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(arrays)))
        signature(self.library.addresses[self.names[case]])(count, *(a.ctypes.data for a in [output, *padded]))
        return output[:count]


def assert_same(actual, expected, case, operands, signed_zeros=True):
    """Equal bits, but that any NaN matches any other."""
    with np.errstate(invalid="ignore"):
        same = actual.view(f"u{actual.itemsize}") == expected.view(f"u{actual.itemsize}")
        same |= (actual != actual) & (expected != expected)
        same |= (actual == expected) & (not signed_zeros)
    wrong = [([x[i] for x in operands], actual[i], expected[i]) for i in np.flatnonzero(~same)[:4]]
    assert not wrong, f"{case}: (operands, actual, expected) {wrong}"
