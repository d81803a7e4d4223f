// ONNX's ops that treat every element alike. The importer may give those of this file their axes in another order.

func _Identity(x) { emit x }
func _Cast[to, saturate = 1, round_mode = "up"](x) { emit __type(to)(x) }
func _BitCast[to](x) { emit if x.dtype == bool { __type(to)(x) } else { __bitcast(x, __type(to)) } }
func _Where(condition, a, b) { emit where(condition, a, b) }

func _Abs(x) { emit abs(x) }
func _Neg(x) { emit -x }
func _Sign(x) { emit sign(x) }
func _Ceil(x) { emit ceil(x) }
func _Floor(x) { emit floor(x) }
func _Round(x) { emit round(x) }
func _Reciprocal(x) { emit 1 / x }
func _Sqrt(x) { emit sqrt(x) }
func _Exp(x) { emit exp(x) }
func _Expm1(x) { emit expm1(x) }
func _Log1p(x) { emit log1p(x) }
func _Erf(x) { emit x.dtype(erf(x)) }
func _Sin(x) { emit sin(x) }
func _Cos(x) { emit cos(x) }
func _Tan(x) { emit tan(x) }
func _Asin(x) { emit asin(x) }
func _Acos(x) { emit acos(x) }
func _Atan(x) { emit atan(x) }
func _Sinh(x) { emit sinh(x) }
func _Cosh(x) { emit cosh(x) }
func _Tanh(x) { emit tanh(x) }
func _Asinh(x) { emit asinh(x) }
func _Acosh(x) { emit acosh(x) }
func _Atanh(x) { emit atanh(x) }

// Exporters spell out the logarithm of a sum of exponentials, which as written loses a result near 0.
func _Log(x) {
  sum = __sumOfPowers(x)
  emit if _given(sum) { x.dtype(_logSumExp(_wide(sum[0]), sum[1])).reshaped(to: x.shape) } else { log(x) }
}

func _IsNaN(x) { emit isNaN(x) }
func _IsInf[detect_negative, detect_positive](x) {
  emit (x == inf && detect_positive != 0) || (x == -inf && detect_negative != 0)
}

func _Add(a, b) { emit a + b }
func _Sub(a, b) { emit a - b }
func _Mul(a, b) { emit a * b }

// Whether the quotient of two integers is negative and not whole, so that rounding down is not truncating.
func _roundsAway(a, b) { emit a % b != 0 && (a < 0) != (b < 0) }

func _Div(a, b) { emit if a.dtype.is(Floating) { a / b } else { floorDiv(a, b) + a.dtype(_roundsAway(a, b)) } }

func _Mod[fmod](a, b) {
  emit if fmod == 0 { a % b }
    else if a.dtype.is(Floating) { copySign(abs(a) % abs(b), a) }
    else { a % b - where(_roundsAway(a, b), b, 0) }
}

func _Pow(a, b) {
  emit if a.dtype.is(Floating) { a.dtype(_wide(a) ** _wide(a).dtype(b)) }
    else if b.dtype.is(Floating) { a.dtype(float64(a) ** float64(b)) }
    else { a ** a.dtype(b) }
}

func _combined[f](xs) { emit (for x in xs[1..]; total = xs[0] { emit total = f(total, x) }):total }

func _Max(xs...) { emit _combined[max](xs) }
func _Min(xs...) { emit _combined[min](xs) }
func _Sum(xs...) { emit _combined[_Add](xs) }
func _Mean(xs...) { emit _combined[_Add](xs) / xs.count }

// Before opset 11 the limits are attributes.
func _Clip[min = false, max = false](x, low = min, high = max) { emit clip(x, low, high) }

func _Equal(a, b) { emit a == b }
func _Less(a, b) { emit a < b }
func _LessOrEqual(a, b) { emit a <= b }
func _Greater(a, b) { emit a > b }
func _GreaterOrEqual(a, b) { emit a >= b }

func _Not(x) { emit !x }
func _And(a, b) { emit bitwiseAnd(a, b) }
func _Or(a, b) { emit bitwiseOr(a, b) }
func _Xor(a, b) { emit bitwiseXor(a, b) }
func _BitwiseNot(x) { emit bitwiseNot(x) }
func _BitwiseAnd(a, b) { emit bitwiseAnd(a, b) }
func _BitwiseOr(a, b) { emit bitwiseOr(a, b) }
func _BitwiseXor(a, b) { emit bitwiseXor(a, b) }

func _BitShift[direction](x, by) {
  _oneOf("direction", direction, {"LEFT", "RIGHT"})
  emit if direction == "LEFT" { shiftLeft(x, by) } else { shiftRight(x, by) }
}

func _Relu(x) { emit nn.relu(x) }
func _LeakyRelu[alpha](x) { emit nn.leakyRelu(x, alpha) }
func _PRelu(x, slope) { emit where(x < 0, x * slope, x) }
func _Elu[alpha](x) { emit nn.elu(x, alpha) }
func _Selu[alpha, gamma](x) { emit gamma * nn.elu(x, alpha) }
func _Sigmoid(x) { emit nn.sigmoid(x) }
func _HardSigmoid[alpha, beta](x) { emit clip(alpha * x + beta, 0, 1) }
func _HardSwish(x) { emit x * clip(x * (1 / 6) + 0.5, 0, 1) }
func _Softplus(x) { emit nn.softplus(x) }
func _Softsign(x) { emit x / (1 + abs(x)) }

func _Gelu[approximate](x) {
  _oneOf("approximate", approximate, {"none", "tanh"})
  emit x.dtype(if approximate == "tanh" { nn.gelu(_wide(x)) } else { 0.5 * _wide(x) * (1 + erf(_wide(x) * sqrt(0.5))) })
}
