// Convolution and pooling, over <batch, height, width, channels>.

/// Convolve with a kernel of <height, width, channels / groups, outputs>. `padding` is "SAME", "VALID" or numbers.
func conv2d(x <?, ?, ?, ?>, w <?, ?, ?, ?>, strides = 1, padding = "SAME", dilations = 1, groups = 1) {
  emit __conv(x, w, strides, dilations, padding, groups)
}

// One number for both spatial axes, or a list of two.
func _pair(sizes) {
  sizes = __asShape(sizes)
  emit if sizes.count == 1 { sizes + sizes } else { sizes }
}

/// The greatest element of each window of `size`, `strides` apart.
func maxPool(x <batch, height, width, channels>, size = 2, strides = size, padding = "VALID") {
  margins = __padding(x.shape, size, strides, 1, padding)
  size = _pair(size)
  shape = <batch, height + margins[0][0] + margins[0][1], width + margins[1][0] + margins[1][1], channels>
  x = __pad(x, __identity("max", x.dtype), <0, margins[0][0], margins[1][0], 0>, shape)
  emit if size == _pair(strides) {
    rows = floorDiv(shape[1], size[0])
    columns = floorDiv(shape[2], size[1])
    x[.., ..rows * size[0], ..columns * size[1]]
    ^.reshaped(to: <batch, rows, size[0], columns, size[1], channels>).max(squeezingAxes: {2, 4})
  } else {
    __windows(x, size, strides, 1, "VALID").max(squeezingAxes: {3, 4})
  }
}
