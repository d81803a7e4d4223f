"""The export to ONNX. A rule for each primitive restates it in `operators`, which `writing` puts in a graph."""

from tensorlang.backends.onnx import control, elementwise, indexing, products, reductions, views

__all__ = ["control", "elementwise", "indexing", "products", "reductions", "views"]
