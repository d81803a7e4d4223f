// A LeNet learns to read handwritten digits.
//
//   tensorlang run examples/mnist.tl                       the 8,000 digits that ship with Tensorlang
//   tensorlang run examples/mnist.tl --set folder=mnist    all 60,000, downloaded if they are missing
//
// With `--set save=lenet.safetensors` it keeps its weights, for `tensorlang build --restore` to export `Predict`.
// The folders `c` and `web` call it from a C program and from a web page.

func Features[inputs, outputs] {
  emit nn.Conv2D[inputs: inputs, outputs: outputs, size: 5] -> nn.relu -> nn.maxPool
}

func scaled(images uint8<n, 28, 28, 1>) { emit images / 255 }

lenet = scaled
  -> Features[inputs: 1, outputs: 32]
  -> Features[inputs: 32, outputs: 64]
  -> nn.flatten
  -> nn.Dense[inputs: 7 * 7 * 64, outputs: 512] -> nn.relu
  -> nn.Dense[inputs: 512, outputs: 10]

func loss(images, labels) { emit nn.crossEntropy(lenet(images), labels) }
func score(images, labels) { emit nn.accuracy(lenet(images), labels) }

func Predict(images uint8<n, 28, 28, 1>) { emit digit = lenet(images).argmax(squeezingAxes: 1) }

func Main[folder = "", save = "", epochs = 3, batch = 50, rate = 0.003]() {
  digits = if folder == "" { data.mnistSample() } else { data.mnist(folder) }
  count = digits:trainLabels.shape[0]
  steps = floorDiv(count, batch)
  schedule = train.warmUp[rate: train.cosine[from: rate, steps: epochs * steps], steps: 50]
  learn = train.Adam[loss: loss, rate: schedule]

  for epoch in 0..epochs {
    batches = data.batches(count, size: batch)
    for i in 0..steps {
      learn(digits:trainImages[batches[i]], digits:trainLabels[batches[i]])
      progress(epoch * steps + i, epochs * steps, loss: ^)
    }
  }

  if save != "" { data.save[of: variables[lenet]](save) }
  emit accuracy = data.evaluate[score](digits:testImages, digits:testLabels)
}
