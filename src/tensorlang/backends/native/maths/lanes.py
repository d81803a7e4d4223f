"""Running code that is written for one lane count on values of another."""

from __future__ import annotations

from collections.abc import Callable

from tensorlang.backends.native.llvm import Code, Value


def in_groups(lanes: int, function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a lane-wise `function` to exactly `lanes` lanes at a time, repeating the lanes of narrower operands."""
    code, given = operands[0].code, operands[0].type.lanes
    if given == lanes:
        return function(*operands)

    def group(x: Value, start: int) -> Value:
        return code.splat(x, lanes) if given == 1 else code.shuffle(x, x, [(start + i) % given for i in range(lanes)])

    parts = [function(*(group(x, start) for x in operands)) for start in range(0, given, lanes)]
    if given < lanes:
        return code.shuffle(parts[0], parts[0], range(given))
    while len(parts) > 1:
        parts = [code.shuffle(a, b, range(2 * a.type.lanes)) for a, b in zip(parts[::2], parts[1::2])]
    return parts[0]


def out_of_line(function: Callable[..., Value], *operands: Value, attributes: str = "") -> Value:
    """Call the module's one copy of `function`, a register at a time. Its operands and result have one type."""
    code, whole = operands[0].code, operands[0].type
    type = whole.times(min(whole.lanes, code.target.vector_bytes * 8 // whole.bits))

    def write() -> Code:
        body = Code(code.module, [type] * len(operands), type)
        body.ret(function(*body.params))
        return body

    name = code.module.shared(f"{function.__module__}.{function.__name__}.{type.mangled}", write, attributes)
    return in_groups(type.lanes, lambda *group: code.call(name, type, *group), *operands)


def rarely_called(function: Callable[..., Value], *operands: Value) -> Value:
    return out_of_line(function, *operands, attributes="cold noinline")
