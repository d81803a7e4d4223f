// Recurrent layers, over <batch, steps, inputs>. The inputs' share of every step is one product, before the loop.

func _swapLeading(x) { emit x.transposed(permutation: {1, 0, 2}) }

/// Long short-term memory over <batch, steps, inputs>, from the states `h` and `c`, which are 0 unless given.
/// Emits every step's `:outputs`, as <batch, steps, outputs>, and the last `:h` and `:c`. The columns of `wx`, `wh` and
/// `b` hold the input, forget, cell and output gates in turn. The forget gate's bias starts at 1.
func LSTM[inputs, outputs, dtype = float32] {
  n = outputs
  var wx = _weights(<inputs, 4 * n>, inputs, dtype)
  var wh = _weights(<n, 4 * n>, n, dtype)
  var b = dtype(floorDiv(range(4 * n), n) == 1)
  emit apply = func(xs <batch, steps, ?>, h = 0, c = 0) {
    drive = _swapLeading(xs) @ wx + b
    r = for t in 0..steps; h = __broadcast(dtype(h), <batch, n>); c = __broadcast(dtype(c), <batch, n>) {
      z = drive[t] + h @ wh
      emit c = sigmoid(z[.., n..2 * n]) * c + sigmoid(z[.., ..n]) * tanh(z[.., 2 * n..3 * n])
      emit h = sigmoid(z[.., 3 * n..]) * tanh(c)
      yield hs = h
    }
    emit outputs = _swapLeading(r:hs)
    emit h = r:h
    emit c = r:c
  }
}

/// Gated recurrent units over <batch, steps, inputs>, from the state `h`, which is 0 unless given. Emits every step's
/// `:outputs` and the last `:h`. The columns of `wx`, `wh` and `b` hold the reset gate, the update gate and the
/// candidate in turn. The reset gate scales the candidate's part of `h @ wh`, plus `bh`.
func GRU[inputs, outputs, dtype = float32] {
  n = outputs
  var wx = _weights(<inputs, 3 * n>, inputs, dtype)
  var wh = _weights(<n, 3 * n>, n, dtype)
  var b dtype<3 * n> = 0
  var bh dtype<n> = 0
  emit apply = func(xs <batch, steps, ?>, h = 0) {
    drive = _swapLeading(xs) @ wx + b
    r = for t in 0..steps; h = __broadcast(dtype(h), <batch, n>) {
      x = drive[t]
      z = h @ wh
      reset = sigmoid(x[.., ..n] + z[.., ..n])
      keep = sigmoid(x[.., n..2 * n] + z[.., n..2 * n])
      candidate = tanh(x[.., 2 * n..] + reset * (z[.., 2 * n..] + bh))
      emit h = candidate + keep * (h - candidate)
      yield hs = h
    }
    emit outputs = _swapLeading(r:hs)
    emit h = r:h
  }
}
