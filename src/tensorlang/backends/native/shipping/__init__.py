"""Libraries and programs that run with no Python: the native back end's code, with a runtime and weights of its own.

`library` writes one module of LLVM IR for all the entry points, `linking` makes files of it, and `files` is the way in.
"""
