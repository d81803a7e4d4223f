var k1 float32<3, 3, 1, C> = 0
var k2 float32<3, 3, 1, C> = 0
var mix float32<C, C> = 0
var out float32<C, 10> = 0

func spread(x, kernel) { emit nn.conv2d(x, kernel, groups: C) -> nn.relu }

func loss(images, labels) {
  images -> spread(., k1) -> . @ mix -> spread(., k2) -> .mean(squeezingAxes: {1, 2})
  emit nn.crossEntropy(^ @ out, labels)
}

Step = train.SGD[loss: loss, rate: 0.01]
