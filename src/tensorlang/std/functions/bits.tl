// Signs, special floats, and the bits of integers.

// The signed integer type that is as wide as `type`.
func _signedType(type) { emit {int8, int16, int32, int64}[log2(__bytes(type))] }

/// Whether each element is NaN.
func isNaN(x) { emit x != x }

/// Whether each element is `inf` or `-inf`.
func isInfinite(x) { emit if x.dtype.is(Floating) { abs(x) == inf } else { x != x } }

/// Whether each element is neither infinite nor NaN.
func isFinite(x) { emit if x.dtype.is(Floating) { abs(x) < inf } else { x == x } }

/// Whether `a` equals `b`, or they are finite and differ by at most `absolute + relative * abs(b)`.
func isClose(a, b, relative = 1e-5, absolute = 1e-8) {
  wide = __widened({a, b})
  emit a == b || (isFinite(b) && abs(wide[0] - wide[1]) <= absolute + relative * abs(wide[1]))
}

/// -1, 0 or 1 as `x` is negative, zero or positive, and NaN for NaN.
func sign(x Number) {
  emit if x.dtype.is(Floating) {
    stopGradient(where(x > 0, 1, where(x < 0, -1, abs(x))))
  } else {
    where(x < 0, x - x - 1, min(x, 1))
  }
}

/// Whether the sign bit is set, as it is for negative numbers and -0.0.
func signBit(x Number) {
  emit if x.dtype.is(Floating) { __bitcast(stopGradient(x), _signedType(x.dtype)) < 0 } else { x < 0 }
}

/// The magnitude of `a` with the sign of `b`.
func copySign(a, b) { emit _inFloats[func(a, b) { emit where(signBit(a) == signBit(b), a, -a) }](a, b) }

/// The float that follows `x` in the direction of `toward`. Its derivative is zero.
func nextAfter(x Number, toward Number) {
  both = stopGradient(__unified({x, toward}, true))
  x = both[0]
  toward = both[1]
  integer = _signedType(x.dtype)
  stepped = __bitcast(__bitcast(x, integer) + where((toward > x) == (x > 0), integer(1), -1), x.dtype)
  least = __bitcast(integer(1), x.dtype)
  moved = where(x == 0, where(toward > 0, least, -least), stepped)
  emit where(isNaN(x) || isNaN(toward), nan, where(x == toward, toward, moved))
}

/// The bits that are set in both of two integers, or `bool`s.
func bitwiseAnd(a, b) { emit __and(a, b) }

/// The bits that are set in either of two integers, or `bool`s.
func bitwiseOr(a, b) { emit __or(a, b) }

/// The bits that are set in just one of two integers, or `bool`s.
func bitwiseXor(a, b) { emit __xor(a, b) }

/// An integer, or a `bool`, with every bit flipped.
func bitwiseNot(x) { emit __not(x) }

// Whether a shift is of one weak number by another, and so exact.
func _isExactShift(x, by) { emit if __kind(x) == "number" && __kind(by) == "number" { by >= 0 } else { false } }

/// `x` with its bits moved `by` places up. A count that is negative, or at least the width, shifts every bit out.
func shiftLeft(x Integral, by Integral) {
  emit if _isExactShift(x, by) {
    x * 2 ** by
  } else {
    shifted = __shift_left(x, by)
    where(by >= 0 && by < shifted.dtype.bitCount, shifted, 0)
  }
}

/// `x` with its bits moved `by` places down, keeping its sign. Counts out of range are as for `shiftLeft`.
func shiftRight(x Integral, by Integral) {
  emit if _isExactShift(x, by) {
    floorDiv(x, 2 ** by)
  } else {
    shifted = __shift_right(x, by)
    width = shifted.dtype.bitCount
    where(by >= 0 && by < width, shifted, __shift_right(__shift_right(shifted.dtype(x), width - 1), 1))
  }
}
