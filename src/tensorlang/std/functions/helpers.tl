// What the rest of the library shares.

// An optional input has the default `false`.
func _given(value) { emit __kind(value) != "bool" }

func _repeated(value, count) { emit (for i in indices(count) { yield value }):value }

// `bool` as `int32`, and numbers as they are.
func _counted(x) { emit if x.dtype == bool { int32(x) } else { x } }

// The float type of a result that is computed from `x`.
func _floatType(x) { emit if x.dtype.is(Floating) { x.dtype } else { float32 } }

// `x` as floats of at least 32 bits, for a result that is rounded once at the end.
func _wide(x) { emit if x.dtype == float64 { x } else { float32(x) } }

// One axis of `x`, counted from the start.
func _axis(x, axis) {
  axes = __axes(axis, x.rank)
  if axes.count != 1 { __error("expected one axis, found", axis) }
  emit axes[0]
}

// `shape` with `size` at `axis`, which counts from the start.
func _resized(shape, axis, size) { emit shape[..axis] + <size> + shape[axis + 1..] }

// `count` elements of `x` along `axis`, which counts from the start.
func _part(x, axis, start, count) {
  emit __slice(x, _resized(_repeated(0, x.rank), axis, start), _resized(x.shape, axis, count))
}

// The positions along `axis` of `shape`, with size 1 along the other axes.
func _positions(shape, axis) {
  emit range(shape[axis]).reshaped(to: _resized(_repeated(1, shape.count), axis, shape[axis]))
}

// Positions that are known to lie on an axis of `size`, in a form for which the compiler makes no check.
func _inBounds(positions, size) { emit max(0, min(positions, size - 1)) }

// Stop unless `value` is one of a list of choices.
func _oneOf(name, value, choices) {
  if !__contains(choices, value) { __error(__text("`", name, "` must be one of"), __text(choices, ", not"), value) }
}
