// Sorting and selecting along one axis.

// For each row along the last axis, the elements at that row's `positions`.
func _alongRows(x, positions) {
  rows = __product(x.shape[..-1])
  flat = positions.reshaped(to: <rows, positions.shape[-1]>)
  emit x.reshaped(to: <rows, x.shape[-1]>)[range(rows).expanded(at: 1), flat].reshaped(to: positions.shape)
}

// Equal elements keep their order either way. NaN counts as the greatest.
func _order(x, descending) {
  emit if descending {
    x.shape[-1] - 1 - __argsort(_counted(x).reversed(alongAxes: -1)).reversed(alongAxes: -1)
  } else {
    __argsort(_counted(x))
  }
}

/// The positions that sort an axis, as `int32`. The sort is stable, and NaN counts as the greatest.
func argsort(x, alongAxis = -1, descending = false) {
  emit __moveAxis(_order(__moveAxis(x, alongAxis, -1), descending), -1, alongAxis)
}

/// `x` sorted along an axis.
func sorted(x, alongAxis = -1, descending = false) {
  rows = __moveAxis(x, alongAxis, -1)
  emit __moveAxis(_alongRows(rows, _order(rows, descending)), -1, alongAxis)
}

/// The `k` greatest `:values` along an axis, greatest first, and their `:indices`.
func topK(x, k, alongAxis = -1) {
  rows = __moveAxis(x, alongAxis, -1)
  if k > rows.shape[-1] { __error("cannot take the top", k, "of", rows.shape[-1]) }
  positions = __slice(_order(rows, true), _repeated(0, x.rank), rows.shape[..-1] + <k>)
  emit values = __moveAxis(_alongRows(rows, positions), -1, alongAxis)
  emit indices = __moveAxis(positions, -1, alongAxis)
}
