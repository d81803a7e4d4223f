// ONNX's normalisations, and dropout.

func _standardised(x, mean, variance, gain, bias, epsilon) {
  wide = _wide(x).dtype
  emit x.dtype((wide(x) - wide(mean)) * (wide(gain) / sqrt(wide(variance) + epsilon)) + wide(bias))
}

func _BatchNormalization[epsilon, momentum, training_mode = 0](x, gain, bias, mean, variance) {
  y = _last(x)
  others = indices(x.rank - 1)
  emit if training_mode == 0 {
    _first(_standardised(y, mean, variance, gain, bias, epsilon))
  } else {
    centre = _wide(y).mean(squeezingAxes: others)
    spread = _wide(y).variance(squeezingAxes: others)
    blended = func(old, new) { emit old * momentum + old.dtype(new) * (1 - momentum) }
    normalised = _first(_standardised(y, centre, spread, gain, bias, epsilon))
    __bundle(indices(3), {normalised, blended(mean, centre), blended(variance, spread)})
  }
}

func _InstanceNormalization[epsilon](x, gain, bias) {
  y = _last(x)
  emit _first(_standardised(y, _wide(y).mean(_space(x)), _wide(y).variance(_space(x)), gain, bias, epsilon))
}

func _LayerNormalization[axis, epsilon, stash_type](x, gain, bias = false) {
  axes = indices(x.rank)[axis..]
  mean = _wide(x).mean(axes)
  centred = _wide(x) - mean
  scale = 1 / sqrt(centred.squared().mean(axes) + epsilon)
  scaled = x.dtype(centred * scale) * gain
  emit y = if _given(bias) { scaled + bias } else { scaled }
  emit means = __type(stash_type)(mean)
  emit scales = __type(stash_type)(scale)
}

func _LpNormalization[axis, p](x) {
  length = x.norm(alongAxes: axis, order: p)
  emit where(length == 0, 0, x / length)
}

func _LRN[size, alpha, beta, bias](x) {
  before = floorDiv(size - 1, 2)
  squares = _wide(_last(x)).squared()
  sums = __windows(squares.reshaped(to: <-1, x.shape[1], 1>), size, 1, 1, {{before, size - 1 - before}}).sum(2)
  emit _first(x.dtype(_wide(_last(x)) / (bias + alpha / size * sums.reshaped(to: squares.shape)) ** beta))
}

func _Dropout[opset, ratio = 0.5, training_mode = false, seed = 0](x) {
  if _one(training_mode) && _one(ratio) != 0 {
    __error("Dropout in training mode is not supported", hint: "export the model for inference")
  }
  emit y = x
  emit mask = ones(x.shape, if opset < 10 { x.dtype } else { bool })
}
