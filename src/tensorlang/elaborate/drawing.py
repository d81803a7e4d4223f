"""`plot` and `image`."""

from __future__ import annotations

from tensorlang.elaborate import numbers
from tensorlang.elaborate.builtins import builtin
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Value
from tensorlang.ir import Node, refuse
from tensorlang.ir.ops.views import iota


@builtin("plot")
def _plot(cx: Context, x: Node, y: Value = None, title: str = "", to: str = "") -> None:
    """Draw `y` against `x`, or `x` alone against its positions. A matrix is a curve for each column.

    A notebook shows the picture. Elsewhere it goes to a new file, `plot-1.png` or the next free number.
    `to` names the PNG file to write.
    """
    from tensorlang.host import drawing

    curves = x if y is None else numbers.tensor(cx.present(y))
    if curves.rank not in (1, 2):
        refuse(
            f"`plot` draws a vector or the columns of a matrix, not {curves.type}", "`yield` collects a loop's values"
        )
    x = iota(curves.shape[0]) if y is None else x
    if x.shape != curves.shape[:1]:
        refuse(f"`plot` needs one `x` for each row of `y`, but they are {x.type} and {curves.type}")
    cx.effect(drawing.plotter(title, to, cx.host.runs), [x, curves])


@builtin("image")
def _image(cx: Context, x: Node, title: str = "", to: str = "") -> None:
    """Draw `<height, width>` as a map of its values, or `<height, width, channels>` with 3 or 4 channels in colour.

    Colours run from 0 to 255 for integers and from 0 to 1 for floats. The picture goes where `plot` says.
    """
    from tensorlang.host import drawing

    if 0 in x.shape or not (x.rank == 2 or (x.rank == 3 and x.shape[2] in (1, 3, 4))):
        hint = "pick one of a batch with `x[0]`, or give a vector its shape with `.reshaped(to: <28, 28>)`"
        refuse(f"`image` draws <height, width> or <height, width, 1, 3 or 4>, not {x.type}", hint)
    cx.effect(drawing.painter(title, to, cx.host.runs), [x])
