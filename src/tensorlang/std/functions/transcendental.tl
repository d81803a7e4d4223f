// More elementary functions. Each avoids cancellation and overflow, and keeps the sign of zero.

// `f` in floats of at least 32 bits, rounded once at the end. Weak inputs give a weak result.
func _inFloats[f](inputs...) { emit __narrowed(f(__widened(inputs)...), inputs) }

/// `1 / x`.
func reciprocal(x) { emit 1 / x }

/// The tangent of an angle in radians.
func tan(x) { emit _inFloats[func(x) { emit sin(x) / cos(x) }](x) }

func _otherLeg(x) { emit sqrt((1 - x) * (1 + x)) }

/// The angle from -pi / 2 to pi / 2 whose sine is `x`.
func asin(x) { emit _inFloats[func(x) { emit atan2(x, _otherLeg(x)) }](x) }

/// The angle from 0 to pi whose cosine is `x`.
func acos(x) { emit _inFloats[func(x) { emit atan2(_otherLeg(x), x) }](x) }

/// The angle from -pi / 2 to pi / 2 whose tangent is `x`.
func atan(x) { emit atan2(x, 1) }

// `exp(abs(x)) / 2`, which is finite a little further than `exp` is. Beyond 22, `exp(-x)` is lost in rounding.
func _halfExp(x) { emit exp(abs(x) - 2) * (exp(2) / 2) }

func _sinh(x) { emit where(abs(x) < 22, (expm1(x) - expm1(-x)) * 0.5, where(x < 0, -_halfExp(x), _halfExp(x))) }

/// The hyperbolic sine.
func sinh(x) { emit _inFloats[_sinh](x) }

func _cosh(x) { emit where(abs(x) < 22, 1 - expm1(x) * expm1(-x) * 0.5, _halfExp(x)) }

/// The hyperbolic cosine.
func cosh(x) { emit _inFloats[_cosh](x) }

func _asinh(x) {
  size = where(x < 0, -x, x) // `abs` would have no slope at 0
  result = where(size > 2 ** 28, log(size) + log(2), log1p(size * (1 + size / (1 + sqrt(1 + size * size)))))
  emit where(x < 0, -result, result)
}

/// The inverse of `sinh`.
func asinh(x) { emit _inFloats[_asinh](x) }

func _acosh(x) { emit where(x > 2 ** 28, log(x) + log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))) }

/// The inverse of `cosh` that is not negative.
func acosh(x) { emit _inFloats[_acosh](x) }

/// The inverse of `tanh`.
func atanh(x) { emit _inFloats[func(x) { emit (log1p(x) - log1p(-x)) * 0.5 }](x) }

// `ofE` is the logarithm of e. It is written out, since `1 / log(10)` is rounded twice.
func _logarithm[ofE](x) {
  estimate = log(x) * ofE
  whole = round(estimate)
  isPower = abs(estimate - whole) <= 1.25 * x.dtype.epsilon * abs(whole) // as far as rounding lets one tell
  emit estimate + stopGradient(where(isPower, whole - estimate, 0))
}

/// The logarithm to base 2. That of a power of 2 is whole.
func log2(x) { emit _inFloats[_logarithm[ofE: 1.4426950408889634]](x) }

/// The logarithm to base 10. That of a power of 10 is whole.
func log10(x) { emit _inFloats[_logarithm[ofE: 0.4342944819032518]](x) }

// A power of 2, by which scaling is exact, that brings the squares of numbers up to `greatest` into range.
// It never takes them past 1, or the gradient, which divides by it twice, would leave the range on its way.
func _scaleForSquares(greatest) {
  step = greatest.dtype(2.0 ** if greatest.dtype == float64 { 350 } else { 45 })
  leap = step * step
  down = where(greatest > leap, 1 / leap, where(greatest > step, 1 / step, 1))
  emit where(greatest < 1 / leap, leap, where(greatest < 1 / step, step, down))
}

func _hypot(a, b) {
  scale = _scaleForSquares(max(abs(a), abs(b)))
  length = _root((a * scale).squared() + (b * scale).squared()) / scale
  emit where(isInfinite(a) || isInfinite(b), inf, length)
}

/// `sqrt(a * a + b * b)`, without overflow or underflow on the way. Its gradient at (0, 0) is 0.
func hypot(a, b) { emit _inFloats[_hypot](a, b) }

func _logAddExp(a, b) {
  greater = where(a > b, a, b)
  lesser = where(a > b, b, a)
  emit where(a == b && isInfinite(a), mean(a, b), greater + log1p(exp(lesser - greater)))
}

/// `log(exp(a) + exp(b))`, without overflow.
func logAddExp(a, b) { emit _inFloats[_logAddExp](a, b) }
