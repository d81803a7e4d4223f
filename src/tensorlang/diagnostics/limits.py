"""How large a program may be. Each limit is far above real use, and the front end meets it within 2 GB."""

CHARACTERS = 16_000_000
"""In a source, and in a string that `+` makes."""
TOKENS = 2_000_000
NESTING = 200
BRANCHES = 1000
"""In one chain of `else if`."""
CALL_DEPTH = 1000
EXPANSIONS = 200_000
"""Calls, applications of macros and iterations that one top-level statement, or one call from Python, writes out."""
OPERATIONS = 2_000_000
"""What those may build, with the library's share."""
ENTRIES = 1_000_000
"""In a list or a bundle, with those nested in it, and in a tensor of weak numbers."""
VALUE_DEPTH = 4000
"""Of lists and bundles. A recursion nests its result once for each call."""
INTEGER_BITS = 10_000
"""Python prints no more than 4,300 digits."""
RANK = 32
ELEMENTS = 2**48
