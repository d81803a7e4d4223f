// Ops that reduce, order and multiply.

// The axes to reduce, of which `false` means all.
func _axesOf(x, axes) { emit if _given(axes) { __known(axes) } else { indices(__rank(x)) } }

// `reduced`, in which the axes have size 1, without them unless they are to be kept.
func _keeping(reduced, axes, keep) {
  emit if keep { reduced } else { reduced.reshaped(to: __reducedShape(reduced, false, _axesOf(reduced, axes))) }
}

/// The sum along some axes.
func Sum(input, reduction_indices = false, keep_dims = false) {
  x = __tensor(input)
  emit _keeping(x.sum(alongAxes: _axesOf(x, reduction_indices)), reduction_indices, keep_dims)
}

/// The product along some axes.
func Prod(input, reduction_indices = false, keep_dims = false) {
  x = __tensor(input)
  emit _keeping(x.product(alongAxes: _axesOf(x, reduction_indices)), reduction_indices, keep_dims)
}

/// The greatest along some axes.
func Max(input, reduction_indices = false, keep_dims = false) {
  x = __tensor(input)
  emit _keeping(x.max(alongAxes: _axesOf(x, reduction_indices)), reduction_indices, keep_dims)
}

/// The least along some axes.
func Min(input, reduction_indices = false, keep_dims = false) {
  x = __tensor(input)
  emit _keeping(x.min(alongAxes: _axesOf(x, reduction_indices)), reduction_indices, keep_dims)
}

/// Whether all are true along some axes.
func All(input, reduction_indices = false, keep_dims = false) {
  x = __tensor(input)
  emit _keeping(x.all(alongAxes: _axesOf(x, reduction_indices)), reduction_indices, keep_dims)
}

/// Whether any is true along some axes.
func Any(input, reduction_indices = false, keep_dims = false) {
  x = __tensor(input)
  emit _keeping(x.any(alongAxes: _axesOf(x, reduction_indices)), reduction_indices, keep_dims)
}

/// The mean along some axes. That of integers is summed in 64 bits, and rounded towards zero.
func Mean(input, reduction_indices = false, keep_dims = false) {
  axes = _axesOf(input, reduction_indices)
  emit if input.dtype.is(Floating) {
    _keeping(input.mean(alongAxes: axes), axes, keep_dims)
  } else {
    wide = if input.dtype == uint64 { uint64 } else { int64 }
    count = __product(for axis in __axes(axes, input.rank) { yield input.shape[axis] })
    Sum(input).dtype(Div(Sum(wide(input), axes, keep_dims), max(wide(count), 1)))
  }
}

/// The position of the first greatest along an axis.
func ArgMax(input, dimension = 0, output_type = int64) { emit output_type(input.argmax(squeezingAxes: dimension)) }

/// The position of the first least along an axis.
func ArgMin(input, dimension = 0, output_type = int64) { emit output_type(input.argmin(squeezingAxes: dimension)) }

// Running results by `combine`. An exclusive one leaves out each element's own part.
func _running(x, combine, axis, exclusive, reverse) {
  rows = __moveAxis(x, axis, -1)
  rows = __cumulate(if reverse { rows.reversed(alongAxes: -1) } else { rows }, combine)
  rows = if exclusive {
    first = __broadcast(__identity(combine, x.dtype), rows.shape[..-1] + <1>)
    __slice(concat({first, rows}, -1), _repeated(0, x.rank), rows.shape)
  } else {
    rows
  }
  emit __moveAxis(if reverse { rows.reversed(alongAxes: -1) } else { rows }, -1, axis)
}

/// Running sums.
func Cumsum(x, axis = 0, exclusive = false, reverse = false) { emit _running(x, "add", axis, exclusive, reverse) }

/// Running products.
func Cumprod(x, axis = 0, exclusive = false, reverse = false) { emit _running(x, "mul", axis, exclusive, reverse) }

/// The `k` greatest `:values` along the last axis, and their `:indices`.
func TopKV2(input, k = 1, sorted = true, index_type = int32) {
  top = input.topK(__known(k))
  emit values = top:values
  emit indices = index_type(top:indices)
}

/// Half of the sum of squares.
func L2Loss(t) { emit _floatType(t)(_wide(t).squared().sum() / 2) }

// `x`, with its last two axes swapped if asked.
func _flipped(x, flip) { emit if flip { x.swappingAxes() } else { x } }

/// The product of two matrices.
func MatMul(a <?, ?>, b <?, ?>, transpose_a = false, transpose_b = false, grad_a = false, grad_b = false) {
  emit _flipped(a, transpose_a) @ _flipped(b, transpose_b)
}

/// The products of matrices, whose other axes broadcast.
func BatchMatMulV2(x, y, adj_x = false, adj_y = false, grad_x = false, grad_y = false) {
  emit _flipped(x, adj_x) @ _flipped(y, adj_y)
}

/// `BatchMatMulV2`.
func BatchMatMul(x, y, adj_x = false, adj_y = false, grad_x = false, grad_y = false) {
  emit BatchMatMulV2(x, y, adj_x, adj_y)
}

/// Multiply and sum a list of tensors by a formula.
func Einsum(inputs, equation) { emit einsum(equation, inputs...) }

/// Matrices with zeros outside a band. A negative width keeps that whole triangle.
func MatrixBandPart(input, num_lower, num_upper) {
  below = range(input.shape[-2]).expanded(at: 1) - range(input.shape[-1])
  inside = (num_lower < 0 || below <= int32(num_lower)) && (num_upper < 0 || -below <= int32(num_upper))
  emit where(inside, input, input.dtype(0))
}
