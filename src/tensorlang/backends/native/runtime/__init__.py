"""Turns LLVM IR into machine code, keeps it on disk, loads it, and runs it on a pool of threads."""

from tensorlang.backends.native.runtime import cache
from tensorlang.backends.native.runtime.cores import thread_count
from tensorlang.backends.native.runtime.executable import load
from tensorlang.backends.native.runtime.image import Image, Site
from tensorlang.backends.native.runtime.toolchain import assemble, assembly, host_target

__all__ = ["Image", "Site", "assemble", "assembly", "cache", "host_target", "load", "thread_count"]
