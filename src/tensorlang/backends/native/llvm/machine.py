"""The two x86-64 functions that LLVM IR cannot express, as machine code: llvmlite assembles only for its host."""

from __future__ import annotations

STACK_PROBE = (
    "51",  # push rcx
    "50",  # push rax
    "48 8d 4c 24 18",  # lea rcx, [rsp + 24]
    "48 81 e9 00 10 00 00",  # again: sub rcx, 4096
    "48 85 09",  # test [rcx], rcx
    "48 2d 00 10 00 00",  # sub rax, 4096
    "7f ee",  # jg again
    "58",  # pop rax
    "59",  # pop rcx
    "c3",  # ret
)
"""Touches each page of the `rax` bytes below its caller's frame, since Windows grows a stack a page at a time.

Each C compiler's library has its own name for this, so code that brings its own links with any of them.
"""

CPUID = (
    "53",  # push rbx
    "89 f8",  # mov eax, edi
    "31 c9",  # xor ecx, ecx
    "0f a2",  # cpuid
    "89 06",  # mov [rsi], eax
    "89 5e 04",  # mov [rsi + 4], ebx
    "89 4e 08",  # mov [rsi + 8], ecx
    "89 56 0c",  # mov [rsi + 12], edx
    "5b",  # pop rbx
    "c3",  # ret
)
"""`void (i32 leaf, ptr registers)`, in the System V convention on every system."""


def function(name: str, instructions: tuple[str, ...], params: str = "") -> str:
    """The definition of a private function that is only these instructions."""
    code = bytes.fromhex("".join(instructions))
    return f"define internal x86_64_sysvcc void @{name}({params}) naked noinline prologue {array(code)} {{ret void}}"


def array(content: bytes) -> str:
    """A constant, with its type."""
    escaped = "\\" + content.hex("\\") if content else ""
    return f'[{len(content)} x i8] c"{escaped}"'
