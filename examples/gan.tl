// A generator learns to draw points from a ring of blobs, against a critic that learns to tell its points from real
// ones. Each has a trainer of its own.
//
//   tensorlang run examples/gan.tl --set blobs=12 --set steps=8000

spread = 0.1

func centres(blobs) {
  angles = 2 * pi * range(blobs) / blobs
  emit 2 * stack({cos(angles), sin(angles)}, axis: 1)
}

func ring(count, blobs) {
  emit centres(blobs)[random.integers(<count>, below: blobs)] + spread * random.normal(<count, 2>)
}

func Network[inputs, width, outputs] {
  bend = func(x) { emit nn.leakyRelu(x, slope: 0.2) }
  emit nn.Dense[inputs: inputs, outputs: width] -> bend
    -> nn.Dense[inputs: width, outputs: width] -> bend
    -> nn.Dense[inputs: width, outputs: outputs]
}

func GAN[width, rate, noise = 8] {
  generator = Network[inputs: noise, width: width, outputs: 2]
  critic = Network[inputs: 2, width: width, outputs: 1]
  emit sample = func(count) { emit generator(random.normal(<count, noise>)) }

  func mistaken(real) {
    fake = sample(real.shape[0])
    // A critic that is steep at the fakes would drive the generator onto a few of the blobs.
    steepness = grad[func(x) { emit critic(x).sum() }](fake).squared().mean()
    emit nn.binaryCrossEntropy(critic(real), 1) + nn.binaryCrossEntropy(critic(fake), 0) + 0.1 * steepness
  }
  func caught(count) { emit nn.binaryCrossEntropy(critic(sample(count)), 1) }

  trainCritic = train.Adam[loss: mistaken, wrt: variables[critic], rate: rate, beta1: 0.5]
  trainGenerator = train.Adam[loss: caught, wrt: variables[generator], rate: rate, beta1: 0.5]
  emit learn = func(real) {
    emit criticLoss = trainCritic(real)
    emit generatorLoss = trainGenerator(real.shape[0])
  }
}

func Main[blobs = 8, width = 64, steps = 5000, batch = 256, rate = 0.002]() {
  gan = GAN[width: width, rate: train.cosine[from: rate, steps: steps]]
  for i in 0..steps {
    r = gan:learn(ring(batch, blobs))
    progress(i, steps, critic: r:criticLoss, generator: r:generatorLoss)
  }

  // Of real points, 99% lie within three deviations of a centre, and each blob has an equal share.
  offsets = gan:sample(2000).expanded(at: 1) - centres(blobs)
  near = offsets.squared().sum(squeezingAxes: -1) < (3 * spread) ** 2
  emit shares = near.mean(squeezingAxes: 0)
  emit realistic = near.any(squeezingAxes: 1).mean()
}
