var k1 float32<3, 3, 3, C> = 0
var k2 float32<3, 3, C, 2 * C> = 0
var k3 float32<3, 3, 2 * C, 4 * C> = 0
var out float32<4 * C, 10> = 0

func halve(x, kernel) { emit nn.conv2d(x, kernel, strides: 2) -> nn.relu }

func loss(images, labels) {
  images -> halve(., k1) -> halve(., k2) -> halve(., k3) -> .mean(squeezingAxes: {1, 2})
  emit nn.crossEntropy(^ @ out, labels)
}

Step = train.SGD[loss: loss, rate: 0.01]
