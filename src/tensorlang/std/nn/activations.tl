// Activations, and dropout.

/// `x` where it is positive, and 0 elsewhere. Its slope at 0 is 0, and NaN stays NaN.
func relu(x) { emit where(x <= 0, 0, x) }

/// `x` where it is positive, and `slope * x` elsewhere.
func leakyRelu(x, slope = 0.01) { emit where(x > 0, x * 1.0, slope * x) }

/// `x` where it is positive, and `scale * (exp(x) - 1)` elsewhere.
func elu(x, scale = 1) { emit where(x > 0, x * 1.0, scale * expm1(where(x > 0, 0, x))) }

/// `1 / (1 + exp(-x))`.
func sigmoid(x) { emit __sigmoid(x) }

/// `log(1 + exp(x))`, without overflow.
func softplus(x) {
  // With `max` and `abs` in place of `where`, the derivatives at 0 would be wrong.
  emit where(x > 0, x, 0) + log1p(exp(where(x > 0, -x, x)))
}

/// `log(sigmoid(x))`, without underflow.
func logSigmoid(x) { emit -softplus(-1.0 * x) }

/// `x * sigmoid(x)`, also called swish.
func silu(x) { emit x * sigmoid(x) }

/// The Gaussian error linear unit, in its tanh form.
func gelu(x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  scale = 2 * sqrt(2 / pi)
  x = x * 1.0
  emit x * sigmoid(x * (scale + scale * 0.044715 * (x * x)))
}

func _shifted(x) { emit _wide(x) - stopGradient(_wide(x).max(alongAxes: -1)) }

/// `exp(x)`, scaled to sum to 1 along the last axis.
func softmax(x) {
  powers = exp(_shifted(x))
  emit _floatType(x)(powers * (1 / powers.sum(alongAxes: -1)))
}

/// `log(softmax(x))`, without underflow.
func logSoftmax(x) {
  shifted = _shifted(x)
  emit _floatType(x)(shifted - log(exp(shifted).sum(alongAxes: -1)))
}

/// In training, `x` with each element zeroed with probability `rate` and the rest scaled up. Otherwise `x`.
func dropout(x, rate = 0.5) {
  if __isWeak(rate) && (rate < 0 || rate > 1) { __error("a dropout rate lies between 0 and 1, not", rate) }
  emit if training { where(random.uniform(x.shape) >= float32(rate), x / _floatType(x)(1 - rate), 0) } else { x }
}
