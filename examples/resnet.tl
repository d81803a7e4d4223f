// A residual network with batch norm, a schedule and validation. It saves itself after each epoch: stop it at any
// moment, run it again, and it ends exactly as if it had never stopped. Delete the checkpoint to start afresh.
//
//   tensorlang run examples/resnet.tl --set checkpoint=wide.safetensors --set width=32

func Conv[inputs, outputs, size = 3, strides = 1] {
  conv = nn.Conv2D[inputs: inputs, outputs: outputs, size: size, strides: strides, bias: false]
  norm = nn.BatchNorm[channels: outputs]
  emit conv -> norm
}

func Block[inputs, outputs, strides] {
  first = Conv[inputs: inputs, outputs: outputs, strides: strides]
  second = Conv[inputs: outputs, outputs: outputs]
  shortcut = if inputs == outputs && strides == 1 {
    func(x) { emit x }
  } else {
    Conv[inputs: inputs, outputs: outputs, size: 1, strides: strides]
  }
  emit func(x) { emit nn.relu(shortcut(x) + (x -> first -> nn.relu -> second)) }
}

func ResNet[width] {
  stem = Conv[inputs: 1, outputs: width] -> nn.relu
  blocks = Block[inputs: width, outputs: width, strides: 1]
    -> Block[inputs: width, outputs: 2 * width, strides: 2]
    -> Block[inputs: 2 * width, outputs: 4 * width, strides: 2]
  head = nn.Dense[inputs: 4 * width, outputs: 10]

  emit func(images, labels) {
    images / 255 -> stem -> blocks -> .mean(squeezingAxes: {1, 2}) -> head -- logits
    emit loss = nn.crossEntropy(logits, labels)
    emit accuracy = nn.accuracy(logits, labels)
  }
}

func Trainer[net, rate, steps] {
  schedule = train.warmUp[rate: train.cosine[from: rate, steps: steps], steps: steps / 10]
  decay = train.weightDecay[of: variables[net].matching("*.w"), by: 5e-4]
  emit train.Momentum[loss: net, rate: schedule, gradients: decay, nesterov: true]
}

func Main[checkpoint = "resnet.safetensors", folder = "", width = 16, epochs = 4, batch = 64, rate = 0.1]() {
  digits = if folder == "" { data.mnistSample() } else { data.mnist(folder) }
  images = digits:trainImages
  labels = digits:trainLabels
  count = floorDiv(9 * labels.shape[0], 10) // the last tenth is for validation
  steps = floorDiv(count, batch)

  net = ResNet[width: width]
  learn = Trainer[net: net, rate: rate, steps: epochs * steps]
  state epoch = 0
  if data.exists(checkpoint) { data.restore(checkpoint) }

  for epoch < epochs {
    batches = data.batches(count, size: batch)
    for i in 0..steps {
      learn(images[batches[i]], labels[batches[i]])
      progress(i, steps, loss: ^:loss)
    }
    epoch = epoch + 1
    data.save(checkpoint)
    print("epoch", epoch, "validation:", data.evaluate[net](images[count..], labels[count..]))
  }

  emit accuracy = data.evaluate[net](digits:testImages, digits:testLabels):accuracy
}
