// Random draws. Each gives fresh values every time that it is evaluated.

// The top bits as a fraction in [0, 1), as many as `dtype` holds exactly.
func _fraction(bits, dtype) {
  if !dtype.is(Floating) { __error("this draw gives floats, not", dtype, hint: "use `random.integers`") }
  count = if dtype == float64 { 53 } else if dtype == float32 { 24 } else if dtype == float16 { 11 } else { 8 }
  top = __shift_right(bits, 64 - count)
  emit dtype(if dtype == float64 { int64(top) } else { int32(top) }) * 2 ** -count
}

/// Floats from 0 up to, but not including, 1.
func uniform(shape = <>, dtype = float32) { emit _fraction(__randomBits(shape), dtype) }

/// Normal floats with mean 0 and variance 1.
func normal(shape = <>, dtype = float32) {
  // The Box-Muller transform. Below float64, one draw has bits enough for both of its fractions.
  bits = __randomBits(shape)
  wide = if dtype.is(Floating) && dtype != float64 { float32 } else { dtype }
  turn = _fraction(if dtype == float64 { __randomBits(shape) } else { __shift_left(bits, 32) }, wide)
  emit dtype(sqrt(-2 * log(1 - _fraction(bits, wide))) * cos(2 * pi * turn))
}

/// Standard normal floats, limited to those between -2 and 2.
func truncatedNormal(shape = <>, dtype = float32) {
  // Solve erf(z) = target by Newton's method, which approaches it from the side of 0.
  wide = if dtype.is(Floating) && dtype != float64 { float32 } else { dtype }
  target = (2 * uniform(shape, wide) - 1) * erf(sqrt(2))
  slope = 2 / sqrt(pi)
  r = for i in indices(if dtype == float64 { 7 } else { 5 }); z = target / slope {
    emit z = z - (erf(z) - target) * exp(z * z) / slope
  }
  emit dtype(max(-2, min(2, sqrt(2) * r:z)))
}

/// Integers from 0 up to, but not including, `below`.
func integers(shape, below Integral, dtype = int32) {
  if !dtype.is(Integral) { __error("this draw gives integers, not", dtype) }
  if __isWeak(below) && below.rank == 0 {
    if below < 1 { __error("`below` must be positive, not", below) }
    last = dtype(below - 1) // an error if it does not fit
  }
  limit = if __isWeak(below) {
    uint64(below)
  } else {
    fits = below > 0 && uint64(below) - 1 <= uint64(__identity("min", dtype))
    __require(uint64(below), fits, "cannot draw", dtype, "below", below)
  }
  emit dtype(__randomBits(shape) % limit)
}

/// The numbers from 0 to `n` - 1, in a random order.
func permutation(n, dtype = int32) { emit dtype(__argsort(__randomBits(<n>))) }

/// Positions along the last axis of `logits`, drawn with the probabilities `nn.softmax(logits)`. `shape` is that of
/// the result, and the other axes of `logits` broadcast to it.
func categorical(logits Number, shape = logits.shape[.._axis(logits, -1)]) {
  // The greatest of the logits plus Gumbel noise. The noise is finite, so a logit of -inf is never drawn.
  wide = _wide(logits).broadcasted(to: __asShape(shape) + logits.shape[-1..])
  noise = -log(-log1p(-max(uniform(wide.shape, wide.dtype), wide.dtype.epsilon / 4)))
  emit (wide - wide.max(alongAxes: -1) + noise).argmax(squeezingAxes: -1)
}
