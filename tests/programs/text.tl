// fmt: off
// --- numbers and operators
print(1_000, .5, 1., 1e-3, 7 / 2, -2 ** 2, 2 ** 3 ** 2, 4 ** -0.5, -7 % 3) // prints: 1000 0.5 1.0 0.001 3.5 -4 512 0.5 2
print(false == 2 < 1, !true || true, 3--2, 1<-2) // prints: true true 5 false
print(<2>==<2>, <1, 2> + <3>, {1, "a",}[1..], <8 / 2, 2 * 3>.count) // prints: true <1, 2, 3> {a} 2
// --- where a statement ends
x = 1 +
  2; y = (3
  * 4)
s = <2, 3>
-1
z = if x > 5 { 0 }
else { x
  -> . * y /* comment */ }
größe = z
print(größe, s, "a\u0062\"") // prints: 36 <2, 3> ab"
// --- state is reserved only in a declaration
state = 2
state total = state
print(total) // prints: 2
// --- pipes
func g(a, b) { emit a - b }
10
composed = abs -> g(^, .) -> float64
func Main() {
  3 -> g(1, .) -> g(. -> abs, .) -- y
  print(y, composed(-4), if y > 0 { ^ } else { 0 }) // prints: 4 6.0 4
}
// --- a chain of comparisons
x = 1
y = 0 < x < 5 // refused: &&
// --- a colon as a range
x = [[1, 2]][:, 0] // refused: ..
// --- a range outside an index
x = 0..3 // refused: range(n)
// --- an unclosed bracket
x = sin(1 // refused: never closed
// --- a type without let
x float32<3> = 2 // refused: let x
// --- a fraction after a colon
x = [1, 2]
x[0:.5] // refused: ..
