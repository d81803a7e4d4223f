// Reductions. Each reduces every axis, or keeps `alongAxes` with size 1, or drops `squeezingAxes`.

func _reduce(x, combine, alongAxes, squeezingAxes) {
  reduced = __reduce(x, combine, __reducedAxes(x, alongAxes, squeezingAxes))
  emit __reshape(reduced, __reducedShape(x, alongAxes, squeezingAxes))
}

func _reducedCount(x, alongAxes, squeezingAxes) {
  emit __product(for axis in __reducedAxes(x, alongAxes, squeezingAxes) { yield x.shape[axis] })
}

/// The sum. That of `bool` is an `int32` count.
func sum(x, alongAxes = false, squeezingAxes = false) { emit _reduce(_counted(x), "add", alongAxes, squeezingAxes) }

/// The product.
func product(x, alongAxes = false, squeezingAxes = false) { emit _reduce(_counted(x), "mul", alongAxes, squeezingAxes) }

/// The mean. That of integers or `bool` is `float32`.
func mean(x, alongAxes = false, squeezingAxes = false) {
  total = _reduce(_wide(x), "add", alongAxes, squeezingAxes)
  emit _floatType(x)(total / _reducedCount(x, alongAxes, squeezingAxes))
}

/// The mean squared distance from the mean.
func variance(x, alongAxes = false, squeezingAxes = false) {
  centred = _wide(x) - _wide(x).mean(__reducedAxes(x, alongAxes, squeezingAxes))
  emit _floatType(x)((centred * centred).mean(alongAxes, squeezingAxes))
}

/// The greatest element, or NaN if there is one.
func max(x, alongAxes = false, squeezingAxes = false) {
  emit _reduce(x, if x.dtype == bool { "or" } else { "max" }, alongAxes, squeezingAxes)
}

/// The least element, or NaN if there is one.
func min(x, alongAxes = false, squeezingAxes = false) {
  emit _reduce(x, if x.dtype == bool { "and" } else { "min" }, alongAxes, squeezingAxes)
}

/// Whether any element is true.
func any(x, alongAxes = false, squeezingAxes = false) { emit _reduce(bool(x), "or", alongAxes, squeezingAxes) }

/// Whether every element is true.
func all(x, alongAxes = false, squeezingAxes = false) { emit _reduce(bool(x), "and", alongAxes, squeezingAxes) }

// The first position at which `x` is its extreme by `combine`, counted through the reduced axes in order.
func _firstExtreme(x, combine, alongAxes, squeezingAxes) {
  x = _counted(x)
  axes = __reducedAxes(x, alongAxes, squeezingAxes)
  count = _reducedCount(x, alongAxes, squeezingAxes)
  if count == 0 { __error("there is no extreme among the 0 elements along the axes", axes, "of", x.shape) }
  shape = for axis, size in x.shape { yield if __contains(axes, axis) { size } else { 1 } }
  found = x == _reduce(x, combine, axes, false)
  found = if x.dtype.is(Floating) { found || x != x } else { found }
  emit _reduce(where(found, range(count).reshaped(to: shape), count - 1), "min", alongAxes, squeezingAxes)
}

/// The position of the first greatest element, as `int32`.
func argmax(x, alongAxes = false, squeezingAxes = false) { emit _firstExtreme(x, "max", alongAxes, squeezingAxes) }

/// The position of the first least element, as `int32`.
func argmin(x, alongAxes = false, squeezingAxes = false) { emit _firstExtreme(x, "min", alongAxes, squeezingAxes) }

/// `log(exp(x).sum())`, without overflow.
func logSumExp(x, alongAxes = false, squeezingAxes = false) {
  greatest = stopGradient(_wide(x).max(__reducedAxes(x, alongAxes, squeezingAxes)))
  shift = where(abs(greatest) < inf, greatest, 0)
  total = exp(_wide(x) - shift).sum(alongAxes, squeezingAxes)
  emit _floatType(x)(log(total) + shift.reshaped(to: total.shape))
}

/// Running totals along one axis, each including its own element.
func cumulativeSum(x, alongAxis = 0) {
  emit __moveAxis(__cumulate(__moveAxis(_counted(x), alongAxis, -1), "add"), -1, alongAxis)
}
