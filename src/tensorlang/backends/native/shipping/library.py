"""One module of LLVM IR for a whole library: each entry point's code, and the C interface around it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tensorlang.backends.entries import Entry
from tensorlang.backends.native import compiler
from tensorlang.backends.native.interface import Interface
from tensorlang.backends.native.legalize import legalize
from tensorlang.backends.native.llvm import I32, I64, PTR, Code, Module, Target, Value
from tensorlang.backends.native.runtime import assemble, pool, system
from tensorlang.backends.native.runtime.records import WORD
from tensorlang.backends.native.shipping import names, processor
from tensorlang.backends.native.shipping.context import Context, context_layout
from tensorlang.backends.native.shipping.sites import Sites, refuse_python
from tensorlang.backends.native.shipping.weights import Weights, as_bytes
from tensorlang.diagnostics import CompileError
from tensorlang.ir import Node, Variable
from tensorlang.ir.program import ALIGNMENT
from tensorlang.transforms import prepare


class _Function(NamedTuple):
    name: str
    interface: Interface
    derived: list[int]
    """Where in the context its stamps and its kept copies are."""
    table: int
    """Where in the context the table that its `main` takes is."""


class Library:
    """A context is one allocation. It holds the variables that some entry point updates, and the packed weights."""

    def __init__(self, entries: Mapping[str, Entry], prefix: str, target: Target, threads: int) -> None:
        self.entries, self.prefix = entries, prefix
        self.module = module = Module(target)
        self.functions = dict(zip(entries, names.functions(prefix, entries)))
        """The C name of each entry point."""
        self.exports = [f"{prefix}_create", f"{prefix}_destroy", f"{prefix}_error", *self.functions.values()]
        self._weights, self._layout = Weights(), context_layout()
        self._offsets: dict[Hashable, int] = {}

        programs = [prepare(entry.program) for entry in entries.values()]
        interfaces = [Interface(program.with_roots(legalize(program.roots))) for program in programs]
        every_site = [site for interface in interfaces for site in interface.sites]
        refuse_python(every_site)
        built = [compiler.build(interface, target, threads) for interface in interfaces]
        self.threads = threads if any("tl_parallel" in each.module.imports for each in built) else 1

        if self.threads > 1:
            pool.write(module)
        (poll := Code(module, [PTR], I32)).ret(poll.constant(I32, 0))
        module.define(poll, "tl_poll", "alwaysinline")
        sites, self._functions = Sites(module, self._layout, every_site), []
        packed: dict[tuple[Variable | Node, tuple[int, ...]], int] = {}
        for name, interface, each in zip(self.functions.values(), interfaces, built):
            sites.define(f"{name}.host", list(interface.sites))
            module.include(each.module, {"main": f"{name}.main", "tl_host": f"{name}.host"})
            derived = [self._shared(variable, WORD) for variable in interface.stamped]
            copies = {(interface.sources[copy.source], copy.form): copy.bytes for copy in each.kept}
            derived += [self._shared(key, count) for key, count in copies.items()]
            packed |= copies
            table = self._layout.take(WORD * (interface.kept_slot + len(each.kept)))
            self._functions.append(_Function(name, interface, derived, table))

        updated = {variable: None for program in programs for variable in program.writes}
        self._updated = {variable: self._layout.take(variable.storage.nbytes) for variable in updated}
        self._arena = self._layout.take(max(each.arena_bytes for each in built))
        self.context_bytes, self.packed_bytes = self._layout.bytes, sum(packed.values())
        self.variable_bytes = sum(variable.storage.nbytes for variable in updated)
        if self.context_bytes >= 1 << (31 if target.is_wasm else 48):
            raise CompileError(
                f"a context would need {self.context_bytes >> 20:,} MiB, more than the target can address"
            )
        self._define_interface()

    def _shared(self, key: Hashable, count: int) -> int:
        """The offset of zeroed bytes that are the same for every entry point."""
        if key not in self._offsets:
            self._offsets[key] = self._layout.take(count)
        return self._offsets[key]

    def object_file(self) -> bytearray:
        return self._weights.fill(assemble(self.module, self.exports))

    def _define_interface(self) -> None:
        module = self.module
        module.declare("refusal", "@refusal = internal global ptr null")
        functions = [self._create(), self._destroy(), self._error(), *map(self._call, self._functions)]
        for name, code in zip(self.exports, functions, strict=True):
            module.define(code, name, processor.anywhere(module.target))
        self._weights.declare(module)

    def _create(self) -> Code:
        code = Code(self.module, [], PTR)

        def refuse(reason: str) -> None:
            code.line(f"store atomic {code.string(f'error: {reason}')}, ptr @refusal monotonic, align {WORD}")
            code.ret(code.constant(PTR, 0))

        def lacks(feature: str) -> None:
            hint = "  help: build it for an older one, as with `--cpu x86-64`"
            refuse(f"{self.prefix} was built for a processor with {feature}, which this one lacks\n{hint}")

        processor.check(code, lacks)
        huge = self.context_bytes >= system.HUGE_PAGE // 4 and code.target.system == "linux"
        alignment = system.HUGE_PAGE if huge else ALIGNMENT
        size = -(-self.context_bytes // alignment) * alignment
        allocation = system.allocate(code, size + alignment)
        with code.when(allocation.eq(0)):
            refuse(f"out of memory: cannot get {-(-size >> 20):,} MiB for a context of {self.prefix}")
        context = Context(code.offset(allocation, -code.cast("ptrtoint", allocation, I64) & (alignment - 1)))
        if huge:
            system.prefer_huge_pages(code, context.address, size)
        context.allocation.set(allocation)

        for variable, offset in self._updated.items():
            if as_bytes(first := variable.storage).any():
                source = self._weights.address(code, variable, first)
                system.copy(code, code.offset(context.address, offset), source, first.nbytes)
        for function in self._functions:
            self._fill_table(context, function)
        if self.threads > 1:
            asked = system.setting(code, "TENSORLANG_THREADS")
            available = code.intrinsic("smax", code.select(asked > 0, asked, system.cores(code)), 1)
            context.threads.set(threads := code.intrinsic("smin", available, self.threads))
            pool.join(threads)
        code.ret(context.address)
        return code

    def _fill_table(self, context: Context, function: _Function) -> None:
        code, interface = context.code, function.interface
        addresses = [code.offset(context.address, self._arena)]
        for owner, array in zip(interface.sources, interface.values, strict=True):
            if isinstance(owner, Variable) and owner in self._updated:
                addresses.append(code.offset(context.address, self._updated[owner]))
            else:
                addresses.append(self._weights.address(code, owner, array))
        addresses += [code.offset(context.address, offset) for offset in function.derived]
        _store_pointers(code.offset(context.address, function.table), interface.arena_slot, addresses)

    def _destroy(self) -> Code:
        code = Code(self.module, [PTR])
        with code.when(code.params[0].ne(0)):
            if self.threads > 1:
                pool.leave(code)
            system.release(code, Context(code.params[0]).allocation.get())
        return code

    def _error(self) -> Code:
        code = Code(self.module, [PTR], PTR)
        text = code.slot(code.emit(PTR, f"load atomic ptr, ptr @refusal monotonic, align {WORD}"))
        with code.when(code.params[0].ne(0)):
            text.set(Context(code.params[0]).failure.get())
        code.ret(code.select(text.get().eq(0), code.string(""), text.get()))
        return code

    def _call(self, function: _Function) -> Code:
        code = Code(self.module, [PTR] * (1 + function.interface.arena_slot), I32)
        context, *arguments = code.params
        with code.when(context.eq(0), rarely=True):
            code.ret(code.constant(I32, 1))
        Context(context).failure.set(0)
        _store_pointers(table := code.offset(context, function.table), 0, arguments)
        code.ret(code.call(f"{function.name}.main", I32, table, context))
        return code


def _store_pointers(table: Value, first: int, pointers: list[Value]) -> None:
    code = table.code
    for slot, pointer in enumerate(pointers, first):
        code.line(f"store {pointer}, {code.offset(table, slot, PTR)}, align 4")  # as little as wasm32's have
