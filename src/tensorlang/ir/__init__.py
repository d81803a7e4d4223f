"""The intermediate representation: interned nodes over a small set of primitives (in `ir.ops`)."""

from tensorlang.ir.graph import Graph, rebuild, subgraphs, substitute, walk
from tensorlang.ir.node import CONSTANT, PARAM, Node, Op, at, constant, current_origin, mark, param, refuse
from tensorlang.ir.program import Executable, Program, Variable
from tensorlang.ir.sizes import Polynomial, Shape, Size, known, show_shape
from tensorlang.ir.types import DTYPES, TOKEN, Array, DType, TensorType

__all__ = [
    "CONSTANT", "DTYPES", "PARAM", "TOKEN", "Array", "DType", "Executable", "Graph", "Node", "Op", "Polynomial",
    "Program", "Shape", "Size", "TensorType", "Variable", "at", "constant", "current_origin", "known", "mark",
    "param", "rebuild", "refuse", "show_shape", "subgraphs", "substitute", "walk",
]  # fmt: skip
