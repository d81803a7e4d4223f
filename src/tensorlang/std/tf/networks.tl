// The ops of neural networks, and random draws.

/// The positive part.
func Relu(features) { emit nn.relu(features) }

/// The positive part, up to 6.
func Relu6(features) { emit where(features >= 6, 6, nn.relu(features)) }

/// Scaled by `alpha` where it is negative.
func LeakyRelu(features, alpha = 0.2) { emit nn.leakyRelu(features, alpha) }

/// `exp(x) - 1` where it is negative.
func Elu(features) { emit nn.elu(features) }

/// The self-normalising unit (Klambauer and others, 2017).
func Selu(features) { emit 1.0507009873554805 * nn.elu(features, 1.6732632423543772) }

/// `log(1 + exp(x))`.
func Softplus(features) { emit nn.softplus(features) }

/// `x / (1 + abs(x))`.
func Softsign(features) { emit features / (1 + abs(features)) }

/// Probabilities along the last axis.
func Softmax(logits) { emit nn.softmax(logits) }

/// The logarithm of `Softmax`.
func LogSoftmax(logits) { emit nn.logSoftmax(logits) }

/// Each row's `:loss` against probabilities, and its gradient `:backprop`.
func SoftmaxCrossEntropyWithLogits(features, labels) {
  emit loss = -(labels * nn.logSoftmax(features)).sum(squeezingAxes: -1)
  emit backprop = nn.softmax(features) - labels
}

/// Each row's `:loss` against a class, and its gradient `:backprop`.
func SparseSoftmaxCrossEntropyWithLogits(features, labels Integral) {
  if labels.shape != features.shape[..-1] { __error("the labels must be", features.shape[..-1], "not", labels.shape) }
  classes = features.shape[-1]
  checked = __require(labels, labels >= 0 && labels < classes, "the label", labels, "is not one of", classes, "classes")
  chosen = OneHot(checked, classes, true, false)
  emit loss = -where(chosen, nn.logSoftmax(features), 0).sum(squeezingAxes: -1)
  emit backprop = nn.softmax(features) - features.dtype(chosen)
}

// The axis of the channels in a layout.
func _channels(format) {
  if !__contains({"NHWC", "NCHW", "NDHWC", "NCDHW"}, format) { __error("the data format is NHWC or NCHW, not", format) }
  emit if format == "NCHW" || format == "NCDHW" { 1 } else { -1 }
}

// `x` with its channels last.
func _toLast(x, format) { emit __moveAxis(x, _channels(format), -1) }

// `x` with its channels back in their place.
func _fromLast(x, format) { emit __moveAxis(x, -1, _channels(format)) }

// The spatial entries of a list that has one for every axis. Any other list is spatial already.
func _spatial(sizes, x, format) {
  all = __asShape(__known(sizes))
  emit if all.count != x.rank {
    all
  } else {
    if all[0] != 1 || all[_channels(format)] != 1 { __error("the batch and the channels must have 1 in", all) }
    if _channels(format) == 1 { all[2..] } else { all[1..-1] }
  }
}

// Padding as the library takes it.
func _margins(padding, explicit, format) {
  first = if _channels(format) == 1 { 4 } else { 2 }
  emit if padding == "EXPLICIT" { {explicit[first..first + 2], explicit[first + 2..first + 4]} } else { padding }
}

/// With a bias added to each channel.
func BiasAdd(value, bias <?>, data_format = "NHWC") { emit _fromLast(_toLast(value, data_format) + bias, data_format) }

// A convolution in any number of dimensions. The filter's channels say how many groups there are.
func _convolved(input, filter, strides, padding, format, dilations) {
  x = _toLast(input, format)
  groups = max(1, floorDiv(x.shape[-1], filter.shape[-2]))
  y = __conv(x, filter, _spatial(strides, x, format), _spatial(dilations, x, format), padding, groups)
  emit _fromLast(y, format)
}

/// A convolution of images.
func Conv2D(
  input <?, ?, ?, ?>, filter, strides, padding,
  use_cudnn_on_gpu = true, explicit_paddings = {}, data_format = "NHWC", dilations = 1,
) {
  emit _convolved(input, filter, strides, _margins(padding, explicit_paddings, data_format), data_format, dilations)
}

/// A convolution of volumes.
func Conv3D(input <?, ?, ?, ?, ?>, filter, strides, padding, data_format = "NDHWC", dilations = 1) {
  emit _convolved(input, filter, strides, padding, data_format, dilations)
}

/// A convolution of each channel on its own.
func DepthwiseConv2dNative(
  input, filter <rows, columns, channels, multiplier>, strides, padding,
  explicit_paddings = {}, data_format = "NHWC", dilations = 1,
) {
  kernel = filter.reshaped(to: <rows, columns, 1, channels * multiplier>)
  emit Conv2D(input, kernel, strides, padding, true, explicit_paddings, data_format, dilations)
}

/// The transpose of `Conv2D`, to an input of the shape `input_sizes`.
func Conv2DBackpropInput(
  input_sizes, filter, out_backprop, strides, padding,
  use_cudnn_on_gpu = true, explicit_paddings = {}, data_format = "NHWC", dilations = 1,
) {
  y = _toLast(out_backprop, data_format)
  sizes = __known(input_sizes)
  if sizes.count != 4 { __decline() }
  space = if data_format == "NCHW" { sizes[2..] } else { sizes[1..3] }
  groups = sizes[_channels(data_format)] / filter.shape[2]
  margins = _margins(padding, explicit_paddings, data_format)
  steps = _spatial(strides, y, data_format)
  x = __convInput(y, filter, space, steps, _spatial(dilations, y, data_format), margins, groups)
  emit _fromLast(x, data_format)
}

/// The greatest of each window.
func MaxPool(input, ksize, strides, padding, explicit_paddings = {}, data_format = "NHWC") {
  x = _toLast(input, data_format)
  margins = _margins(padding, explicit_paddings, data_format)
  pooled = nn.maxPool(x, _spatial(ksize, x, data_format), _spatial(strides, x, data_format), margins)
  emit _fromLast(pooled, data_format)
}

/// The mean of each window, in which padding does not count.
func AvgPool(value, ksize, strides, padding, data_format = "NHWC") {
  x = _toLast(value, data_format)
  pooled = nn.averagePool(x, _spatial(ksize, x, data_format), _spatial(strides, x, data_format), padding)
  emit _fromLast(pooled, data_format)
}

/// Batch normalisation by given statistics, as `:y`. With `is_training` it runs in TensorFlow.
func FusedBatchNormV3(
  x, scale, offset, mean, variance,
  epsilon = 1e-4, exponential_avg_factor = 1, data_format = "NHWC", is_training = true,
) {
  if is_training { __decline() }
  centred = scale.dtype(_toLast(x, data_format)) - mean
  emit y = _fromLast(x.dtype(centred * (scale * Rsqrt(variance + epsilon)) + offset), data_format)
  emit batch_mean = mean
  emit batch_variance = variance
  emit reserve_space_1 = mean
  emit reserve_space_2 = variance
  emit reserve_space_3 = float32(0)
}

// Every draw comes from the program's one random stream.
func _refuseSeed(isSeeded) {
  if isSeeded {
    __error("a draw cannot have a seed of its own", hint: "leave it out, and seed the whole program with `--seed`")
  }
}

/// Floats in [0, 1).
func RandomUniform(shape, dtype = float32, seed = 0, seed2 = 0) {
  _refuseSeed(seed != 0 || seed2 != 0)
  emit random.uniform(__known(shape), dtype)
}

/// Standard normal floats.
func RandomStandardNormal(shape, dtype = float32, seed = 0, seed2 = 0) {
  _refuseSeed(seed != 0 || seed2 != 0)
  emit random.normal(__known(shape), dtype)
}

/// Standard normal floats between -2 and 2.
func TruncatedNormal(shape, dtype = float32, seed = 0, seed2 = 0) {
  _refuseSeed(seed != 0 || seed2 != 0)
  emit random.truncatedNormal(__known(shape), dtype)
}

/// Integers from `minval` up to, but not including, `maxval`.
func RandomUniformInt(shape, minval, maxval, seed = 0, seed2 = 0) {
  _refuseSeed(seed != 0 || seed2 != 0)
  emit minval + random.integers(__known(shape), maxval - minval, (minval + maxval).dtype)
}
