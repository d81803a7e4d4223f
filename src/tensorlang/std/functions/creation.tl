// Making tensors and lists.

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

/// A tensor in which every element is `value`.
func full(shape, value, dtype = value.dtype) { emit __broadcast(dtype(value), shape) }

// For each element of a matrix, how far it lies above the main diagonal.
func _offsets(rows, columns) { emit range(columns) - range(rows).expanded(at: 1) }

/// A matrix with ones on the diagonal that lies `offset` above the main one, and zeros elsewhere.
func eye(rows, columns = rows, offset Integral<> = 0, dtype = float32) { emit dtype(_offsets(rows, columns) == offset) }

/// Square matrices with the last axis of `x` on their diagonals, and zeros elsewhere.
func diagonalMatrix(x) {
  size = x.shape[_axis(x, -1)]
  emit where(eye(size, dtype: bool), x.expanded(at: -1), x.dtype(0))
}

/// `count` evenly spaced numbers from `start` to `stop`, which is left out unless `endpoint`.
func linspace(start <>, stop <>, count, endpoint = true, dtype = _floatType(start + stop)) {
  steps = max(if endpoint { count - 1 } else { count }, 1)
  positions = range(count, float64)
  spaced = float64(start) + positions * (float64(stop) / steps - float64(start) / steps)
  emit dtype(where(positions == steps, float64(stop), spaced))
}

/// A list with the coordinates of a grid, one tensor for each vector. With the `indexing` "ij" vector k runs along
/// axis k. With "xy", as in NumPy, the first two axes change places.
func meshgrid(vectors... <?>, indexing = "xy") {
  _oneOf("indexing", indexing, {"xy", "ij"})
  emit broadcastTogether(for i, vector in vectors {
    axis = if indexing == "xy" && vectors.count > 1 && i < 2 { 1 - i } else { i }
    yield vector.reshaped(to: _resized(_repeated(1, vectors.count), axis, vector.shape[0]))
  }...)
}

/// Each label as a vector of `count` zeros with a one at that position, along a new last axis. A label that is not
/// from 0 to `count` - 1 gives only zeros.
func oneHot(labels Integral, count, dtype = float32) {
  positions = if __bytes(labels.dtype) < 4 { int32(labels) } else { labels }
  emit dtype(positions.expanded(at: -1) == range(count, positions.dtype))
}
