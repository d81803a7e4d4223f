"""A function's signature, and a table of the variables that it uses."""

from __future__ import annotations

import math

from tensorlang.ir import Variable, known
from tensorlang.views.tracing import Traced


def summary(traced: Traced) -> str:
    program = traced.program
    lines = [traced.name]
    lines += [f"  input  {x.attrs['name']} {x.type}" for x in program.inputs]
    lines += [f"  output {name} {x.type}" for name, x in zip(traced.outputs, program.outputs)]
    if not (variables := traced.variables):
        return "\n".join([*lines, "", "no variables"]) + "\n"
    rows = [("variable", "kind", "type", "count", "bytes")]
    rows += [(v.name, "var" if v.trainable else "state", str(v.type), *_sizes([v])) for v in variables]
    trainable = [variable for variable in variables if variable.trainable]
    if 0 < len(trainable) < len(variables):
        rows.append(("trainable", "", "", *_sizes(trainable)))
    rows.append(("total", "", "", *_sizes(variables)))
    widths = [max(map(len, column)) for column in zip(*rows)]
    table = ["  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>", widths)) for row in rows]
    rule = "-" * len(table[0])
    end = 1 + len(variables)
    return "\n".join([*lines, "", table[0], rule, *table[1:end], rule, *table[end:]]) + "\n"


def _sizes(variables: list[Variable]) -> tuple[str, str]:
    counts = [math.prod(known(variable.type.shape)) for variable in variables]
    return f"{sum(counts):,}", f"{sum(n * v.type.dtype.bytes for n, v in zip(counts, variables)):,}"
