"""`simplify` and `law`. The algebra itself is imported when a program first asks for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tensorlang.elaborate import numbers
from tensorlang.elaborate.builtins import builtin
from tensorlang.elaborate.calls import call
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.state import State
from tensorlang.elaborate.tracing import Inputs, declared_dtype, transformation
from tensorlang.elaborate.values import (
    REQUIRED,
    Builtin,
    Bundle,
    Function,
    Value,
    describe,
    leaves,
    map_leaves,
    single,
)
from tensorlang.ir import CONSTANT, Node, mark, param, refuse, walk
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.reductions import REDUCE
from tensorlang.ir.ops.views import BROADCAST, RESHAPE, TRANSPOSE

if TYPE_CHECKING:
    from tensorlang.transforms.algebra.reading import Reader

    _Rewrite = Callable[[Sequence[Node], Reader, dict[Node, Node]], list[Node]]

_DERIVATIVES = ("grad", "valueAndGrad", "jvp", "vjp", "jacobian", "hessian")
_VIEWS = (BROADCAST, RESHAPE, TRANSPOSE)


@transformation("simplify", laws=())
def _simplify(cx: Context, inputs: Inputs, f: Value, laws: Value) -> Value:
    """`f` by the algebra of real numbers: in normal form, stable, and cheap. `laws` is a list of more laws to use."""
    from tensorlang.elaborate.laws import Laws
    from tensorlang.transforms.algebra import simplified

    def rewrite(roots: Sequence[Node], reader: Reader, arguments: dict[Node, Node]) -> list[Node]:
        maker = Laws(cx, reader)
        return simplified(roots, reader, arguments, maker.library, maker.listed(laws))

    if not any(isinstance(leaf, Node) and leaf.dtype.is_float for leaf in leaves(Bundle(inputs))):
        inputs = {key: _as_tensors(cx, f, key, value) for key, value in inputs.items()}
    return _rewritten(cx, _stable_inside(f), inputs, rewrite)


def _as_tensors(cx: Context, f: Value, key: int | str, value: Value) -> Value:
    """Weak floats as tensors, or `f` would be worked out as it is written."""
    dtype = declared_dtype(cx, f, key, cx.width) or cx.width

    def typed(leaf: Value) -> Value:
        return numbers.tensor(leaf, dtype) if numbers.is_weak(leaf) and numbers.type_of(leaf).dtype.is_float else leaf

    return map_leaves(value, typed)


def _stable_inside(f: Value) -> Value:
    """`f`, with what it differentiates made stable first: the laws know functions better than their derivatives."""
    kind = f.name.partition("[")[0] if isinstance(f, Builtin) and "f" in f.attributes else None
    if kind not in (*_DERIVATIVES, "vmap") or not isinstance(inner := _stable_inside(f.attributes["f"]), Function):
        return f

    def run(cx: Context, attributes: dict[str, Value], args: list[Value], keywords: dict[str, Value]) -> Value:
        from tensorlang.elaborate.laws import Laws
        from tensorlang.transforms.algebra import normal, stable, written

        def rewrite(roots: Sequence[Node], reader: Reader, arguments: dict[Node, Node]) -> list[Node]:
            reader.keeps_shared = reader.keeps_guards = True
            library = Laws(cx, reader).library
            return written(stable(normal(reader.read(roots), library), library), reader, arguments)

        return _rewritten(cx, inner, dict([*enumerate(args), *keywords.items()]), rewrite)

    steady = Builtin(name=inner.name, run=run, like=inner.inputs_like) if kind in _DERIVATIVES else inner
    return replace(f, attributes=f.attributes | {"f": steady})


def _rewritten(cx: Context, f: Value, inputs: Inputs, rewrite: _Rewrite) -> Value:
    """Call `f` on unknowns, and rewrite its outputs and its effects together."""
    from tensorlang.transforms.algebra.reading import Reader

    since, arguments = mark(), dict[Node, Node]()

    def unknown(leaf: Value) -> Value:
        # A known integer may be needed as a size.
        if not isinstance(leaf, Node) or (leaf.op is CONSTANT and not leaf.dtype.is_float):
            return leaf
        arguments[parameter := param(leaf.type, bounds=leaf.bounds)] = leaf
        return parameter

    given = {key: map_leaves(cx.snapshot(value), unknown) for key, value in inputs.items()}
    args = [value for key, value in given.items() if isinstance(key, int)]
    with cx.using(state=(state := State(cx.state))):
        result = cx.snapshot(call(cx, f, args, {key: value for key, value in given.items() if isinstance(key, str)}))
    outputs = [leaf for leaf in leaves(result) if isinstance(leaf, Node)]
    new = iter(rewrite([*outputs, *state.changes.values()], Reader(list(arguments), since), arguments))
    result = map_leaves(result, lambda leaf: next(new) if isinstance(leaf, Node) else leaf)
    cx.state.changes.update(zip(state.changes, new))
    return result


@builtin("law", macro=True, **{"from": REQUIRED, "to": REQUIRED, "when": False})
def _law(cx: Context, **sides: Value) -> Bundle:
    """That the function `from` may be replaced by `to`, of the same inputs, where `when` is known to be true."""
    from tensorlang.elaborate.laws import check

    given = {name: single(side) for name, side in sides.items() if side is not False or name != "when"}
    for name, side in given.items():
        if not isinstance(side, Function) or side.is_macro:
            refuse(f"the `{name}` of a law is a function, not {describe(side)}")
    if not cx.frame.module.library:  # the tests check those
        check(cx, given["from"], given["to"], given.get("when"))
    return Bundle(dict(given.items()))


@builtin("__isShifted")
def _is_shifted(x: Node) -> bool:
    """Whether a maximum has been subtracted from `x`, as the stable forms do."""
    through = (*_VIEWS, e.add, e.sub, e.neg, e.select, e.stop_gradient)
    nodes = walk([x], lambda node: node.op not in through)
    return any(node.op is REDUCE and node.attrs["combine"] == "max" and _is_guard(node, nodes) for node in nodes)


def _is_guard(greatest: Node, nodes: Sequence[Node]) -> bool:
    return greatest.args[0] in nodes or any(node.op is e.stop_gradient for node in nodes)


@builtin("__isChosen")
def _is_chosen(x: Node) -> bool:
    """Whether `x` comes from a `where`, as in `nn.softplus`."""
    return any(node.op is e.select for node in walk([x], lambda node: node.op not in _VIEWS))
