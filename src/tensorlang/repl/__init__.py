"""The REPL and the debugger. What is imported before the first prompt leaves out the compiler and NumPy."""
