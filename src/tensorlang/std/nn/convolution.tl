// Convolution, over <batch, length, channels> or <batch, height, width, channels>.

// One number for all `count` spatial axes, or a list with one for each.
func _perAxis(sizes, count) {
  sizes = __asShape(sizes)
  if sizes.count != 1 && sizes.count != count { __error("expected one size, or", count, "of them, not", sizes) }
  emit if sizes.count == 1 { __asShape(_repeated(sizes[0], count)) } else { sizes }
}

/// Convolve with a kernel of <size, channels / groups, outputs>. `padding` is "SAME", "VALID", "CAUSAL" or numbers.
func conv1d(x <?, ?, ?>, w <?, ?, ?>, strides = 1, padding = "SAME", dilations = 1, groups = 1) {
  causal = __kind(padding) == "string" && padding == "CAUSAL"
  margins = if causal { {{(w.shape[0] - 1) * __asShape(dilations)[0], 0}} } else { padding }
  emit __conv(x, w, strides, dilations, margins, groups)
}

/// Convolve with a kernel of <height, width, channels / groups, outputs>. `padding` is "SAME", "VALID" or numbers.
func conv2d(x <?, ?, ?, ?>, w <?, ?, ?, ?>, strides = 1, padding = "SAME", dilations = 1, groups = 1) {
  emit __conv(x, w, strides, dilations, padding, groups)
}

/// The transpose of `conv1d` or `conv2d` with the same arguments, so `w` is <size..., outputs / groups, channels>.
/// "SAME" multiplies each spatial size by its stride. Other padding gives the least size that convolves to that of `x`.
func convTransposed(x, w, strides = 1, padding = "SAME", dilations = 1, groups = 1) {
  if x.rank < 3 || w.rank != x.rank { __error("cannot convolve", x.shape, "with", w.shape) }
  steps = _perAxis(strides, x.rank - 2)
  gaps = _perAxis(dilations, x.rank - 2)
  spans = for axis, size in x.shape[1..-1] { yield (size - 1) * steps[axis] + (w.shape[axis] - 1) * gaps[axis] + 1 }
  space = if __kind(padding) == "string" && padding == "SAME" {
    for axis, size in x.shape[1..-1] { yield size * steps[axis] }
  } else {
    margins = __padding(<1> + __asShape(spans) + <1>, w.shape[..-2], strides, dilations, padding)
    for axis, span in spans { yield span - margins[axis][0] - margins[axis][1] }
  }
  emit __convInput(x, w, space, strides, dilations, padding, groups)
}

func _Convolution[f, taps, inputs, outputs, strides, padding, dilations, groups, transposed, bias, dtype] {
  if groups < 1 || inputs % groups != 0 || outputs % groups != 0 {
    __error(inputs, "inputs and", outputs, "outputs do not both split into", groups, "groups")
  }
  channels = if transposed { <outputs / groups, inputs> } else { <inputs / groups, outputs> }
  // Of a transposed kernel's taps, one in each stride reaches a given output.
  reach = if transposed { max(1, __product(taps) / __product(_perAxis(strides, taps.count))) } else { __product(taps) }
  var w = _weights(taps + channels, reach * inputs / groups, dtype)
  convolve = if transposed { convTransposed } else { f }
  emit if bias {
    var b dtype<outputs> = 0
    func(x) { emit convolve(x, w, strides, padding, dilations, groups) + b }
  } else {
    func(x) { emit convolve(x, w, strides, padding, dilations, groups) }
  }
}

/// `conv1d`, or `convTransposed`, from `inputs` channels to `outputs`, with a kernel `w` of `size` and a bias `b`.
func Conv1D[
  inputs, outputs, size = 3, strides = 1, padding = "SAME", dilations = 1, groups = 1,
  transposed = false, bias = true, dtype = float32,
] {
  emit _Convolution[
    f: conv1d, taps: _perAxis(size, 1), inputs: inputs, outputs: outputs, strides: strides, padding: padding,
    dilations: dilations, groups: groups, transposed: transposed, bias: bias, dtype: dtype,
  ]
}

/// `conv2d`, or `convTransposed`, from `inputs` channels to `outputs`, with a kernel `w` of `size` and a bias `b`.
func Conv2D[
  inputs, outputs, size = 3, strides = 1, padding = "SAME", dilations = 1, groups = 1,
  transposed = false, bias = true, dtype = float32,
] {
  emit _Convolution[
    f: conv2d, taps: _perAxis(size, 2), inputs: inputs, outputs: outputs, strides: strides, padding: padding,
    dilations: dilations, groups: groups, transposed: transposed, bias: bias, dtype: dtype,
  ]
}
