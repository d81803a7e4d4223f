// ONNX's recurrent layers. Inside, tensors are <steps, batch, ...>, and each direction is one loop.

// The alpha and the beta of an activation, as far as it has them.
func _usualSettings(name) {
  emit if name == "LeakyRelu" { {0.01} }
    else if name == "ThresholdedRelu" || name == "Elu" { {1.0} }
    else if name == "HardSigmoid" { {0.2, 0.5} }
    else if name == "Affine" { {1.0, 0.0} }
    else if name == "ScaledTanh" { {1.0, 1.0} }
    else { {} }
}

// Each named activation as {name, alpha, beta}. Only those that use an alpha or a beta take one from the lists.
func _activations(names, alphas, betas) {
  r = for name in names; alphas = alphas; betas = betas {
    own = _usualSettings(name)
    yield entries = {name, (alphas + own + {0})[0], (betas + (own + {0, 0})[1..])[0]}
    if own.count > 0 && alphas.count > 0 { emit alphas = alphas[1..] }
    if own.count > 1 && betas.count > 0 { emit betas = betas[1..] }
  }
  emit r:entries
}

func _activated(activation, input, limit) {
  x = if _given(limit) { clip(input, -limit, limit) } else { input }
  name = activation[0]
  alpha = activation[1]
  beta = activation[2]
  emit if name == "Sigmoid" { nn.sigmoid(x) }
    else if name == "Tanh" { tanh(x) }
    else if name == "Relu" { nn.relu(x) }
    else if name == "Affine" { alpha * x + beta }
    else if name == "LeakyRelu" { nn.leakyRelu(x, alpha) }
    else if name == "ThresholdedRelu" { where(x > alpha, x, 0) }
    else if name == "ScaledTanh" { alpha * tanh(beta * x) }
    else if name == "HardSigmoid" { clip(alpha * x + beta, 0, 1) }
    else if name == "Elu" { nn.elu(x, alpha) }
    else if name == "Softsign" { _Softsign(x) }
    else if name == "Softplus" { nn.softplus(x) }
    else { __error("there is no activation", name) }
}

// `cell` takes the direction's number, the input's share of a step, and the list of states, and gives the next list.
// Emits the first state after every step, and then each last state.
func _recurrence[cell](input, w, bias, lengths, firsts, hidden, direction, layout) {
  _oneOf("direction", direction, {"forward", "reverse", "bidirectional"})
  x = input.swappingAxes(0, layout)
  steps = x.shape[0]
  runs = for d in indices(if direction == "bidirectional" { 2 } else { 1 }) {
    backward = d == 1 || direction == "reverse"
    turned = func(y) {
      emit if !backward { y } else if _given(lengths) { _reversedUpTo(y, lengths) } else { y.reversed(alongAxes: 0) }
    }
    drive = turned(x) @ w[d].transposed() + bias[d]
    starts = for first in firsts {
      yield if _given(first) { first.swappingAxes(0, layout)[d] } else { zeros(<x.shape[1], hidden>, x.dtype) }
    }
    r = for t in 0..steps; states = starts {
      next = cell(d, drive[t], states)
      going = if _given(lengths) { (t < lengths).expanded(at: 1) } else { true }
      emit states = for i, state in states { yield where(going, next[i], state) }
      yield hs = where(going, next[0], 0)
    }
    yield outputs = turned(r:hs)
    yield lasts = r:states
  }
  outputs = stack(runs:outputs, axis: 1).movingAxis(2, 2 - 2 * layout)
  lasts = for i in indices(firsts.count) { yield stack(for last in runs:lasts { yield last[i] }, axis: layout) }
  emit __bundle(indices(1 + firsts.count), {outputs} + lasts)
}

// The biases of the input and of the state.
func _biases(b, w) { emit split(if _given(b) { b } else { zeros(<w.shape[0], 2 * w.shape[1]>, w.dtype) }, 2, axis: 1) }

func _RNN[
  direction, activations, activation_alpha = {}, activation_beta = {}, clip = false, hidden_size = false, layout = 0,
](x, w, r, b = false, lengths = false, h = false) {
  fs = _activations(activations, activation_alpha, activation_beta)
  cell = func(d, drive, states) { emit {_activated(fs[d], drive + states[0] @ r[d].transposed(), clip)} }
  biases = _biases(b, w)
  emit _recurrence[cell: cell](x, w, biases[0] + biases[1], lengths, {h}, r.shape[2], direction, layout)
}

func _GRU[
  direction, linear_before_reset = 0, activations = {"Sigmoid", "Tanh", "Sigmoid", "Tanh"},
  activation_alpha = {}, activation_beta = {}, clip = false, hidden_size = false, layout = 0,
](x, w, r, b = false, lengths = false, h = false) {
  fs = _activations(activations, activation_alpha, activation_beta)
  n = r.shape[2]
  biases = _biases(b, w)
  cell = func(d, drive, states) {
    share = func(h, start, stop) { emit h @ r[d, start..stop].transposed() + biases[1][d, start..stop] }
    h = states[0]
    gates = _activated(fs[2 * d], drive[.., ..2 * n] + share(h, 0, 2 * n), clip)
    keep = gates[.., ..n]
    reset = gates[.., n..]
    recalled = if linear_before_reset == 0 { share(reset * h, 2 * n, 3 * n) } else { reset * share(h, 2 * n, 3 * n) }
    emit {(1 - keep) * _activated(fs[2 * d + 1], drive[.., 2 * n..] + recalled, clip) + keep * h}
  }
  emit _recurrence[cell: cell](x, w, biases[0], lengths, {h}, n, direction, layout)
}

func _LSTM[
  direction, input_forget, activations = {"Sigmoid", "Tanh", "Tanh", "Sigmoid", "Tanh", "Tanh"},
  activation_alpha = {}, activation_beta = {}, clip = false, hidden_size = false, layout = 0,
](x, w, r, b = false, lengths = false, h = false, c = false, peepholes = false) {
  fs = _activations(activations, activation_alpha, activation_beta)
  n = r.shape[2]
  cell = func(d, drive, states) {
    z = split(drive + states[0] @ r[d].transposed(), 4, axis: 1)
    gate = func(i, c) {
      total = if _given(peepholes) { z[i] + peepholes[d, i * n..(i + 1) * n] * c } else { z[i] }
      emit _activated(fs[3 * d], total, clip)
    }
    admit = gate(0, states[1])
    keep = if input_forget == 0 { gate(2, states[1]) } else { 1 - admit }
    c = keep * states[1] + admit * _activated(fs[3 * d + 1], z[3], clip)
    emit {gate(1, c) * _activated(fs[3 * d + 2], c, false), c}
  }
  biases = _biases(b, w)
  emit _recurrence[cell: cell](x, w, biases[0] + biases[1], lengths, {h, c}, n, direction, layout)
}
