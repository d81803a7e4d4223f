// Ops on each element of one tensor. Here and in the other files, an op's arguments have their names in its `OpDef`.

/// The absolute value.
func Abs(x) { emit abs(x) }

/// -1, 0 or 1.
func Sign(x) { emit sign(x) }

/// e to the power `x`.
func Exp(x) { emit exp(x) }

/// `exp(x) - 1`.
func Expm1(x) { emit expm1(x) }

/// The natural logarithm.
func Log(x) { emit log(x) }

/// `log(1 + x)`.
func Log1p(x) { emit log1p(x) }

/// The square root.
func Sqrt(x) { emit sqrt(x) }

/// The sine.
func Sin(x) { emit sin(x) }

/// The cosine.
func Cos(x) { emit cos(x) }

/// The tangent.
func Tan(x) { emit tan(x) }

/// The inverse sine.
func Asin(x) { emit asin(x) }

/// The inverse cosine.
func Acos(x) { emit acos(x) }

/// The inverse tangent.
func Atan(x) { emit atan(x) }

/// The hyperbolic sine.
func Sinh(x) { emit sinh(x) }

/// The hyperbolic cosine.
func Cosh(x) { emit cosh(x) }

/// The hyperbolic tangent.
func Tanh(x) { emit tanh(x) }

/// The inverse hyperbolic sine.
func Asinh(x) { emit asinh(x) }

/// The inverse hyperbolic cosine.
func Acosh(x) { emit acosh(x) }

/// The inverse hyperbolic tangent.
func Atanh(x) { emit atanh(x) }

/// The error function.
func Erf(x) { emit erf(x) }

/// `1 - erf(x)`, accurate where that is small.
func Erfc(x) {
  // Laplace's continued fraction, which has converged in this many terms beyond `least`.
  terms = if x.dtype == float64 { 36 } else { 20 }
  least = if x.dtype == float64 { 2.5 } else { 1.5 }
  z = max(_wide(x), least)
  r = for i in indices(terms); below = z { emit below = z + (terms - i) / 2 / below }
  emit _floatType(x)(where(x > least, exp(-z * z) / (sqrt(pi) * r:below), 1 - erf(_wide(x))))
}

/// `1 / (1 + exp(-x))`.
func Sigmoid(x) { emit nn.sigmoid(x) }

/// Rounded down.
func Floor(x) { emit floor(x) }

/// Rounded up.
func Ceil(x) { emit ceil(x) }

/// Rounded, with halves going to the even number.
func Round(x) { emit round(x) }

/// `Round`.
func Rint(x) { emit round(x) }

/// Whether it is NaN.
func IsNan(x) { emit isNaN(x) }

/// Whether it is infinite.
func IsInf(x) { emit isInfinite(x) }

/// Whether it is neither NaN nor infinite.
func IsFinite(x) { emit isFinite(x) }

/// Every bit flipped.
func Invert(x) { emit bitwiseNot(x) }

/// The negative.
func Neg(x) { emit -x }

/// `x` times itself.
func Square(x) { emit x * x }

/// `1 / sqrt(x)`.
func Rsqrt(x) { emit 1 / sqrt(x) }

/// `1 / x`.
func Reciprocal(x) { emit Div(1, x) }

/// The opposite truth value.
func LogicalNot(x) { emit !x }

/// `x` in another element type.
func Cast(x, DstT, Truncate = false) {
  if Truncate { __decline() }
  emit DstT(__tensor(x))
}

/// The same bits as another type.
func Bitcast(input, type) {
  if __bytes(type) != __bytes(input.dtype) { __decline() }
  emit __bitcast(input, type)
}

/// Its input.
func Identity(input) { emit input }

/// Its input, with a derivative of zero.
func StopGradient(input) { emit stopGradient(input) }

/// Stop with the message `data` unless the condition is true.
func Assert(condition, data, summarize = 3) {
  parts = if __kind(data) == "list" { data } else { {data} }
  assert(condition, parts...)
}

/// Its input, which must be finite.
func CheckNumerics(tensor, message) {
  assert(isFinite(tensor), message, "(a value is NaN or infinite)")
  emit tensor
}
