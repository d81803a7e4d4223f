// The functions of TensorFlow's Python interface that make and rearrange tensors.

/// A value as a tensor, perhaps of a given type, and filling or taking a given shape.
func constant(value, dtype = false, shape = false) {
  // Text stays text until an op takes it.
  x = if __isText(value) {
    value
  } else {
    Cast(__tensor(value), if _given(dtype) { dtype } else { __tensor(value).dtype })
  }
  scalar = __kind(x) == "string" || (!__isText(x) && __rank(x) == 0)
  emit if !_given(shape) { x } else if scalar { Fill(shape, x) } else { Reshape(x, shape) }
}

/// `constant`.
func convert_to_tensor(value, dtype = false) { emit tf.constant(value, dtype) }

/// Zeros.
func zeros(shape, dtype = float32) { emit Cast(zeros(__known(shape)), dtype) }

/// Ones.
func ones(shape, dtype = float32) { emit Cast(ones(__known(shape)), dtype) }

/// Zeros of the shape of `input`.
func zeros_like(input, dtype = input.dtype) { emit zeros(input.shape, dtype) }

/// Ones of the shape of `input`.
func ones_like(input, dtype = input.dtype) { emit ones(input.shape, dtype) }

/// The identity matrix.
func eye(num_rows, num_columns = num_rows, dtype = float32) { emit eye(num_rows, num_columns, dtype: dtype) }

/// `Range`. One number is the limit.
func range(start, limit = false, delta = 1, dtype = false) {
  bounds = if _given(limit) { {start, limit, delta} } else { {0, start, delta} }
  isFractional = (bounds[0] + bounds[1] + delta).dtype.is(Floating)
  convertsFirst = isFractional && _given(dtype) && dtype.is(Floating)
  r = Range((for x in bounds { yield if convertsFirst { dtype(x) } else { x } })...)
  emit if _given(dtype) { dtype(r) } else { r }
}

/// `OneHot`, by default of ones and zeros.
func one_hot(indices, depth, on_value = 1.0, off_value = 0, axis = -1, dtype = on_value.dtype) {
  emit OneHot(__tensor(indices), depth, dtype(on_value), dtype(off_value), axis)
}

/// `x` where the condition is true and `y` elsewhere. Without those, the positions where it is true.
func where(condition, x = {}, y = {}) {
  emit if __kind(x) == "list" && x.count == 0 {
    tf.Where(condition)
  } else if __choosesRows(condition, x, y) {
    Select(condition, x, y)
  } else {
    SelectV2(condition, x, y)
  }
}

/// `Transpose`, by default reversing the axes.
func transpose(a, perm = false) { emit if _given(perm) { Transpose(a, perm) } else { a.transposed() } }

/// `ExpandDims`.
func expand_dims(input, axis = false, dim = axis) {
  if !_given(dim) { __error("`expand_dims` needs an `axis`") }
  emit ExpandDims(input, dim)
}

/// `Squeeze`.
func squeeze(input, axis = {}, squeeze_dims = axis) { emit Squeeze(input, squeeze_dims) }

/// `ReverseV2`.
reverse = ReverseV2

/// `ConcatV2`.
concat = ConcatV2

/// `Pack`.
stack = Pack

/// `Unpack`.
unstack = Unpack

/// A list of that many equal parts, or of parts with those sizes.
func split(value, num_or_size_splits, axis = 0) {
  parts = __known(num_or_size_splits)
  emit if __kind(parts) == "number" { Split(axis, value, parts) } else { SplitV(value, parts, axis) }
}

/// `PadV2` or `MirrorPad`.
func pad(tensor, paddings, mode = "CONSTANT", constant_values = tensor.dtype(0)) {
  emit if mode == "CONSTANT" { PadV2(tensor, paddings, constant_values) } else { MirrorPad(tensor, paddings, mode) }
}

/// `GatherV2`, by default along the first axis after the batch's.
func gather(params, indices, axis = false, batch_dims = 0) {
  emit GatherV2(params, indices, if _given(axis) { axis } else { batch_dims }, batch_dims)
}

/// Uniform numbers from `minval` up to, but not including, `maxval`.
func random_uniform(shape, minval = 0, maxval = 1, dtype = float32, seed = false) {
  _refuseSeed(_given(seed))
  emit if dtype.is(Integral) {
    RandomUniformInt(shape, dtype(minval), dtype(maxval))
  } else {
    minval + (maxval - minval) * RandomUniform(shape, dtype)
  }
}

/// Normal floats.
func random_normal(shape, mean = 0, stddev = 1, dtype = float32, seed = false) {
  _refuseSeed(_given(seed))
  emit mean + stddev * RandomStandardNormal(shape, dtype)
}

/// Normal floats within two standard deviations of the mean.
func truncated_normal(shape, mean = 0, stddev = 1, dtype = float32, seed = false) {
  _refuseSeed(_given(seed))
  emit mean + stddev * TruncatedNormal(shape, dtype)
}
