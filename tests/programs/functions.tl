// fmt: off
// --- closures keep the earlier value
k = 1
f = func(x) { emit x + k }
k = 2
print(f(0), later(1)) // prints: 1 3
func later(x) { emit x + k }
// --- defaults, keywords and the rest
func f(x, eps = x * 2, rest...) { emit x + eps + rest.count }
func pass(xs...) { emit f(xs...) }
print(f(1), f(eps: 5, x: 1), pass(1, 1, 0, 0), pass(1, eps: 7)) // prints: 3 6 4 8
// --- recursion that ends
func factorial(n) { emit if n == 0 { 1 } else { n * factorial(n - 1) } }
func down(n) { emit if n == 0 { "done" } else { down(n - 1) } }
print(factorial(10), down(400)) // prints: 3628800 done
// --- a macro's values are computed once
func Noise[] {
  offset = random.uniform(<300>)
  emit get = func() { emit offset }
}
noise = Noise[]
first = noise()
func Main() { print((noise() == first).all()) } // prints: true
// --- an open function
func f[a, b = 1]() { emit a + b }
f[a: 1, ...]() // refused: open
// --- a function as an output
func f() { emit sin } // refused: macro
f()
// --- emitting twice
func f() { emit a = 1; emit a = 2 } // refused: twice
f()
// --- a return that is not last
func f() { return 1; print(2) } // refused: last
// --- a misspelt keyword
ones(<2>).sum(alongAxis: 0) // refused: alongAxes
// --- a macro that never ends
func M[n] { emit M[n: n + 1] } // refused: recursion
M[n: 0]
