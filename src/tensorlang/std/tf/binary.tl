// Ops on the matching elements of several tensors.

/// The sum.
func Add(x, y) { emit x + y }

/// `Add`.
func AddV2(x, y) { emit x + y }

/// The difference.
func Sub(x, y) { emit x - y }

/// The product.
func Mul(x, y) { emit x * y }

/// The quotient of floats.
func RealDiv(x, y) { emit x / y }

/// The quotient, rounded down. That of floats is `floor(x / y)`, so 1 holds ten of 0.1.
func FloorDiv(x, y) { emit if (x * y).dtype.is(Floating) { floor(x / y) } else { floorDiv(x, y) } }

/// The remainder, with the sign of `y`.
func FloorMod(x, y) { emit x % y }

/// `x` to the power `y`.
func Pow(x, y) { emit x ** y }

/// The greater.
func Maximum(x, y) { emit max(x, y) }

/// The lesser.
func Minimum(x, y) { emit min(x, y) }

/// Whether `x` is below `y`.
func Less(x, y) { emit x < y }

/// Whether `x` is at most `y`.
func LessEqual(x, y) { emit x <= y }

/// Whether `x` is above `y`.
func Greater(x, y) { emit x > y }

/// Whether `x` is at least `y`.
func GreaterEqual(x, y) { emit x >= y }

/// Whether both are true.
func LogicalAnd(x, y) { emit bitwiseAnd(x, y) }

/// Whether either is true.
func LogicalOr(x, y) { emit bitwiseOr(x, y) }

/// The bits that both have.
func BitwiseAnd(x, y) { emit bitwiseAnd(x, y) }

/// The bits that either has.
func BitwiseOr(x, y) { emit bitwiseOr(x, y) }

/// The bits that just one has.
func BitwiseXor(x, y) { emit bitwiseXor(x, y) }

/// The remainder, with the sign of `x`.
func Mod(x, y) {
  down = x % y
  emit if down.dtype.is(Floating) {
    sign(x) * (abs(x) % abs(y))
  } else {
    where(down != 0 && (x < 0) != (y < 0), down - y, down)
  }
}

/// The quotient. That of integers is rounded towards zero.
func Div(x, y) { emit if (x * y).dtype.is(Floating) { x / y } else { floorDiv(x - Mod(x, y), y) } }

/// The quotient, or 0 where `y` is 0.
func DivNoNan(x, y) { emit where(y == 0, 0, x / y) }

/// The product, or 0 where `y` is 0.
func MulNoNan(x, y) { emit where(y == 0, 0, x * y) }

/// `x * log(y)`, or 0 where `x` is 0.
func Xlogy(x, y) { emit where(x == 0, 0, x * log(y)) }

/// The square of the difference.
func SquaredDifference(x, y) { emit (x - y).squared() }

/// The angle of the point (`x`, `y`).
func Atan2(y, x) { emit atan2(y, x) }

/// Whether they are equal.
func Equal(x, y, incompatible_shape_error = true) {
  if !incompatible_shape_error { __decline() }
  emit __tensor(x) == __tensor(y)
}

/// Whether they differ.
func NotEqual(x, y, incompatible_shape_error = true) {
  if !incompatible_shape_error { __decline() }
  emit __tensor(x) != __tensor(y)
}

/// The sum of a list.
func AddN(inputs) {
  if inputs.count == 0 { __error("there is nothing to add") }
  emit (for x in inputs[1..]; total = __tensor(inputs[0]) { emit total = total + __tensor(x) }):total
}

/// `t` within the limits.
func ClipByValue(t, clip_value_min, clip_value_max) { emit max(min(t, clip_value_max), clip_value_min) }

/// `t` where the condition is true, and `e` elsewhere.
func SelectV2(condition, t, e) { emit where(condition, t, e) }

/// `SelectV2`, but a condition of rank 1 chooses along the first axis.
func Select(condition, t, e) {
  emit where(condition.reshaped(to: condition.shape + _repeated(1, t.rank - condition.rank)), t, e)
}
