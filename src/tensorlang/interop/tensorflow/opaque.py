"""How TensorFlow's tensors travel through compiled code.

A complex tensor is carried as floats, with one more axis for its two parts. Whatever else Tensorlang has no type
for, or whose shape depends on the data, stays in TensorFlow and is carried as a handle. A handle is a float so that
a derivative that meets one is an error, where an integer would make it zero.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from tensorlang.backends.tensorflow.library import tf
from tensorlang.diagnostics import RunError
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Opaque, Value
from tensorlang.ir import CONSTANT, DTYPES, Array, Node, Shape, Size, TensorType, constant, refuse, show_shape
from tensorlang.ir.types import float32, float64

PARTS = {"complex64": float32, "complex128": float64}
MOST_IN_FLIGHT = 4096


class Form(NamedTuple):
    """What is known of a tensor at compile time. None stands for an unknown size or rank."""

    dtype: str
    dims: tuple[Size | None, ...] | None
    reference: bool = False

    @property
    def is_numeric(self) -> bool:
        return not self.reference and (self.dtype in DTYPES or self.dtype in PARTS)

    @property
    def by_handle(self) -> bool:
        return not self.is_numeric or self.dims is None or None in self.dims

    @property
    def lacks_shape(self) -> bool:
        return self.is_numeric and self.by_handle

    @property
    def carrier(self) -> TensorType:
        if self.by_handle:
            return TensorType(float64)
        shape = tuple(size for size in self.dims or () if size is not None)
        return (
            TensorType(PARTS[self.dtype], (*shape, 2)) if self.dtype in PARTS else TensorType(DTYPES[self.dtype], shape)
        )

    @property
    def fixed_dims(self) -> list[int | None] | None:
        """The shape as TensorFlow knows it, without named sizes."""
        return None if self.dims is None else [size if isinstance(size, int) else None for size in self.dims]

    def __str__(self) -> str:
        sizes = "..." if self.dims is None else ", ".join("?" if size is None else str(size) for size in self.dims)
        return f"{self.dtype}<{sizes}>"


@dataclass(eq=False)
class _Held:
    tensor: Any


# Compiled code does not say when it is done with a handle. So a tensor is held for as long as a constant names it,
# as those of top-level names do, and otherwise while it is among the most recently used.
_held: WeakValueDictionary[float, _Held] = WeakValueDictionary()
_named: WeakKeyDictionary[Node, _Held] = WeakKeyDictionary()
_recent: OrderedDict[float, _Held] = OrderedDict()
_handles = count(1)


def _use(handle: float) -> _Held:
    if (held := _held.get(handle)) is None:
        raise RunError(f"one call cannot keep more than {MOST_IN_FLIGHT} opaque TensorFlow values for later use")
    _recent.pop(handle, None)
    _recent[handle] = held
    if len(_recent) > MOST_IN_FLIGHT:
        _recent.popitem(last=False)
    return held


def encode(form: Form, tensor: Any) -> Array:
    if form.by_handle:
        handle, held = float(next(_handles)), _Held(tensor)
        _held[handle] = held
        _use(handle)
        return np.array(handle)
    array = np.array(tensor, order="C")
    if array.shape == () and form.dims == (0,):  # how ops such as `Svd` leave an output that was not asked for
        array = np.zeros(0, array.dtype)
    if array.shape != form.dims:
        raise RunError(f"expected {form}, but TensorFlow gave the shape {show_shape(array.shape)}")
    return array[..., None].view(PARTS[form.dtype].numpy) if form.dtype in PARTS else array


def decode(form: Form, array: Array) -> Any:
    if form.by_handle:
        return _use(float(array)).tensor
    array = np.array(array, order="C")  # TensorFlow may keep the memory, and the caller's lasts only for the call
    return tf.constant(array.view(form.dtype)[..., 0] if form.dtype in PARTS else array)


def known_value(tensor: Any) -> Value:
    """An eager tensor as a constant."""
    form = Form(tensor.dtype.name, tuple(tensor.shape))
    return carried(form, constant(encode(form, tensor)))


def carried(form: Form, node: Node, redo: Callable[[Form], Value] | None = None) -> Value:
    """The value that `node` carries."""
    if not form.by_handle:
        is_complex = form.dtype in PARTS
        return Foreign(node, form._replace(dims=node.shape[:-1])) if is_complex else node
    if node.type != form.carrier:
        refuse(f"TensorFlow's {form} cannot be stacked or mapped over")
    if node.op is CONSTANT and (held := _held.get(float(node.attrs["value"]))):
        if form.is_numeric:
            return known_value(held.tensor)
        _named[node] = held
        form = form if form.reference else form._replace(dims=tuple(held.tensor.shape))
    return Foreign(node, form, redo)


def form_of(value: Node | Foreign) -> Form:
    return value.form if isinstance(value, Foreign) else Form(value.dtype.name, value.shape)


def node_of(value: Node | Foreign) -> Node:
    return value.node if isinstance(value, Foreign) else value


@dataclass(eq=False)
class Foreign(Opaque):
    form: Form
    redo: Callable[[Form], Value] | None = None
    """Makes the pure call that gave this value again, with a known shape for it, so that it has a gradient."""

    @property
    def lacks_shape(self) -> bool:
        return self.form.lacks_shape

    @property
    def rank(self) -> int | None:
        return None if self.form.dims is None else len(self.form.dims)

    def carried_in(self, node: Node) -> Value:
        return self if node is self.node else carried(self.form, node)

    def declared(self, cx: Context, shape: Shape) -> Value:
        from tensorlang.interop.tensorflow.calls import with_shape

        return with_shape(cx, self, shape)

    def to_python(self, array: Array) -> Any:
        tensor = decode(self.form, array)
        return str(self) if self.form.reference or not tensor.dtype.is_numpy_compatible else tensor.numpy()

    def text(self, array: Array) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, list):
                return f"[{', '.join(map(shown, value))}]"
            return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

        value = self.to_python(array)
        return shown(value.tolist() if self.form.dtype == "string" and isinstance(value, np.ndarray) else value)

    def __str__(self) -> str:
        if self.lacks_shape:
            return f"{self.form}, whose shape depends on the data (declare it: `let y {self.form.dtype}<...> = ...`)"
        return f"TensorFlow's {self.form}"
