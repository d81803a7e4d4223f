// --- reductions and sorting
var x = [[3.0, 9.0, 9.0], [5.0, nan, 1.0]]
func Main() {
  print(x.argmax(squeezingAxes: 1), x[0].argmin(), x[0].cumulativeSum()) // prints: [1, 1] 0 [3.0, 12.0, 21.0]
  print(x[1].sorted(), x[0].topK(2)) // prints: [1.0, 5.0, nan] values = [9.0, 9.0] indices = [1, 2]
  print(stack({x, x}, axis: -1).shape, x.expanded(at: {0, -1}).shape) // prints: <2, 3, 2> <1, 2, 3, 1>
}
// --- products
a = [[1, 2], [3, 4]]
func Main() {
  print(einsum("ii", a), einsum("ij,jk,k", a, a, [1, 0]), einsum("...j->...", a)) // prints: 5 [7, 15] [3, 7]
  print([1, 1] @ a, (ones(<5, 1, 2, 3>) @ ones(<4, 3, 6>)).shape) // prints: [4, 6] <5, 4, 2, 6>
}
// --- pooling
func Main() {
  x = -float32(range(9)).reshaped(to: <1, 3, 3, 1>) - 1
  flat = func(y) { emit y.reshaped(to: <-1>) }
  print(flat(nn.maxPool(x)), flat(nn.maxPool(x, padding: "SAME"))) // prints: [-1.0] [-1.0, -3.0, -7.0, -9.0]
  print(flat(nn.maxPool(x, strides: 1)), nn.Conv2D[inputs: 1, outputs: 4](x).shape) // prints: [-1.0, -2.0, -4.0, -5.0] <1, 3, 3, 4>
}
// --- the moments of random draws
func near(x, mean, variance) { emit abs(x.mean() - mean) < 0.03 && abs(x.variance() - variance) < 0.04 }
func Main() {
  n = <20000>
  print(near(random.uniform(n), 0.5, 1 / 12), near(random.normal(n), 0, 1)) // prints: true true
  print(near(random.truncatedNormal(n), 0, 0.7737), near(random.integers(n, below: 3), 1, 2 / 3)) // prints: true true
  print(random.permutation(4).sorted()) // prints: [0, 1, 2, 3]
}
// --- a label that is no class
func Main() { print(nn.crossEntropy(zeros(<2, 3>), [0, 3])) } // fails: label 3
