// ONNX's ops on quantised integers.

// A scale or a zero point in a shape that broadcasts to `x`: there is one in all, or one for each position or block
// along `axis`.
func _spread(value, x, axis, block) {
  emit if value.scalarCount == 1 { value.reshaped(to: <>) }
    else if block == 0 { value.reshaped(to: _resized(_repeated(1, x.rank), _axis(x, axis), x.shape[axis])) }
    else { _part(value.repeated(block, axis), _axis(x, axis), 0, x.shape[axis]) }
}

// `x` in steps from `zero`, which gives the type. Converting saturates.
func _quantised(x, zero) { emit zero.dtype(round(_wide(x)) + _wide(x).dtype(zero)) }

func _QuantizeLinear[axis = 1, block_size = 0, output_dtype = 0, precision = 0, saturate = 1](
  x, scale, zero = if output_dtype == 0 { uint8(0) } else { __type(output_dtype)(0) },
) {
  working = if precision == 0 { _floatType(scale) } else { __type(precision) }
  steps = working(x) / working(_spread(scale, x, axis, block_size))
  emit _quantised(steps, _spread(zero, x, axis, block_size))
}

func _DequantizeLinear[axis = 1, block_size = 0, output_dtype = 0](x, scale, zero = x.dtype(0)) {
  steps = int32(x) - int32(_spread(zero, x, axis, block_size))
  type = if output_dtype == 0 { scale.dtype } else { __type(output_dtype) }
  emit type(steps * _wide(_spread(scale, x, axis, block_size)))
}

func _DynamicQuantizeLinear(x) {
  least = min(x.min(), 0)
  span = max(x.max(), 0) - least
  step = where(span == 0, 1, span / 255)
  start = uint8(round(-least / step))
  emit y = _quantised(x / step, start)
  emit scale = step
  emit zero = start
}

// A vector holds a value for each row of a left operand.
func _byRow(value) { emit if value.rank == 1 && value.scalarCount > 1 { value.expanded(at: 1) } else { value } }

func _MatMulInteger(a, b, aZero = 0, bZero = 0) {
  emit (int32(a) - _byRow(int32(aZero))) @ (int32(b) - int32(bZero))
}

func _QLinearMatMul(a, aScale, aZero, b, bScale, bZero, scale, zero) {
  factor = _byRow(_wide(aScale)) * _wide(bScale) / _byRow(_wide(scale))
  emit _quantised(_MatMulInteger(a, b, aZero, bZero) * factor, _byRow(zero))
}

// Sums of these products are exact in `float64`.
func _ConvInteger[auto_pad, group, kernel_shape = false, strides = false, dilations = false, pads = false](
  x, w, xZero = 0, wZero = 0,
) {
  convolve = _Conv[auto_pad: auto_pad, group: group, strides: strides, dilations: dilations, pads: pads]
  emit int32(convolve(float64(x) - float64(xZero), float64(w) - float64(_spread(wZero, w, 0, 0))))
}

func _QLinearConv[auto_pad, group, kernel_shape = false, strides = false, dilations = false, pads = false](
  x, xScale, xZero, w, wScale, wZero, scale, zero, bias = 0,
) {
  convolve = _ConvInteger[auto_pad: auto_pad, group: group, strides: strides, dilations: dilations, pads: pads]
  sums = convolve(x, w, xZero, wZero)
  emit _quantised((sums + _spread(bias, sums, 1, 0)) * (xScale * _spread(wScale, sums, 1, 0) / scale), zero)
}
