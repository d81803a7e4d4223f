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

/// The sum of squared distances from the mean, over the count less `correction`. A correction of 1 is Bessel's.
func variance(x, alongAxes = false, squeezingAxes = false, correction Number<> = 0) {
  centred = _wide(x) - _wide(x).mean(__reducedAxes(x, alongAxes, squeezingAxes))
  count = _reducedCount(x, alongAxes, squeezingAxes)
  freedom = if __kind(correction) == "number" && correction == 0 { count } else { max(count - correction, 0) }
  emit _floatType(x)((centred * centred).sum(alongAxes, squeezingAxes) / freedom)
}

// The square root, with a slope of 0 at 0.
func _root(x) { emit where(x == 0, 0, sqrt(x)) }

/// The square root of `variance`. Its gradient is 0 where it is 0.
func standardDeviation(x, alongAxes = false, squeezingAxes = false, correction = 0) {
  emit _floatType(x)(_root(_wide(x).variance(alongAxes, squeezingAxes, correction)))
}

/// The length `(abs(x) ** order).sum() ** (1 / order)`, without overflow on the way. The orders `inf` and `-inf` give
/// the greatest and the least magnitude, and 0 counts what is not zero. Its gradient is 0 where it is 0.
func norm(x Number, alongAxes = false, squeezingAxes = false, order = 2) {
  if __kind(order) != "number" { __error("`order` must be a number that is known at compile time, not", order) }
  sizes = abs(_wide(x))
  length = if order == 0 {
    x.nonzeroCount(alongAxes, squeezingAxes)
  } else if order == 1 {
    sizes.sum(alongAxes, squeezingAxes)
  } else if order == -inf {
    sizes.min(alongAxes, squeezingAxes)
  } else if order == inf {
    greatest = sizes.max(alongAxes, squeezingAxes)
    where(greatest < 0, 0, greatest) // that of no elements is -inf
  } else if order == 2 {
    scale = _scaleForSquares(stopGradient(sizes.max(__reducedAxes(x, alongAxes, squeezingAxes))))
    total = (_wide(x) * scale).squared().sum(alongAxes, squeezingAxes)
    _root(total) / scale.reshaped(to: total.shape)
  } else {
    axes = __reducedAxes(x, alongAxes, squeezingAxes)
    extreme = stopGradient(if order > 0 { sizes.max(axes) } else { sizes.min(axes) })
    scale = where(extreme > 0 && extreme < inf, extreme, 1)
    // Squaring `x` itself keeps the curvature at a zero element, which `abs` would lose.
    total = ((if order % 2 == 0 { _wide(x) } else { sizes }) / scale) ** order -> .sum(alongAxes, squeezingAxes)
    where(order > 0 && total == 0, 0, total ** (1 / order)) * scale.reshaped(to: total.shape)
  }
  emit _floatType(x)(length)
}

/// How many elements are not zero, as `int32`.
func nonzeroCount(x, alongAxes = false, squeezingAxes = false) { emit bool(x).sum(alongAxes, squeezingAxes) }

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
