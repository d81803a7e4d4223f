// Methods that rearrange elements.

/// The same elements in the shape `to`, of which one size may be -1.
func reshaped(x, to) { emit __reshape(x, to) }

/// `x` with its axes in the order `permutation`, or else reversed.
func transposed(x, permutation = false) {
  emit __transpose(x, if _given(permutation) { permutation } else { for i in indices(x.rank) { yield x.rank - 1 - i } })
}

/// `x` with new axes of size 1. `at` is their position in the result: one, or a list.
func expanded(x, at) {
  added = __axes(at, x.rank + __asShape(at).count)
  r = for axis in indices(x.rank + added.count); shape = x.shape {
    if __contains(added, axis) { emit shape = shape[..axis] + <1> + shape[axis..] }
  }
  emit __reshape(x, r:shape)
}

/// `x` with the order of its elements reversed along some axes, or else along all.
func reversed(x, alongAxes = false) { emit __reverse(x, __reducedAxes(x, alongAxes, false)) }

/// `x` without some axes of size 1: those `at`, or else all of them.
func squeezed(x, at = false) {
  dropped = __reducedAxes(x, at, false)
  r = for axis, size in x.shape; shape = <> {
    if _given(at) && __contains(dropped, axis) && size != 1 {
      __error("axis", axis, "of", x.shape, "does not have size 1")
    }
    if size != 1 || !__contains(dropped, axis) { emit shape = shape + <size> }
  }
  emit __reshape(x, r:shape)
}

/// The elements of `x` as a vector.
func flattened(x) { emit __reshape(x, <x.scalarCount>) }

/// `x` with one axis moved to the position `to`, and the others in their order.
func movingAxis(x, axis, to) { emit __moveAxis(x, axis, to) }

/// `x` with two axes exchanged. By default it transposes each matrix of a batch.
func swappingAxes(x, first = -2, second = -1) {
  i = _axis(x, first)
  j = _axis(x, second)
  emit __transpose(x, _resized(_resized(indices(x.rank), i, j), j, i))
}

/// `x` repeated to fill the shape `to`, by the rules of broadcasting.
func broadcasted(x, to) { emit __broadcast(x, to) }

/// Copies of the whole of `x`, side by side. `times` counts them along each of the last axes.
func tiled(x, times) {
  times = __asShape(times)
  shape = _repeated(1, max(0, times.count - x.rank)) + x.shape
  times = _repeated(1, shape.count - times.count) + times
  r = for axis, size in shape; single = <>; copies = <> {
    emit single = single + <1, size>
    emit copies = copies + <times[axis], size>
    yield joined = times[axis] * size
  }
  emit x.reshaped(to: r:single).broadcasted(to: r:copies).reshaped(to: r:joined)
}

/// `x` with each slice along an axis repeated. `times` is one count, or a list with a count for each slice.
func repeated(x, times, alongAxis = 0) {
  axis = _axis(x, alongAxis)
  size = x.shape[axis]
  emit if __kind(times) == "number" {
    copies = x.expanded(at: axis + 1).tiled(<times> + _repeated(1, x.rank - axis - 1))
    copies.reshaped(to: _resized(x.shape, axis, size * times))
  } else {
    counts = __asShape(times)
    if counts.count != size { __error("`times` has", counts.count, "counts for an axis of size", size) }
    r = for i, count in counts; positions = <> { emit positions = positions + _repeated(i, __asSize(count)) }
    x.gathered(at: r:positions, alongAxis: axis)
  }
}

/// `x` with its elements moved `by` places along an axis. Those that leave at one end come in at the other.
func rolled(x, by Integral<>, alongAxis = 0) {
  axis = _axis(x, alongAxis)
  size = x.shape[axis]
  emit if size == 0 {
    x
  } else if __kind(by) == "number" {
    shift = by % size
    concat({_part(x, axis, size - shift, shift), _part(x, axis, 0, size - shift)}, axis)
  } else {
    x.gathered(at: (range(size) - int32(int64(by) % size)) % size, alongAxis: axis)
  }
}

/// Each element times itself.
func squared(x) { emit x * x }
