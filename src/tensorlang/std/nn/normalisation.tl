// Normalisation, with the channels along the last axis.

/// `x` with mean 0 and variance 1 along the last axis, times `gain`, plus `bias`.
func layerNorm(x, gain, bias, epsilon = 1e-5) {
  centred = _wide(x) - _wide(x).mean(alongAxes: -1)
  scale = 1 / sqrt(centred.squared().mean(alongAxes: -1) + epsilon)
  emit _floatType(x)(centred * scale) * gain + bias
}

/// `x` with mean square 1 along the last axis, times `gain`.
func rmsNorm(x, gain, epsilon = 1e-5) {
  scale = 1 / sqrt(_wide(x).squared().mean(alongAxes: -1) + epsilon)
  emit _floatType(x)(_wide(x) * scale) * gain
}

// Broadcasting would let one channel pass for any number of them.
func _withChannels(x, channels) {
  if x.rank == 0 || x.shape[-1] != channels {
    __error("expected", channels, "channels along the last axis of", x.shape)
  }
  emit x
}

/// `layerNorm` with its own `gain`, which starts at 1, and `bias`, which starts at 0.
func LayerNorm[channels, epsilon = 1e-5, dtype = float32] {
  var gain dtype<channels> = 1
  var bias dtype<channels> = 0
  emit apply = func(x) { emit layerNorm(_withChannels(x, channels), gain, bias, epsilon) }
}

/// `rmsNorm` with its own `gain`, which starts at 1.
func RMSNorm[channels, epsilon = 1e-5, dtype = float32] {
  var gain dtype<channels> = 1
  emit apply = func(x) { emit rmsNorm(_withChannels(x, channels), gain, epsilon) }
}

/// Each channel with mean 0 and variance 1, times `gain`, plus `bias`. Training uses the batch's statistics, and
/// blends them into the states `mean` and `variance`, which keep the share `momentum`. Other calls use those states.
func BatchNorm[channels, momentum = 0.9, epsilon = 1e-5, dtype = float32] {
  var gain dtype<channels> = 1
  var bias dtype<channels> = 0
  state mean = _wide(zeros(<channels>, dtype))
  state variance = _wide(ones(<channels>, dtype))
  emit apply = func(x) {
    wide = _wide(_withChannels(x, channels))
    others = indices(x.rank - 1)
    measures = training && x.scalarCount != 0
    centre = if measures { wide.mean(squeezingAxes: others) } else { mean }
    spread = if measures { (wide - centre).squared().mean(squeezingAxes: others) } else { variance }
    if measures {
      mean = momentum * mean + (1 - momentum) * stopGradient(centre)
      variance = momentum * variance + (1 - momentum) * stopGradient(spread)
    }
    emit _floatType(x)((wide - centre) * (_wide(gain) / sqrt(spread + epsilon))) + bias
  }
}
