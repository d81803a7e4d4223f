// ONNX's reductions, and its other ops along an axis.

// `f` is given a tensor and the axes to keep with size 1.
func _reduction[f](x, axes, keepdims, noop) {
  along = __axes(_listOr(axes, if noop == 0 { indices(x.rank) } else { {} }), x.rank)
  y = x.dtype(f(x, along))
  emit if keepdims == 0 { y.reshaped(to: __reducedShape(x, false, along)) } else { y }
}

// Floats of at least 32 bits, which hold an integer's value if any type does.
func _real(x) { emit if x.dtype.is(Floating) { _wide(x) } else { float64(x) } }

// `x.logSumExp(axes)`, with the greatest term's 1 kept out of the sum, so that a result near 0 is accurate too.
func _logSumExp(x, axes) {
  greatest = stopGradient(x.max(axes))
  shift = where(abs(greatest) < inf, greatest, 0)
  leads = x.dtype(x == shift)
  emit shift + log1p((exp(x - shift) - leads).sum(axes) + (leads.sum(axes) - 1))
}

func _ReduceSum[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit x.sum(along) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceMean[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit _real(x).mean(along) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceProd[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit x.product(along) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceMax[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit x.max(along) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceMin[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit x.min(along) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceL1[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit abs(x).sum(along) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceL2[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit _root(_real(x).squared().sum(along)) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceSumSquare[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit x.squared().sum(along) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceLogSum[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit log(_real(x).sum(along)) }](x, axes, keepdims, noop_with_empty_axes)
}

func _ReduceLogSumExp[keepdims, axes = false, noop_with_empty_axes = 0](x) {
  emit _reduction[func(x, along) { emit _logSumExp(_real(x), along) }](x, axes, keepdims, noop_with_empty_axes)
}

// `f` gives the first position of an extreme along an axis, which it keeps.
func _position[f](x, axis, keepdims, last) {
  at = int64(if last == 0 { f(x, axis) } else { x.shape[axis] - 1 - f(x.reversed(alongAxes: axis), axis) })
  emit if keepdims == 0 { at.reshaped(to: __reducedShape(x, false, axis)) } else { at }
}

func _ArgMax[axis, keepdims, select_last_index = 0](x) {
  emit _position[func(x, axis) { emit x.argmax(axis) }](x, axis, keepdims, select_last_index)
}

func _ArgMin[axis, keepdims, select_last_index = 0](x) {
  emit _position[func(x, axis) { emit x.argmin(axis) }](x, axis, keepdims, select_last_index)
}

// Before opset 10 the count is the attribute `k`.
func _TopK[axis, k = false, K = k, largest = 1, sorted = 1](x) {
  count = _one(K)
  at = if largest == 0 { _part(x.argsort(axis), _axis(x, axis), 0, count) } else { x.topK(count, axis):indices }
  emit values = x.taken(at, axis)
  emit positions = int64(at)
}

func _running(x, combine, along, exclusive, reverse) {
  axis = _axis(x, _one(along))
  turned = if reverse == 0 { {} } else { {axis} }
  forward = x.reversed(alongAxes: turned)
  terms = if exclusive == 0 {
    forward
  } else {
    longer = concat({__identity(combine, x.dtype).broadcasted(to: _resized(x.shape, axis, 1)), forward}, axis)
    _part(longer, axis, 0, x.shape[axis])
  }
  emit _cumulate(terms, combine, axis).reversed(alongAxes: turned)
}

func _CumSum[axis, exclusive, reverse](x) { emit _running(x, "add", axis, exclusive, reverse) }
func _CumProd[axis, exclusive, reverse](x) { emit _running(x, "mul", axis, exclusive, reverse) }

// `f` works on the last axis. Before opset 13, these ops take all of the axes from `axis` on as one.
func _alongAxis[f](x, along, opset) {
  axis = _axis(x, along)
  emit if opset < 13 { f(x.reshaped(to: x.shape[..axis] + <__product(x.shape[axis..])>)).reshaped(to: x.shape) }
    else { f(x.movingAxis(axis, -1)).movingAxis(-1, axis) }
}

// In half precision, ONNX's definition rounds after each step.
func _softmax(x) {
  emit if x.dtype.bitCount > 16 {
    nn.softmax(x)
  } else {
    powers = exp(x - stopGradient(x.max(alongAxes: -1)))
    powers / powers.sum(alongAxes: -1)
  }
}

func _logSoftmax(x) {
  shifted = _wide(x) - stopGradient(_wide(x).max(alongAxes: -1))
  emit x.dtype(shifted - _logSumExp(shifted, -1))
}

func _Softmax[axis, opset](x) { emit _alongAxis[_softmax](x, axis, opset) }
func _LogSoftmax[axis, opset](x) { emit _alongAxis[_logSoftmax](x, axis, opset) }

func _Hardmax[axis, opset](x) {
  emit _alongAxis[func(x) { emit oneHot(x.argmax(squeezingAxes: -1), x.shape[-1], x.dtype) }](x, axis, opset)
}
