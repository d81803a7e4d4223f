// --- weak numbers
tenth = 0.1
print(float64(1) * tenth * sqrt(4), (uint8(200) + 100).dtype, int64(1) * 2 ** 40) // prints: 0.2 uint8 1099511627776
print(([0.1, 0.2].reversed() * float64(1))[1], (int32(1) / 2).dtype, [1, float16(2)].dtype) // prints: 0.1 float32 float16
print(floorDiv(10 ** 30, 10 ** 28), int32(-2.7), bool(2), [true, false].sum(), [true, false].mean()) // prints: 100 -2 true 1 0.5
// --- annotations
func f(c <n + m>, a Floating<n>, b <m>, d <2 * k, ?>) { emit [n, m, k] }
let filled float64<2> = 2
print(f(ones(<3>), [1], [1, 2], ones(<8, 5>)), filled, filled.dtype.is(Number)) // prints: [1, 2, 4] [2.0, 2.0] true
// --- bundles
func two(x) { emit a = x; emit b = x + 1 }
func passed(x) { emit two(x) }
func one(x) { emit only = x }
r = passed(1)
print(r:b, r["a"], two(1):1, one([4, 5])[1] + one(1):only) // prints: 2 1 2 6
print(for name, v in r { yield v * 2 }) // prints: a = 2 b = 4
// --- powers of integers
func Main() {
  r = for i in 0..4 { yield powers = 3 ** i }
  print(r, r ** 2, float32(r) ** -1 * r) // prints: [1, 3, 9, 27] [1, 9, 81, 729] [1.0, 1.0, 1.0, 1.0]
}
// --- an integer that does not fit
x = uint8(1) + 256 // refused: 256 | uint8
// --- two integer types
x = int32(1) + int64(1) // refused: int32 | int64(
// --- bool with a number
x = true + 1 // refused: bool | int32(
// --- a bound size
n = 3
func f(x <n>) { emit x } // refused: n is 3, not 2
f([1, 2])
// --- several outputs as one value
func two() { emit a = 1; emit b = 2 }
x = two() + 1 // refused: r:a
// --- division of known integers by zero
x = 1 % 0 // fails: zero
// --- a right side that is not needed still gives its shape
func loud() { print("ran"); emit [true, false] }
func even(n) { emit n == 0 || (n != 1 && even(n - 2)) }
print(false && loud(), true || loud(), even(4), even(3)) // prints: [false, false] [true, true] true false
// --- a right side that is not needed may be invalid
x = random.uniform(<2>)
large = x.sum() > 9
print(x.rank > 1 && x[0, 0] > 0, large && x[5] > 0) // prints: false false
// --- bfloat16 saturates
var x = bfloat16([1000, -1000, nan])
print(int8(x), uint8(x)) // prints: [127, -128, 0] [255, 0, 0]
// --- a product of weak tensors is weak
print(([0.1] @ [1]) * float64(1), int64(1) * ([[2 ** 40]] @ [2])) // prints: 0.1 [2199023255552]
