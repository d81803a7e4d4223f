"""The primitives, by family, each with its rules and the function that builds it."""
