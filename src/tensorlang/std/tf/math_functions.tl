// The arithmetic of TensorFlow's Python interface, where its names or arguments are not those of an op.

/// `Mul`.
multiply = Mul

/// `Sub`.
subtract = Sub

/// `Neg`.
negative = Neg

/// `FloorMod`.
mod = FloorMod

/// `DivNoNan`.
divide_no_nan = DivNoNan

/// `MulNoNan`.
multiply_no_nan = MulNoNan

/// `TopKV2`.
top_k = TopKV2

/// `MatrixBandPart`.
band_part = MatrixBandPart

/// True division. That of integers of 32 or 64 bits is `float64`.
func divide(x, y) {
  emit if __contains({int32, int64, uint32, uint64}, Mul(x, y).dtype) { float64(x) / float64(y) } else { x / y }
}

/// `divide`.
func truediv(x, y) { emit tf.divide(x, y) }

/// Division, which for integers rounds down.
func div(x, y) { emit if Mul(x, y).dtype.is(Integral) { floorDiv(x, y) } else { x / y } }

/// Whether just one is true.
func logical_xor(x, y) { emit x != y }

/// The product of matrices, or of batches of them.
func matmul(a, b, transpose_a = false, transpose_b = false) { emit BatchMatMulV2(a, b, transpose_a, transpose_b) }

/// Multiply and sum by a formula.
func einsum(equation, inputs...) { emit einsum(equation, inputs...) }

/// The sum of products over the last `axes` of `a` and the first of `b`, or over a pair of lists of axes.
func tensordot(a, b, axes) { emit tensorDot(a, b, __known(axes)) }

/// `Sum`, by default over every axis.
func reduce_sum(input_tensor, axis = false, keepdims = false, reduction_indices = axis, keep_dims = keepdims) {
  emit Sum(input_tensor, _axesOf(input_tensor, reduction_indices), keep_dims)
}

/// `Prod`, by default over every axis.
func reduce_prod(input_tensor, axis = false, keepdims = false, reduction_indices = axis, keep_dims = keepdims) {
  emit Prod(input_tensor, _axesOf(input_tensor, reduction_indices), keep_dims)
}

/// `Mean`, by default over every axis.
func reduce_mean(input_tensor, axis = false, keepdims = false, reduction_indices = axis, keep_dims = keepdims) {
  emit Mean(input_tensor, _axesOf(input_tensor, reduction_indices), keep_dims)
}

/// `Max`, by default over every axis.
func reduce_max(input_tensor, axis = false, keepdims = false, reduction_indices = axis, keep_dims = keepdims) {
  emit Max(input_tensor, _axesOf(input_tensor, reduction_indices), keep_dims)
}

/// `Min`, by default over every axis.
func reduce_min(input_tensor, axis = false, keepdims = false, reduction_indices = axis, keep_dims = keepdims) {
  emit Min(input_tensor, _axesOf(input_tensor, reduction_indices), keep_dims)
}

/// `All`, by default over every axis.
func reduce_all(input_tensor, axis = false, keepdims = false, reduction_indices = axis, keep_dims = keepdims) {
  emit All(input_tensor, _axesOf(input_tensor, reduction_indices), keep_dims)
}

/// `Any`, by default over every axis.
func reduce_any(input_tensor, axis = false, keepdims = false, reduction_indices = axis, keep_dims = keepdims) {
  emit Any(input_tensor, _axesOf(input_tensor, reduction_indices), keep_dims)
}

/// `log(reduce_sum(exp(x)))`, without overflow.
func reduce_logsumexp(input_tensor, axis = false, keepdims = false) {
  emit _keeping(input_tensor.logSumExp(alongAxes: _axesOf(input_tensor, axis)), axis, keepdims)
}

/// The variance.
func reduce_variance(input_tensor, axis = false, keepdims = false) {
  emit _keeping(input_tensor.variance(alongAxes: _axesOf(input_tensor, axis)), axis, keepdims)
}

/// The standard deviation.
func reduce_std(input_tensor, axis = false, keepdims = false) {
  emit sqrt(tf.reduce_variance(input_tensor, axis, keepdims))
}

/// `ArgMax`.
func argmax(input, axis = 0, output_type = int64, dimension = axis) { emit ArgMax(input, dimension, output_type) }

/// `ArgMin`.
func argmin(input, axis = 0, output_type = int64, dimension = axis) { emit ArgMin(input, dimension, output_type) }

/// `Cast`.
func cast(x, dtype) { emit Cast(x, dtype) }

/// `x` as `int32`.
func to_int32(x) { emit Cast(x, int32) }

/// `x` as `int64`.
func to_int64(x) { emit Cast(x, int64) }

/// `x` as `float32`.
func to_float(x) { emit Cast(x, float32) }

/// `x` as `float64`.
func to_double(x) { emit Cast(x, float64) }
