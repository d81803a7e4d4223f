// Making tensors and lists, and joining them.

/// A tensor of zeros.
func zeros(shape, dtype = float32) { emit __broadcast(dtype(0), shape) }

/// A tensor of ones.
func ones(shape, dtype = float32) { emit __broadcast(dtype(1), shape) }

/// The vector 0, 1, ..., `n` - 1.
func range(n, dtype = int32) {
  last = dtype(max(n - 1, 0)) // an error if it does not fit
  emit if dtype.is(Integral) { __iota(n, dtype) } else { dtype(__iota(n, int32)) }
}

/// The list {0, 1, ..., `n` - 1}, for a loop that runs at compile time.
func indices(n) { emit __indices(n) }

/// A list of tensors, joined along an axis that they have.
func concat(parts, axis = 0) { emit __concat(parts, axis) }

/// A list of tensors of one shape, joined along a new axis.
func stack(parts, axis = 0) { emit __concat(for part in parts { yield part.expanded(at: axis) }, axis) }
