// Layers: macros that own their weights and emit a function.

// Normal weights that keep the variance of a sum of `inputs` terms.
func _weights(shape, inputs, dtype) { emit random.normal(shape, dtype: dtype) / sqrt(inputs) }

/// `x @ w + b`. The weights start normal with variance `1 / inputs`, and the bias at 0. `bias: false` leaves it out.
func Dense[inputs, outputs, bias = true, dtype = float32] {
  var w = _weights(<inputs, outputs>, inputs, dtype)
  emit if bias {
    var b dtype<outputs> = 0
    func(x) { emit x @ w + b }
  } else {
    func(x) { emit x @ w }
  }
}

/// The row of the table `w` for each integer from 0 to `count` - 1. The rows start normal with deviation `scale`.
func Embedding[count, width, scale = 1, dtype = float32] {
  var w = scale * random.normal(<count, width>, dtype: dtype)
  emit apply = func(tokens Integral) { emit w[_oneOf(tokens, count, "the token", "rows")] }
}

// `numbers` as `int32`, or a run-time error unless each lies from 0 to `count` - 1.
func _oneOf(numbers, count, what, among) {
  wide = if numbers.dtype == int32 { numbers } else { int64(numbers) }
  emit __require(int32(numbers), wide >= 0 && wide < count, what, numbers, "is not one of", count, among)
}

/// Each example of a batch as one row.
func flatten(x) { emit x.reshaped(to: <x.shape[0], __product(x.shape[1..])>) }
