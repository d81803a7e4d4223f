"""A nest as a function of its own. It takes all that it uses as arguments, so that equal nests share their code."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from tensorlang.backends.native.emit.nests import emit_nest
from tensorlang.backends.native.emit.points import Frame
from tensorlang.backends.native.emit.products import emit_product
from tensorlang.backends.native.emit.sorts import emit_sort
from tensorlang.backends.native.emit.transposes import emit_transpose
from tensorlang.backends.native.llvm import I64, PTR, VOID, Code, Module, Value
from tensorlang.backends.native.loops.stages import Nest
from tensorlang.backends.native.loops.terms import Atom, Axis, Buffer, Index, Place, Quotient

_GENERATORS: dict[str, Callable[[Frame, Nest], None]] = {
    "product": emit_product,
    "transpose": emit_transpose,
    "sort": emit_sort,
}


def call_kernel(caller: Frame, nest: Nest) -> None:
    form, module = _Form(nest), caller.code.module
    name = module.shared(form.key, lambda: _Kernel(module, nest, form).code)
    args = (caller.counter(need) if isinstance(need, Axis) else caller.pointer(*need) for need in form.needs)
    caller.code.call(name, VOID, *args)


class _Form:
    """What a nest needs from outside, and a `key` for all else about it."""

    def __init__(self, nest: Nest) -> None:
        self.needs: dict[Axis | Place, int] = {}
        self._own = {axis: number for number, axis in enumerate(nest.axes)}
        self._terms = {term: number for number, term in enumerate(nest.terms)}
        axes = tuple((a.extent, a in nest.reduced, a in nest.ordered, a is nest.vector) for a in nest.axes)
        terms = []
        for term in nest.terms:
            detail = self._place(term.buffer, term.index) if term.op == "load" else self._index(term.index)
            value = repr(term.value) if term.op == "constant" else None
            terms.append((term.op, term.dtype, value, detail, *(self._terms[arg] for arg in term.args)))
        stores = ((self._place(s.buffer, s.index), self._terms[s.value], s.combine) for s in nest.stores)
        self.key = (nest.style, nest.guards, axes, tuple(terms), tuple(stores))

    def _need(self, need: Axis | Place) -> int:
        return self.needs.setdefault(need, len(self.needs))

    def _place(self, buffer: Buffer, index: Index) -> Hashable:
        outer = index.only(lambda atom: self._own.keys().isdisjoint(atom.axes))
        return buffer.dtype, self._need((buffer, outer)), self._index(index - outer)

    def _index(self, index: Index) -> Hashable:
        return index.offset, *((self._atom(atom), factor) for atom, factor in index.terms.items())

    def _atom(self, atom: Atom) -> Hashable:
        if isinstance(atom, Axis):
            return self._own[atom] if atom in self._own else ("outer", self._need(atom))
        return (self._index(atom.dividend), atom.divisor) if isinstance(atom, Quotient) else (self._terms[atom.value],)


class _Kernel:
    def __init__(self, module: Module, nest: Nest, form: _Form) -> None:
        self.code = Code(module, [I64 if isinstance(need, Axis) else PTR for need in form.needs])
        self._given = dict(zip(form.needs, self.code.params))
        _GENERATORS.get(nest.style, emit_nest)(self, nest)

    def counter(self, axis: Axis) -> Value:
        return self._given[axis]

    def pointer(self, buffer: Buffer, start: Index) -> Value:
        return self._given[buffer, start]

    def owns(self, buffer: Buffer) -> bool:
        return False
