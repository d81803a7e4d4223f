"""Source text to a tree that keeps every span and comment."""

from tensorlang.syntax.statements import parse, parse_annotation, parse_leniently

__all__ = ["parse", "parse_annotation", "parse_leniently"]
