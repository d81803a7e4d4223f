// Reading and replacing elements by their positions.

/// A copy of `x` in which `x[at]` is `to`. A list as `at` holds a position for each leading axis.
func updated(x, at, to) { emit __scatter(x, at, to) }

/// A copy of `x` with `values` added to `x[at]`: a scatter-add. A position that is repeated gets all of its values.
func adding(x Number, values, at) {
  emit if x.dtype.is(Floating) {
    x.dtype(__scatter(_wide(x), at, _wide(__unified({x, values})[1]), true))
  } else {
    __scatter(x, at, values, true)
  }
}

/// The slices at the positions `at` of one axis, which is replaced by the axes of `at`.
func gathered(x, at, alongAxis = 0) {
  axis = _axis(x, alongAxis)
  taken = __moveAxis(x, axis, 0)[at]
  added = taken.rank - x.rank + 1
  order = indices(taken.rank)
  emit taken.transposed(permutation: order[added..added + axis] + order[..added] + order[added + axis..])
}

/// From each line of `x` along an axis, the elements at that line's own positions, such as `argsort` gives.
/// `at` has the rank of `x`, and their other axes broadcast.
func taken(x, at Integral, alongAxis = -1) {
  axis = _axis(x, alongAxis)
  if at.rank != x.rank {
    __error("the positions", at.shape, "must have the rank of", x.shape, hint: "or use `gathered`")
  }
  broadcastShapes(_resized(x.shape, axis, 1), _resized(at.shape, axis, 1))
  emit __gather(x, for other in indices(x.rank) { yield if other == axis { at } else { _positions(x.shape, other) } })
}

func _matrices(x) { if x.rank < 2 { __error("expected a matrix or a batch of them, found the shape", x.shape) } }

/// The diagonal of the last two axes that lies `offset` above the main one.
func diagonal(x, offset = 0) {
  _matrices(x)
  rows = x.shape[-2]
  columns = x.shape[-1]
  count = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
  start = if count == 0 { 0 } else { max(offset, -offset * columns) }
  flat = x.reshaped(to: x.shape[..-2] + <rows * columns>)
  steps = _repeated(1, x.rank - 2) + <columns + 1>
  emit __slice(flat, _repeated(0, x.rank - 2) + <start>, x.shape[..-2] + <count>, steps)
}

/// `x` with zeros above the diagonal of its last two axes that lies `offset` above the main one.
func lowerTriangle(x, offset Integral<> = 0) {
  _matrices(x)
  emit where(_offsets(x.shape[-2], x.shape[-1]) <= offset, x, x.dtype(0))
}

/// `x` with zeros below the diagonal of its last two axes that lies `offset` above the main one.
func upperTriangle(x, offset Integral<> = 0) {
  _matrices(x)
  emit where(_offsets(x.shape[-2], x.shape[-1]) >= offset, x, x.dtype(0))
}
