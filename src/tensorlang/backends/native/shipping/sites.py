"""What a library does where `run` would call Python: it reports failed checks, prints, and shows progress."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tensorlang.backends.native.llvm import I8, I32, I64, PTR, Code, Module, Value
from tensorlang.backends.native.runtime.records import WORD, Member, Record
from tensorlang.backends.native.shipping.context import Context, Layout
from tensorlang.backends.native.shipping.digits import add_float
from tensorlang.backends.native.shipping.tensors import add_tensor, read
from tensorlang.backends.native.shipping.text import STANDARD_ERROR, STANDARD_OUTPUT, Text, size_of
from tensorlang.diagnostics import CompileError, RunError
from tensorlang.host.printing import Printer
from tensorlang.host.progress import PLAIN_LINES, Reporter
from tensorlang.ir import Node, TensorType, known
from tensorlang.ir.ops.checks import REQUIRE

_BUFFER_BYTES = 2048
_BYTES_FOR_DETAILS = 1 << 15


class _Progress(Record):
    latest = Member(I64)
    next_line = Member(I64)


def refuse_python(sites: Iterable[Node]) -> None:
    for site in sites:
        if site.op is not REQUIRE and not isinstance(site.attrs["function"], Printer | Reporter):
            hint = "Python functions, TensorFlow's own ops, summaries and files work only under `tensorlang run`"
            raise CompileError("cannot build this call: it needs Python or TensorFlow as it runs", site.origin, hint)


class Sites:
    """Writes the `tl_host` of each entry point. They share one buffer in the context for a failure's text."""

    def __init__(self, module: Module, layout: Layout, every_site: Iterable[Node]) -> None:
        self._module, self._layout = module, layout
        self._room = max((_failure_bytes(site) for site in every_site if site.op is REQUIRE), default=0)
        self._failure = layout.take(self._room + 1)

    def define(self, name: str, sites: Sequence[Node]) -> None:
        code = Code(self._module, [PTR, I64, PTR], I32)
        context, number, addresses = Context(code.params[0]), code.params[1], code.params[2]
        for index, site in enumerate(sites):
            with code.when(number.eq(index)):
                # Each address has a word to itself, whatever the size of a pointer.
                args = [code.load(PTR, code.offset(addresses, i, I64)) for i in range(len(site.args) - 1)]
                handler = Code(self._module, [PTR] * (1 + len(args)), I32)
                self._handle(site, Context(handler.params[0]), list(zip(site.args[1:], handler.params[1:])))
                code.ret(code.call(self._module.define(handler), I32, context.address, *args))
        self._module.define(code, name)

    def _handle(self, site: Node, context: Context, args: list[tuple[Node, Value]]) -> None:
        code = context.code
        if site.op is REQUIRE:
            self._fail(site, context, args)
        elif isinstance(function := site.attrs["function"], Printer):
            _print(context, function.parts, args)
        else:
            state = _Progress(code.offset(context.address, self._layout.take(len(_Progress.names) * WORD)))
            _show_progress(state, function.names, args)
        code.ret(code.constant(I32, site.op is REQUIRE))

    def _fail(self, site: Node, context: Context, args: list[tuple[Node, Value]]) -> None:
        code, (ok, flags), details = context.code, args[0], args[1:]
        first = code.slot(code.index(0))
        with code.repeat(lambda: code.load(I8, code.offset(flags, first.get())).ne(0)):
            first.set(first.get() + 1)
        head, trace = _around_message(site)
        memory = code.offset(context.address, self._failure)
        text = Text.new(code, self._room - size_of(trace), memory=memory)  # a long message never crowds out the trace
        text.add(head)
        for part in site.attrs["message"]:
            if isinstance(part, str):
                text.add(part)
            else:
                detail, address = details[part]
                shown = TensorType(detail.dtype, detail.shape[ok.rank :])
                stride = math.prod(known(shown.shape)) * shown.dtype.bytes
                add_tensor(text, shown, code.offset(address, first.get() * stride))
        text.room.set(self._room + 1)
        text.add(trace + "\0")
        context.failure.set(memory)


def _around_message(site: Node) -> tuple[str, str]:
    """What comes before it, and the stack and the fix that come after. The fix does not depend on the values."""
    sample = RunError("".join(part if isinstance(part, str) else "0" for part in site.attrs["message"]))
    head, _, trace = str(RunError("\0", site.origin, sample.hint)).partition("\0")
    return head, trace


def _failure_bytes(site: Node) -> int:
    texts = [*_around_message(site), *(part for part in site.attrs["message"] if isinstance(part, str))]
    elements = sum(math.prod(known(detail.shape[site.args[1].rank :])) for detail in site.args[2:])
    return sum(map(size_of, texts)) + min(_BYTES_FOR_DETAILS, 256 * (1 + elements))


def _print(context: Context, parts: Sequence[str | None], args: list[tuple[Node, Value]]) -> None:
    text, remaining = Text.new(context.code, _BUFFER_BYTES, STANDARD_OUTPUT), iter(args)
    for position, part in enumerate(parts):
        text.add(" " * bool(position) + (part or ""))
        if part is None:
            node, address = next(remaining)
            add_tensor(text, node.type, address)
    text.add("\n")
    text.flush()
    context.lost_output.set(context.lost_output.get() | text.lost.get())


def _show_progress(state: _Progress, names: Sequence[str], args: list[tuple[Node, Value]]) -> None:
    """A line for the first step, and for each tenth of the work. A step that goes back starts again."""
    code = state.code
    step, total = (read(node.dtype, address) for node, address in args[:2])
    done = step + 1
    fresh = (done < state.latest.get()) | state.latest.get().eq(0)
    due = code.select(fresh, done <= total, done >= state.next_line.get())
    state.latest.set(code.select(done >= total, 0, done))
    with code.when(due):
        stride = code.intrinsic("smax", code.binary("sdiv", total + (PLAIN_LINES - 1), PLAIN_LINES), 1)
        state.next_line.set(code.intrinsic("smin", (code.binary("sdiv", done, stride) + 1) * stride, total))
        text, widths = Text.new(code, _BUFFER_BYTES, STANDARD_ERROR), []
        for number in total, done:
            (aside := Text.new(code, 20)).add_signed(number)
            widths.append(aside.length.get())
        text.add_spaces(widths[0] - widths[1])
        text.add_signed(done)
        text.add("/")
        text.add_signed(total)
        for name, (node, address) in zip(names, args[2:], strict=True):
            text.add(f"  {name} ")
            if node.dtype.is_float and not node.rank:
                add_float(text, read(node.dtype, address), node.dtype, brief=True)
            else:
                add_tensor(text, node.type, address, one_line=True)
        text.add("\n")
        text.flush()
