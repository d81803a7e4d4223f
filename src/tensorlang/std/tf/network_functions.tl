// The functions of TensorFlow's `nn`, where their names or arguments are not those of an op.

/// `Conv2D`. Strides and dilations may also be one number, or one for each spatial axis.
func conv2d(
  input, filters = false, strides = 1, padding = "SAME",
  data_format = "NHWC", dilations = 1, filter = filters, use_cudnn_on_gpu = true,
) {
  if !_given(filter) { __error("`conv2d` needs a `filter`") }
  emit Conv2D(input, filter, strides, padding, data_format: data_format, dilations: dilations)
}

/// `DepthwiseConv2dNative`.
depthwise_conv2d = DepthwiseConv2dNative

/// The transpose of `conv2d`.
func conv2d_transpose(input, filters, output_shape, strides, padding = "SAME", data_format = "NHWC") {
  emit Conv2DBackpropInput(output_shape, filters, input, strides, padding, data_format: data_format)
}

/// `MaxPool`.
func max_pool(value, ksize, strides, padding, data_format = "NHWC") {
  emit MaxPool(value, ksize, strides, padding, data_format: data_format)
}

/// `Softmax` along any axis.
func softmax(logits, axis = -1) { emit __moveAxis(Softmax(__moveAxis(logits, axis, -1)), -1, axis) }

/// `LogSoftmax` along any axis.
func log_softmax(logits, axis = -1) { emit __moveAxis(LogSoftmax(__moveAxis(logits, axis, -1)), -1, axis) }

/// `x * sigmoid(x)`.
func silu(features) { emit nn.silu(features) }

/// The Gaussian error linear unit, exact or in its tanh form.
func gelu(features, approximate = false) {
  emit if approximate { nn.gelu(features) } else { features * (1 + erf(features / sqrt(2))) / 2 }
}

/// Keeps each element with probability `keep_prob`, as in TensorFlow 1, or drops it with probability `rate`.
func dropout(x, keep_prob = false, rate = false, noise_shape = x.shape, seed = false) {
  _refuseSeed(_given(seed))
  if _given(keep_prob) == _given(rate) { __error("give either `keep_prob` or `rate`") }
  keep = if _given(rate) { 1 - rate } else { keep_prob }
  share = __require(float32(keep), keep > 0 && keep <= 1, "the share to keep must be above 0 and at most 1, not", keep)
  emit where(random.uniform(__known(noise_shape)) < share, x / x.dtype(keep), 0)
}

/// The rows of `params` at `ids`.
func embedding_lookup(params, ids) { emit Gather(params, ids) }

/// `x`, scaled to a length of 1 along some axes.
func l2_normalize(x, axis = false, epsilon = 1e-12) { emit x * Rsqrt(max(Sum(x * x, axis, true), epsilon)) }

/// The `:mean` and the `:variance` along some axes.
func moments(x, axes, keepdims = false, keep_dims = keepdims) {
  emit mean = Mean(x, axes, keep_dims)
  emit variance = tf.reduce_variance(x, axes, keep_dims)
}

/// `x`, normalised by given statistics, scaled and offset.
func batch_normalization(x, mean, variance, offset, scale, variance_epsilon) {
  emit (x - mean) * (scale * Rsqrt(variance + variance_epsilon)) + offset
}

/// Each row's loss against probabilities.
func softmax_cross_entropy_with_logits(labels, logits) { emit SoftmaxCrossEntropyWithLogits(logits, labels):loss }

/// Each row's loss against a class.
func sparse_softmax_cross_entropy_with_logits(labels, logits) {
  emit SparseSoftmaxCrossEntropyWithLogits(logits, labels):loss
}

/// Each element's loss against a probability.
func sigmoid_cross_entropy_with_logits(labels, logits) {
  if labels.shape != logits.shape { __error("the labels must be", logits.shape, "not", labels.shape) }
  positive = logits >= 0 // The large terms cancel first, which keeps a small loss. `abs` would have no slope at 0.
  emit where(positive, logits, 0) - logits * labels + nn.softplus(where(positive, -logits, logits))
}
