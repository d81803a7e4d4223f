"""Looks at what the native compiler makes of a function, without running it."""

import numpy as np
import pytest

import tensorlang
from tensorlang.backends import native
from tensorlang.backends.native import compiler
from tensorlang.backends.native.interface import Interface
from tensorlang.backends.native.legalize import legalize
from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Loop, Nest, Tiles, flatten

AVX2 = Target("x86_64-unknown-linux-gnu", "haswell", frozenset({"avx", "avx2", "fma", "f16c"}))
NEON = Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))


class _Stop(BaseException):
    pass


def built(source, *inputs, target=AVX2, threads=2):
    """The compiler's work on `f` of `source`. A tuple among the inputs is the shape of a float32 tensor."""

    def capture(program, options):
        raise _Stop(compiler.build(Interface(program.with_roots(legalize(program.roots))), target, threads))

    function = tensorlang.compile(source).f
    with pytest.MonkeyPatch.context() as patch, pytest.raises(_Stop) as stop:
        patch.setattr(native, "compile_program", capture)
        function(*(np.zeros(x, np.float32) if isinstance(x, tuple) else x for x in inputs))
    return stop.value.args[0]


def nests(block, style=None):
    return [stage for stage in flatten(block) if isinstance(stage, Nest) and style in (None, stage.style)]


def loops(block):
    return [stage for stage in flatten(block) if isinstance(stage, Loop)]


def forks(block):
    return [stage for stage in flatten(block) if isinstance(stage, Tiles) and stage.parallel]


def temporaries(block):
    return {buffer for nest in nests(block) for buffer in nest.writes if buffer.slot is None}
