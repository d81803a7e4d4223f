// What the rest of the library shares.

// An optional input has the default `false`.
func _given(value) { emit __kind(value) != "bool" }

func _repeated(value, count) { emit for i in indices(count) { yield value } }

// `bool` as `int32`, and numbers as they are.
func _counted(x) { emit if x.dtype == bool { int32(x) } else { x } }

// The float type of a result that is computed from `x`.
func _floatType(x) { emit if x.dtype.is(Floating) { x.dtype } else { float32 } }

// `x` as floats of at least 32 bits, for a result that is rounded once at the end.
func _wide(x) { emit if x.dtype == float64 { x } else { float32(x) } }
