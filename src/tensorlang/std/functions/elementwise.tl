// Functions of each element on its own.

/// The absolute value. Its slope at 0 is 0.
func abs(x) { emit __abs(x) }

/// e to the power `x`.
func exp(x) { emit __exp(x) }

/// `exp(x) - 1`, accurate near 0.
func expm1(x) { emit __expm1(x) }

/// The natural logarithm.
func log(x) { emit __log(x) }

/// `log(1 + x)`, accurate near 0.
func log1p(x) { emit __log1p(x) }

/// The square root.
func sqrt(x) { emit __sqrt(x) }

/// The sine of an angle in radians.
func sin(x) { emit __sin(x) }

/// The cosine of an angle in radians.
func cos(x) { emit __cos(x) }

/// The hyperbolic tangent.
func tanh(x) { emit __tanh(x) }

/// The error function.
func erf(x) { emit __erf(x) }

/// The angle of the point (`x`, `y`), from -pi to pi.
func atan2(y, x) { emit __atan2(y, x) }

/// The greatest whole number that is not above `x`.
func floor(x) { emit if x.dtype.is(Integral) { x } else { __floor(x) } }

/// The least whole number that is not below `x`.
func ceil(x) { emit if x.dtype.is(Integral) { x } else { __ceil(x) } }

/// The nearest whole number. Halves go to the even one.
func round(x) { emit if x.dtype.is(Integral) { x } else { __round(x) } }

/// `x` without its fraction.
func trunc(x) { emit if x.dtype.is(Integral) { x } else { __trunc(x) } }

/// `a ** b`.
func pow(a, b) { emit a ** b }

/// `a / b`, rounded down. An integer divisor of zero is a run-time error.
func floorDiv(a, b) { emit __floor_div(a, b) }

/// The greater of two, or NaN if either is.
func max(a, b) { emit __max(a, b) }

/// The lesser of two, or NaN if either is.
func min(a, b) { emit __min(a, b) }

/// Halfway between two.
func mean(a, b) { emit a * 0.5 + b * 0.5 }

/// `a` where `condition` is true, and `b` elsewhere. The side not chosen adds nothing to a gradient.
func where(condition, a, b) { emit __select(condition, a, b) }

/// `x`, with a derivative of zero.
func stopGradient(x) { emit __stopGradient(x) }

/// `x`, raised to at least `low` and then lowered to at most `high`. Either limit may be left out.
func clip(x, low = false, high = false) {
  raised = if _given(low) { max(x, low) } else { x }
  emit if _given(high) { min(raised, high) } else { raised }
}
