var table float32<V, D> = 0
var out float32<D, 10> = 0

func loss(words, labels) {
  table[words].mean(squeezingAxes: 1)
  emit nn.crossEntropy(^ @ out, labels)
}

Step = train.SGD[loss: loss, rate: 0.01]
