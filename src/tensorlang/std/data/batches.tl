// Going through a set of examples in batches. Examples lie along the first axis.

func _batchSize(size) {
  if size < 1 { __error("a batch holds at least one example, not", size) }
  emit size
}

/// The positions 0 to `count` - 1 in a fresh random order, as <batches, size>. The last `count % size` are left out.
func batches(count, size) {
  if size > count { __error("cannot fill a batch of", size, "from", count, "examples") }
  whole = floorDiv(count, _batchSize(size))
  emit random.permutation(count)[..whole * size].reshaped(to: <whole, size>)
}

func _exampleCount(inputs) {
  if inputs.count == 0 { __error("there are no inputs to take batches of") }
  for x in inputs {
    if x.rank == 0 || x.shape[0] != inputs[0].shape[0] {
      __error("inputs of shapes", inputs[0].shape, "and", x.shape, "do not hold the same number of examples")
    }
  }
  emit inputs[0].shape[0]
}

// `f` of each tensor in `a`, which may be a bundle, and of its counterpart in `b`.
func _eachOutput[f](a, b) {
  emit if __kind(a) == "bundle" { for name, entry in a { yield _eachOutput[f](entry, b[name]) } } else { f(a, b) }
}

// `join` takes an output of `f` on the whole batches, stacked, and the same output on a last batch of the rest.
func _inBatches[f, join](inputs, size) {
  count = inputs[0].shape[0]
  whole = floorDiv(count, size)
  stacked = for i in 0..whole { yield f(for x in inputs { yield x[i * size..i * size + size] }...) }
  rest = if count % size == 0 { stacked } else { f(for x in inputs { yield x[whole * size..] }...) }
  emit _eachOutput[join](stacked, rest)
}

/// For an `f` whose outputs are means over a batch, those means over all the inputs, taken `batch` examples at a time.
/// Each example counts once, whether or not `batch` divides their number.
func evaluate[f, batch = 100](inputs...) {
  count = _exampleCount(inputs)
  if count == 0 { __error("there are no examples to evaluate") }
  size = min(_batchSize(batch), count)
  join = func(stacked, rest) {
    total = float64(stacked).sum(squeezingAxes: 0) * size
    emit _floatType(stacked)(if count % size == 0 { total } else { total + float64(rest) * (count % size) } / count)
  }
  emit _inBatches[f, join: join](inputs, size)
}

/// For an `f` whose outputs have a row for each example, those rows for all the inputs, taken `batch` at a time.
func predict[f, batch = 100](inputs...) {
  count = _exampleCount(inputs)
  join = func(stacked, rest) {
    if stacked.rank < 2 || stacked.shape[1] != batch {
      __error("an output of shape", stacked.shape[1..], "has no row for each of", batch, "examples")
    }
    rows = stacked.reshaped(to: <count - count % batch> + stacked.shape[2..])
    emit if count % batch == 0 { rows } else { concat({rows, rest}) }
  }
  emit if count <= _batchSize(batch) { f(inputs...) } else { _inBatches[f, join: join](inputs, batch) }
}
