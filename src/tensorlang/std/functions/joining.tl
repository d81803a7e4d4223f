// Joining tensors, taking them apart, and padding them.

/// A list of tensors, joined along an axis that they have.
func concat(parts, axis = 0) { emit __concat(parts, axis) }

/// A list of tensors of one shape, joined along a new axis.
func stack(parts, axis = 0) { emit __concat(for part in parts { yield part.expanded(at: axis) }, axis) }

/// A list of the parts of `x` along an axis. `into` is a number of equal parts, or a list of their sizes.
func split(x, into, axis = 0) {
  axis = _axis(x, axis)
  size = x.shape[axis]
  sizes = if __kind(into) == "number" {
    if into < 1 || size % into != 0 { __error("cannot split", size, "elements into", into, "equal parts") }
    _repeated(floorDiv(size, into), into)
  } else {
    __asShape(into)
  }
  r = for count in sizes; total = 0 {
    yield starts = total
    emit total = total + __asSize(count)
  }
  if r:total != size { __error("the sizes", into, "add up to", __text(r:total, ", but the axis has"), size) }
  emit for i, count in sizes { yield _part(x, axis, r:starts[i], count) }
}

/// A list of the slices of `x` along an axis, which they lack. It undoes `stack`.
func unstack(x, axis = 0) {
  slices = __moveAxis(x, axis, 0)
  emit for i in indices(slices.shape[0]) { yield slices[i] }
}

// The elements that `positions`, which may lie outside the axis, stand for in a mode of `pad`.
func _folded(positions, size, mode) {
  emit if mode == "edge" { clip(positions, 0, size - 1) }
    else if mode == "wrap" { positions % size }
    else { size - 1 - abs(positions % max(2 * size - 2, 1) - (size - 1)) }
}

/// `x` with more elements around it. `widths` is one number, or a list with a number or a `{before, after}` for each
/// axis. `mode` is "constant", which fills with `value`, or "edge", "reflect" or "wrap", as in NumPy.
func pad(x, widths, value = x.dtype(0), mode = "constant") {
  _oneOf("mode", mode, {"constant", "edge", "reflect", "wrap"})
  widths = if __contains({"list", "shape"}, __kind(widths)) { widths }
    else if widths.rank == 0 { _repeated(widths, x.rank) }
    else { unstack(widths) }
  if widths.count != x.rank {
    __error("`widths` needs an entry for each axis of", __text(x.shape, ", but has"), widths.count)
  }
  r = for axis, size in x.shape {
    sides = __asShape(widths[axis])
    if sides.count < 1 || sides.count > 2 || sides[0] < 0 || sides[-1] < 0 {
      __error("a width is a number or a pair that is not negative, not", widths[axis])
    }
    yield starts = sides[0]
    yield shape = sides[0] + size + sides[-1]
  }
  emit if mode == "constant" {
    __pad(x, value, r:starts, r:shape)
  } else {
    grown = for axis, size in x.shape; y = x {
      if r:shape[axis] - size != 0 { // which is known also for a named size
        if __kind(size) == "number" && size == 0 { __error("an empty axis has no elements to pad with") }
        border = func(first, count) {
          emit y.gathered(at: _inBounds(_folded(range(count) + first, size, mode), size), alongAxis: axis)
        }
        before = r:starts[axis]
        emit y = concat({border(-before, before), y, border(size, r:shape[axis] - size - before)}, axis)
      }
    }
    grown:y
  }
}

/// A list of tensors, each repeated to the shape that they broadcast to.
func broadcastTogether(tensors...) {
  shape = broadcastShapes(for x in tensors { yield x.shape }...)
  emit for x in tensors { yield x.broadcasted(to: shape) }
}

/// The shape that some shapes broadcast to.
func broadcastShapes(shapes...) { emit __broadcastShapes(<>, shapes...) }
