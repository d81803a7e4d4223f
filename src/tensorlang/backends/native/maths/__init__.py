"""The element-wise operations as LLVM IR, at any lane count and without a maths library."""

from tensorlang.backends.native.maths.operations import apply
from tensorlang.backends.native.maths.storage import from_memory, memory_type, register_type, to_memory

__all__ = ["apply", "from_memory", "memory_type", "register_type", "to_memory"]
