"""The native back end: a whole program becomes one function of machine code, through LLVM."""
