// Layers: macros that own their weights and emit a function.

/// `x @ w + b`. The weights start normal with variance `1 / inputs`, and the bias at 0.
func Dense[inputs, outputs, dtype = float32] {
  var w dtype<inputs, outputs> = random.normal(<inputs, outputs>, dtype: dtype) / sqrt(inputs)
  var b dtype<outputs> = 0
  emit apply = func(x) { emit x @ w + b }
}

/// `conv2d` from `inputs` channels to `outputs`, with a kernel `w` of `size` and a bias `b`.
func Conv2D[inputs, outputs, size = 3, strides = 1, padding = "SAME", dilations = 1, groups = 1, dtype = float32] {
  shape = _pair(size) + <inputs / groups, outputs>
  var w = random.normal(shape, dtype: dtype) / sqrt(__product(shape[..-1]))
  var b dtype<outputs> = 0
  emit apply = func(x) { emit conv2d(x, w, strides, padding, dilations, groups) + b }
}
