"""`breakpoint()`."""
