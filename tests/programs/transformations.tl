// --- derivatives by inputs
func f(a, b) { emit a * b * b; emit other = a }
func Main() {
  print(grad[f, wrt: {"b", "a"}](2, b: 3), valueAndGrad[f](2.0, 3.0):value:other) // prints: b = 12.0 a = 9.0 2.0
  print(jvp[sin](0.0, 2):tangent, hessian[func(x) { emit (x ** 3).sum() }]([1.0, 2.0])[1]) // prints: 2.0 [0.0, 12.0]
}
// --- a checkpoint changes nothing
var w = 3.0
func f(x) { print("once"); emit w * x * x }
func Main() { print(grad[checkpoint[f], wrt: variables[f]](2.0):w) } // prints: once
// prints: 4.0
// --- each lane draws afresh
func Main() {
  draws = vmap[func(x) { emit x + random.uniform(<>) }](zeros(<2>))
  print(draws[0] != draws[1], vmap[func(x) { emit x.sum() }, axes: 1]([[1, 2], [3, 4]])) // prints: true [4, 6]
}
// --- a custom gradient with an integer input
scaled = customGrad[func(x, n) { emit x * n }, backward: func(x, n, y, dy) { emit dy * n * 2 }]
func Main() { print(grad[scaled](1.0, int32(3))) } // prints: 6.0
// --- an effect under vmap
vmap[func(x) { print(x); emit x }]([1, 2]) // refused: effect
// --- a derivative by an integer
grad[sin](int32(1)) // refused: int32
// --- a weak input takes the width that the function needs
two = float64(2)
func f(x) { emit two * x * x }
print(grad[f](0.1), vmap[f]([0.5]).dtype, jvp[f](0.5, two):tangent) // prints: 0.4 float64 4.0
