// Products of tensors.

/// `a @ b`.
func matmul(a, b) { emit a @ b }

/// Multiply and sum by a formula such as "ij,jk->ik", as NumPy does. Three or more tensors go in a cheap order.
func einsum(formula, tensors...) { emit __einsum(formula, tensors) }

/// The matrix of the products of each element of one vector with each of another.
func outer(a Number<?>, b Number<?>) { emit a.expanded(at: 1) * b }

// `a` and `b` with an axis of one size, counted from the end of the shape that they broadcast to, moved last.
func _vectors(a, b, axis) {
  rank = max(a.rank, b.rank)
  fromEnd = __axes(axis, rank)[0] - rank
  emit left = __moveAxis(a, fromEnd, -1)
  emit right = __moveAxis(b, fromEnd, -1)
  emit axis = fromEnd
  if left.shape[-1] != right.shape[-1] {
    __error("the vectors have", left.shape[-1], "and", right.shape[-1], "elements")
  }
}

/// The dot products of the vectors along one axis. The other axes broadcast.
func vectorDot(a, b, axis = -1) {
  v = _vectors(a, b, axis)
  broadcastShapes(v:left.shape, v:right.shape)
  emit einsum("...i,...i->...", v:left, v:right)
}

/// The cross products of the vectors of 3 elements along one axis. The other axes broadcast.
func cross(a Number, b Number, axis = -1) {
  v = _vectors(a, b, axis)
  if v:left.shape[-1] != 3 { __error("a cross product needs vectors of 3 elements, not", v:left.shape[-1]) }
  twist = func(a, b) { emit (a * b.rolled(-1, -1) - a.rolled(-1, -1) * b).rolled(-1, -1) }
  floating = a.dtype.is(Floating) || b.dtype.is(Floating)
  product = if floating { _inFloats[twist](v:left, v:right) } else { twist(v:left, v:right) }
  emit __moveAxis(product, -1, v:axis)
}

// The axes of `x` that are not among `axes`.
func _otherAxes(x, axes) {
  r = for axis in indices(x.rank); others = {} { if !__contains(axes, axis) { emit others = others + {axis} } }
  emit r:others
}

func _sizesOf(x, axes) { emit __asShape(for axis in axes { yield x.shape[axis] }) }

/// Multiply and sum over pairs of axes. `axes` is a count, of the last axes of `a` and the first of `b`, or a pair of
/// lists. The result has the other axes of `a`, then those of `b`.
func tensorDot(a, b, axes = 2) {
  pair = if __kind(axes) == "number" {
    if axes < 0 || axes > min(a.rank, b.rank) { __error("cannot sum over", axes, "axes of", a.shape, "and", b.shape) }
    {indices(a.rank)[a.rank - axes..], indices(axes)}
  } else {
    axes
  }
  if pair.count != 2 { __error("`axes` is a count or a pair of lists, not", axes) }
  left = __axes(pair[0], a.rank)
  right = __axes(pair[1], b.rank)
  inner = _sizesOf(a, left)
  if inner != _sizesOf(b, right) { __error("cannot pair axes of the sizes", inner, "and", _sizesOf(b, right)) }
  rows = _sizesOf(a, _otherAxes(a, left))
  columns = _sizesOf(b, _otherAxes(b, right))
  first = a.transposed(_otherAxes(a, left) + left).reshaped(to: <__product(rows), __product(inner)>)
  second = b.transposed(right + _otherAxes(b, right)).reshaped(to: <__product(inner), __product(columns)>)
  emit (first @ second).reshaped(to: rows + columns)
}

/// The sum of the diagonal of each matrix that lies `offset` above the main one.
func trace(x, offset = 0) { emit x.diagonal(offset).sum(squeezingAxes: -1) }

/// Each square matrix multiplied by itself, to a whole `power` that is known at compile time and may be negative.
func matrixPower(a Number, power Integral<>) {
  _square(a)
  emit if power < 0 { matrixPower(inverse(a), -power) }
    else if __asSize(power) == 0 { eye(a.shape[-1], dtype: a.dtype).broadcasted(to: a.shape) }
    else if power == 1 { a }
    else if power % 2 == 0 { matrixPower(a @ a, floorDiv(power, 2)) }
    else { a @ matrixPower(a, power - 1) }
}
