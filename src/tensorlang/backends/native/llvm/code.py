"""Functions and modules of LLVM IR, written with structured control flow."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tensorlang.backends.native.llvm import machine
from tensorlang.backends.native.llvm.target import Target
from tensorlang.backends.native.llvm.values import I1, I8, I32, I64, PTR, VOID, Type, Value


class Module:
    """Declarations and functions for one target."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._globals: dict[str, str] = {}
        self._names: dict[Hashable, str] = {}
        self._attributes = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
        if target.tuning:
            self._attributes += f' "tune-cpu"="{target.tuning}"'
        if target.system == "apple":
            self._attributes += ' "frame-pointer"="non-leaf"'
        if target.system == "windows":
            self._attributes += ' "probe-stack"="probe"'
            self.declare("probe", machine.function("probe", machine.STACK_PROBE))
            self.declare(
                "used", '@llvm.compiler.used = appending global [1 x ptr] [ptr @probe], section "llvm.metadata"'
            )

    def declare(self, name: str, text: str) -> str:
        """Add the line that declares or defines the global `name`, once."""
        self._globals.setdefault(name, text)
        return name

    def define(self, code: Code, name: str = "", attributes: str = "") -> str:
        """Add a function and give its name. Without a `name` it is private, and equal ones are kept once."""
        text = code.text(f"{self._attributes} {attributes}")
        if name:
            return self.declare(name, f"define {code.returns} @{name}{text}")
        return self._private(str(code.returns), text)

    def _private(self, returns: str, text: str) -> str:
        name = self._names.setdefault(f"{returns}{text}", f"f{len(self._names)}")
        return self.declare(name, f"define internal {returns} @{name}{text}")

    def string(self, text: str) -> str:
        """The name of a constant that holds `text` in UTF-8, and then a zero."""
        content = text.encode(errors="backslashreplace") + b"\0"
        name = f"text.{hashlib.blake2b(content, digest_size=12).hexdigest()}"
        return self.declare(name, f"@{name} = private constant {machine.array(content)}")

    def include(self, other: Module, renamed: Mapping[str, str]) -> None:
        """Add another module's code. What it only declares, this one may have defined already."""
        names, private = dict(renamed), set(other._names.values())
        for name, text in other._globals.items():  # a private function comes before its callers
            text = re.sub(r"@([\w.]+)", lambda found: f"@{names.get(found[1], found[1])}", text)
            if name in private:
                names[name] = self._private(*text.removeprefix("define internal ").split(f" @{name}", 1))
            else:
                self.declare(names.get(name, name), text)

    def shared(self, key: Hashable, write: Callable[[], Code], attributes: str = "") -> str:
        """The name of the private function `key`, which is written the first time that it is asked for."""
        if key not in self._names:
            self._names[key] = self.define(write(), attributes=attributes)
        return self._names[key]

    @property
    def imports(self) -> list[str]:
        """The functions that it calls, and leaves to others to define."""
        declared = (name for name, text in self._globals.items() if text.startswith("declare"))
        return [name for name in declared if not name.startswith("llvm.")]

    def __str__(self) -> str:
        return "\n".join([f'target triple = "{self.target.triple}"', *self._globals.values(), ""])


class Slot:
    """A local variable, which LLVM keeps in a register."""

    def __init__(self, code: Code, type: Type) -> None:
        self.code = code
        self.type = type
        self.address = code.allocate(str(type))

    def get(self) -> Value:
        return self.code.emit(self.type, f"load {self.type}, {self.address}")

    def set(self, value: Value | float) -> None:
        value = value if isinstance(value, Value) else self.code.constant(self.type, value)
        self.code.line(f"store {value}, {self.address}")


class Code:
    """One function. Instructions go at the end of its current block."""

    def __init__(self, module: Module, params: Sequence[Type] = (), returns: Type = VOID) -> None:
        self.module = module
        self.target = module.target
        self.returns = returns
        self.params: list[Value] = []
        self._signature: list[str] = []
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._open = True
        for type in params:
            self.param(type)

    def param(self, type: Type, attributes: str = "") -> Value:
        self.params.append(Value(self, type, f"%a{len(self.params)}"))
        self._signature.append(f"{type} {attributes} {self.params[-1].name}")
        return self.params[-1]

    def text(self, attributes: str) -> str:
        end = ["ret void" if self.returns is VOID else "unreachable"] if self._open else []
        head = f"({', '.join(self._signature)}) {attributes} {{"
        return "\n".join([head, *self._allocations, *self._lines, *end, "}"])

    # Instructions

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, text: str) -> Value:
        self._count += 1
        self._lines.append(f"%v{self._count} = {text}")
        return Value(self, type, f"%v{self._count}")

    def constant(self, type: Type, number: float) -> Value:
        return Value(self, type, type.literal(number))

    def vector(self, element: Type, numbers: Sequence[float]) -> Value:
        if len(numbers) == 1:
            return self.constant(element, numbers[0])
        lanes = ", ".join(f"{element} {element.literal(number)}" for number in numbers)
        return Value(self, element.times(len(numbers)), f"<{lanes}>")

    def address_of(self, name: str) -> Value:
        return Value(self, PTR, f"@{name}")

    def string(self, text: str) -> Value:
        return self.address_of(self.module.string(text))

    def binary(self, opcode: str, a: Value, b: Value | float) -> Value:
        return self.emit(a.type, f"{opcode} {a}, {a.like(b).name}")

    def compare(self, predicate: str, a: Value, b: Value | float) -> Value:
        opcode = "fcmp" if a.type.is_float else "icmp"
        return self.emit(I1.times(a.type.lanes), f"{opcode} {predicate} {a}, {a.like(b).name}")

    def select(self, condition: Value, a: Value | float, b: Value | float) -> Value:
        model = a if isinstance(a, Value) else b
        assert isinstance(model, Value)
        return self.emit(model.type, f"select {condition}, {model.like(a)}, {model.like(b)}")

    def cast(self, opcode: str, value: Value, element: Type) -> Value:
        """Convert lane by lane."""
        type = element.times(value.type.lanes)
        return value if type == value.type else self.emit(type, f"{opcode} {value} to {type}")

    def splat(self, scalar: Value, lanes: int) -> Value:
        if scalar.type.lanes == lanes:
            return scalar
        type = scalar.type.times(lanes)
        if not scalar.name.startswith(("%", "@")):
            return Value(self, type, f"splat ({scalar})")
        first = self.emit(type, f"insertelement {type} poison, {scalar}, i32 0")
        return self.emit(type, f"shufflevector {first}, {type} poison, {I32.times(lanes)} zeroinitializer")

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        """The chosen lanes of `a` followed by `b`."""
        if len(lanes) == 1:
            return self.extract(*((a, lanes[0]) if lanes[0] < a.type.lanes else (b, lanes[0] - a.type.lanes)))
        return self.emit(a.type.times(len(lanes)), f"shufflevector {a}, {b}, {self.vector(I32, lanes)}")

    def extract(self, vector: Value, lane: Value | int) -> Value:
        if vector.type.lanes == 1:
            return vector
        return self.emit(vector.type.times(1), f"extractelement {vector}, {self.index(lane)}")

    def any(self, mask: Value) -> Value:
        return mask if mask.type.lanes == 1 else self.intrinsic("vector.reduce.or", mask, returns=I1)

    def index(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.constant(I64, number)

    # Calls

    def call(self, function: str | Value, returns: Type, *args: Value) -> Value:
        """Call a function of this module by name, or any by its address."""
        callee = f"@{function}" if isinstance(function, str) else function.name
        text = f"call {returns} {callee}({', '.join(map(str, args))})"
        if returns is VOID:
            self.line(text)
            return Value(self, VOID, "")
        return self.emit(returns, text)

    def external(self, name: str, returns: Type, *args: Value) -> Value:
        """Declare and call a function that is defined elsewhere."""
        self.module.declare(name, f"declare {returns} @{name}({', '.join(str(arg.type) for arg in args)})")
        return self.call(name, returns, *args)

    def intrinsic(self, name: str, first: Value, *others: Value | float, returns: Type | None = None) -> Value:
        """Call `llvm.NAME`, overloaded on the type of its first operand."""
        name = f"llvm.{name}.{first.type.mangled}"
        return self.external(name, returns or first.type, first, *map(first.like, others))

    def multiply_add(self, a: Value, b: Value | float, c: Value | float) -> Value:
        """`a * b + c`, rounded once where the processor can."""
        return self.intrinsic("fma", a, b, c) if a.type.is_float and self.target.has_fma else a * b + c

    # Memory

    def allocate(self, type: str) -> Value:
        self._count += 1
        self._allocations.append(f"%v{self._count} = alloca {type}, align 64")
        return Value(self, PTR, f"%v{self._count}")

    def slot(self, first: Value) -> Slot:
        slot = Slot(self, first.type)
        slot.set(first)
        return slot

    def offset(self, pointer: Value, count: Value | int, element: Type = I8) -> Value:
        """`count` elements further on. A vector of counts gives a vector of pointers."""
        if isinstance(count, int) and count == 0:
            return pointer
        count = self.index(count)
        return self.emit(PTR.times(count.type.lanes), f"getelementptr {element}, {pointer}, {count}")

    def load(self, type: Type, pointer: Value, mask: Value | None = None) -> Value:
        """Consecutive elements, or one from each of a vector of pointers. Lanes outside `mask` are zero."""
        if mask is None and pointer.type.lanes == 1:
            return self.emit(type, f"load {type}, {pointer}, align {type.bits // 8}")
        name = f"llvm.masked.{'load' if pointer.type.lanes == 1 else 'gather'}.{type.mangled}.{pointer.type.mangled}"
        mask = mask or self.constant(I1.times(type.lanes), 1)
        return self.external(name, type, pointer, self.constant(I32, type.bits // 8), mask, self.constant(type, 0))

    def store(self, value: Value, pointer: Value, mask: Value | None = None) -> None:
        type = value.type
        if mask is None and pointer.type.lanes == 1:
            self.line(f"store {value}, {pointer}, align {type.bits // 8}")
            return
        name = f"llvm.masked.{'store' if pointer.type.lanes == 1 else 'scatter'}.{type.mangled}.{pointer.type.mangled}"
        mask = mask or self.constant(I1.times(type.lanes), 1)
        self.external(name, VOID, value, pointer, self.constant(I32, type.bits // 8), mask)

    # Control flow

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def begin(self, label: str) -> None:
        """Start a block, which the current one falls into unless it has ended."""
        self.jump(label)
        self.line(f"{label}:")
        self._open = True

    def _end(self, text: str) -> None:
        if self._open:
            self.line(text)
        self._open = False

    def jump(self, label: str) -> None:
        self._end(f"br label %{label}")

    def ret(self, value: Value | None = None) -> None:
        self._end(f"ret {value or 'void'}")

    def branch(self, condition: Value, yes: str, no: str, rarely: bool = False) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 100000}' if rarely else ""
        self._end(f"br {condition}, label %{yes}, label %{no}{weights}")

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        inside, after = self.label(), self.label()
        self.branch(condition, inside, after, rarely)
        self.begin(inside)
        yield
        self.begin(after)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop."""
        test, body, after = self.label(), self.label(), self.label()
        self.begin(test)
        self.branch(condition(), body, after)
        self.begin(body)
        yield
        self.jump(test)
        self.begin(after)

    @contextmanager
    def loop(self, stop: Value | int, start: Value | int = 0, step: int = 1) -> Iterator[Value]:
        """Count an `i64` from `start` while it is below `stop`."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield self.index(start)
            return
        counter = self.slot(self.index(start))
        body, after = self.label(), self.label()
        self.branch(self.index(start) < self.index(stop), body, after)
        self.begin(body)
        now = counter.get()
        yield now
        following = self.binary("add nsw", now, step)
        counter.set(following)
        self.branch(following < self.index(stop), body, after)
        self.begin(after)
