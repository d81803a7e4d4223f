// Trainers: macros that give a function which takes the loss's inputs, updates `wrt` and emits the loss's outputs.
// `rate` is a number or a function of the step count, which starts at 0. `gradients` maps one bundle to another.

func _unchanged(gradients) { emit gradients }

// `Rule[w: variable, name: its name]` emits a function of the gradient, the rate and the step's number from 1.
func _Trainer[loss, rate, wrt, gradients, Rule] {
  trained = __variables[f: wrt]
  if trained.count == 0 {
    __error("there are no variables to train", hint: "declare the weights with `var`, outside any function")
  }
  state count int32<> = 0
  slots = for name, w in trained { yield Rule[w: w, name: name] }
  emit step = func(inputs...) {
    r = valueAndGrad[inTraining[loss], wrt: trained](__shardBatch(inputs)...)
    changed = gradients(r:grad)
    now = _rateAt[rate: rate](count)
    count = count + 1
    for name, update in slots { update(changed[name], now, count) }
    emit r:value
  }
}

func _Descent[w, name] {
  emit update = func(g, rate, step) { w = w - w.dtype(rate) * g }
}

/// Gradient descent. Every trainer gives a function that takes the inputs of `loss`, updates `wrt` and emits its
/// outputs. `rate` is a number or a function of the step count, from 0. `gradients` maps their bundle to another.
func SGD[loss, rate, wrt = variables[loss], gradients = _unchanged] {
  emit _Trainer[loss: loss, rate: rate, wrt: wrt, gradients: gradients, Rule: _Descent]
}

func _Momentum[w, name, momentum, nesterov] {
  type = _wide(w).dtype
  state velocity = zeros(w.shape, type)
  emit update = func(g, rate, step) {
    velocity = momentum * velocity + type(g)
    w = w.dtype(type(w) - type(rate) * if nesterov { type(g) + momentum * velocity } else { velocity })
  }
}

/// Descent along `velocity = momentum * velocity + gradient`. `nesterov` looks one such update further ahead.
func Momentum[loss, rate, wrt = variables[loss], gradients = _unchanged, momentum = 0.9, nesterov = false] {
  rule = _Momentum[momentum: momentum, nesterov: nesterov, ...]
  emit _Trainer[loss: loss, rate: rate, wrt: wrt, gradients: gradients, Rule: rule]
}

func _RMSProp[w, name, beta, epsilon] {
  type = _wide(w).dtype
  state variance = zeros(w.shape, type)
  emit update = func(g, rate, step) {
    variance = beta * variance + (1 - beta) * type(g).squared()
    w = w.dtype(type(w) - type(rate) * type(g) / (sqrt(variance) + epsilon))
  }
}

/// Descent along the gradient over the root of its running mean square, which keeps the share `beta` at each step.
func RMSProp[loss, rate, wrt = variables[loss], gradients = _unchanged, beta = 0.9, epsilon = 1e-8] {
  rule = _RMSProp[beta: beta, epsilon: epsilon, ...]
  emit _Trainer[loss: loss, rate: rate, wrt: wrt, gradients: gradients, Rule: rule]
}

func _Adam[w, name, beta1, beta2, epsilon, decay = 0, decayed = {}] {
  type = _wide(w).dtype
  state mean = zeros(w.shape, type)
  state variance = zeros(w.shape, type)
  emit update = func(g, rate, step) {
    mean = beta1 * mean + (1 - beta1) * type(g)
    variance = beta2 * variance + (1 - beta2) * type(g).squared()
    // 1 - beta ** step, without the cancellation.
    stride = type(rate) / -expm1(type(step) * log(beta1))
    unbias = 1 / -expm1(type(step) * log(beta2))
    kept = if __contains(decayed, name) { type(w) * (1 - type(rate) * decay) } else { type(w) }
    w = w.dtype(kept - stride * mean / (sqrt(variance * unbias) + epsilon))
  }
}

/// Adam (Kingma and Ba, 2015).
func Adam[loss, rate, wrt = variables[loss], gradients = _unchanged, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8] {
  rule = _Adam[beta1: beta1, beta2: beta2, epsilon: epsilon, ...]
  emit _Trainer[loss: loss, rate: rate, wrt: wrt, gradients: gradients, Rule: rule]
}

/// Adam, with each step also taking the share `rate * decay` off the variables `decayed` (Loshchilov and Hutter, 2019).
func AdamW[
  loss, rate, wrt = variables[loss], gradients = _unchanged, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8,
  decay = 0.01, decayed = wrt,
] {
  names = _decayedNames[chosen: decayed](__variables[f: wrt].names)
  rule = _Adam[beta1: beta1, beta2: beta2, epsilon: epsilon, decay: decay, decayed: names, ...]
  emit _Trainer[loss: loss, rate: rate, wrt: wrt, gradients: gradients, Rule: rule]
}
