// --- weak first values settle through each other
func Main() {
  x = float64([1, 2])
  r = for i = 0; a = 0; b = 0; i < 3 {
    emit a = a + b
    if i > 0 { emit b = b + x }
    emit i = i + 1
  }
  print(r:a, r:a.dtype, r:i.dtype) // prints: [1.0, 2.0] float64 int32
}
// --- nested loops and effects
var total = 0
func Main() {
  for i in 1..3 {
    for j in 0..i {
      total = total + 10 * i + j
      if j == 1 && i > 1 { print(i, j) } // prints: 2 1
    }
  }
  print(total) // prints: 51
}
// --- no iterations
func Main() {
  r = for i in 5..2; s = 7 { emit s = 0; yield all = i }
  print(r:s, r:all.shape, (for x in {} { yield x }).count) // prints: 7 <0> 0
}
// --- a carried bundle
func pair(a, b) { emit a; emit b }
func Main() {
  r = for i in 0..5; p = pair(0, 1) { emit p = pair(p:b, p:a + p:b) }
  print(r:p:a) // prints: 5
}
// --- a compile-time loop carries anything
r = for scale in {2, 3}; f = abs; name = "" {
  emit f = f -> . * scale
  emit name = name + "x"
}
print(r:f(-1), r:name) // prints: 6 xx
// --- the right side runs only if needed
var at = 5
func noisy() { print("ran"); emit true }
func Main() {
  print(at < 3 && [1, 2, 3][at] > 0, at > 3 || noisy()) // prints: false true
  if at > 9 { 1 } else { [1.0, 2.0] }
  print(at > 3 && noisy()) // prints: ran
  // prints: true
}
// --- a size that a run computes
n = (for i in 0..3; s = 0 { emit s = s + i }):s
x = zeros(<n>)
print(x.shape, if n == 3 { "three" } else { x }) // prints: <3> three
// --- branches that disagree
var c = true
x = if c { zeros(<2>) } else { zeros(<3>) } // refused: <2> | <3>
// --- a value without else
var c = true
x = if c { 1 } // refused: else
// --- yield without a known count
r = for i = 0; i < 3 { emit i = i + 1; yield all = i } // refused: trip count
// --- emitting what is not carried
r = for i in 0..3; total = 0 { emit totl = 1 } // refused: not carried | total
// --- assigning to a carried name
r = for i in 0..3; s = 0 { s = s + 1 } // refused: emit s
// --- a condition that is no scalar
if [1, 2] > 1 { print(1) } // refused: scalar | where
// --- a yield of a bare name counts as named and as unnamed
r = for x in {1, 2} { yield x }
print(r:x, for x in r { yield x + 1 }) // prints: {1, 2} {2, 3}
// --- a weak carried value meets a float64 under a gradient
slope = grad[func(x) { emit x * x * float64(1) }]
print(for i in 0..2; x = 4 { emit x = x - 0.25 * slope(x) }:x.dtype) // prints: float64
