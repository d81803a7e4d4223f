// Looking values up in a tensor.

// Whether `a` sorts before `b`. NaN counts as the greatest.
func _precedes(a, b) { emit a < b || (a == a && b != b) }

/// For each value, the position in an ascending vector at which inserting it keeps the order, as `int32`. `side` says
/// whether that is "left" or "right" of equal elements.
func searchSorted(ascending Number<size>, values Number, side = "left") {
  _oneOf("side", side, {"left", "right"})
  emit if size == 0 {
    zeros(values.shape, int32)
  } else {
    r = for position = zeros(values.shape, int32); step = int32(2 ** floor(log2(size))); step > 0 {
      next = position + step
      passed = ascending[min(next, size) - 1]
      goesOn = if side == "left" { _precedes(passed, values) } else { !_precedes(values, passed) }
      emit position = where(next <= size && goesOn, next, position)
      emit step = floorDiv(step, 2)
    }
    r:position
  }
}

/// Whether each element of `x` equals some element of `members`.
func isIn(x, members) {
  both = __unified({x, members})
  ascending = _counted(both[1]).flattened().sorted()
  emit if members.scalarCount == 0 {
    full(x.shape, false)
  } else {
    ascending[min(searchSorted(ascending, _counted(both[0])), members.scalarCount - 1)] == _counted(both[0])
  }
}
