// --- reading
var i = 1
func Main() {
  x = range(24).reshaped(to: <2, 3, 4>)
  print(x[-1, i, -i], x[0, .., i], x[i, 0, i..i + 2]) // prints: 19 [1, 5, 9] [13, 14]
  print(x.reshaped(to: <-1>)[i * 4..(i + 1) * 4], x[0, 0, ..-1]) // prints: [4, 5, 6, 7] [0, 1, 2]
  print(x[0, .., [0, 1]].shape, x[.., [0, 1, 2, 0, 0], 0].shape, x[.., [[0]]].shape) // prints: <2, 3> <2, 5> <2, 1, 1, 4>
}
// --- updating
var w int32<2, 3> = 0
var i = 1
func Main() {
  before = w
  w[i] = [1, 2, 3]
  w[.., 0] = 7
  w[0, i..i + 2] = [8, 9]
  print(w[0], w[1], before.sum(), [1, 2].updated(at: i, to: 5)) // prints: [7, 8, 9] [7, 2, 3] 0 [1, 5]
}
// --- a range past the end
var i = 2
func Main() { print([1, 2, 3][i..i + 2]) } // fails: out of bounds
// --- a known position past the end
x = [1, 2, 3][3] // refused: out of bounds
// --- a range of unknown length
var i = 1
x = [1, 2, 3][i..] // refused: length
// --- updating what is no variable
x = [1, 2]
x[0] = 3 // refused: updated
// --- a weak receiver takes the type of what is put in it
print([1, 2].updated(at: 0, to: 0.5)[0]) // prints: 0.5
print([1.0, 2.0].updated(at: 0, to: float64(3)).dtype) // prints: float64
print([1, 2].updated(at: 0, to: 3).dtype) // prints: int32
