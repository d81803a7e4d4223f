// Fits the Lotka-Volterra equations to counts of prey and predators, by differentiating an adaptive-step solver.
// populations.csv is synthetic: the rates [1.1, 0.4, 0.2, 0.8] from the start [8, 2], with 3% of noise.
//
//   tensorlang run examples/ode.tl --set file=counts.csv --set 'guess=[0.5, 0.02, 0.02, 0.8]'

// From `y` at the time `from` to the time `to`, by the Bogacki-Shampine method. `h` is the step to try first.
func advance[slope, tolerance](y, from, to, h) {
  emit for t = from; y = y; h = h; k1 = slope(y); t < to {
    assert(t + h > t, "the solver's step has shrunk to nothing at time", t)
    dt = min(h, to - t)
    k2 = slope(y + dt / 2 * k1)
    k3 = slope(y + dt * 3 / 4 * k2)
    next = y + dt * (2 * k1 + 3 * k2 + 4 * k3) / 9
    k4 = slope(next)
    error = stopGradient(abs(dt * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4) / 72 / (1 + abs(y))).max() / tolerance)
    if error <= 1 {
      emit t = t + dt
      emit y = next
      emit k1 = k4
    }
    // A step that was cut short to land on `to` says little about the next one.
    if t < to { emit h = dt * clip(0.9 * error ** (-1 / 3), 0.2, 5) }
  }
}

func solution[slope, tolerance](start, times <n>) {
  r = for i in 1..n; y = start; h = times[1] - times[0] {
    reached = advance[slope: slope, tolerance: tolerance](y, times[i - 1], times[i], h)
    emit h = reached:h
    emit y = reached:y
    yield path = y
  }
  emit concat({[start], r:path})
}

// The unknowns are logarithms, which keeps the rates and populations positive.
func Model[guess, start, tolerance] {
  var logRates = log(float64(guess))
  var logStart = log(start)

  emit loss = func(times, counts) {
    r = exp(logRates)
    slope = func(y) { emit y * [r[0] - r[1] * y[1], r[2] * y[0] - r[3]] }
    path = solution[slope: slope, tolerance: tolerance](exp(logStart), times)
    emit nn.meanSquaredError(log(path), log(counts))
  }
  emit rates = func() { emit exp(logRates) }
}

func Trainer[model, rate, steps] { emit train.Adam[loss: model:loss, rate: train.cosine[from: rate, steps: steps]] }

func Main[file = "examples/populations.csv", guess = [1, 0.5, 0.3, 1], tolerance = 1e-6, steps = 500, rate = 0.05]() {
  table = data.csv(file, columns: {"time", "prey", "predators"}, dtype: float64)
  counts = stack({table:prey, table:predators}, axis: 1)
  assert(table:time[1..] > table:time[..-1], "the times must rise")
  assert(counts > 0, "the counts must be positive")

  model = Model[guess: guess, start: counts[0], tolerance: tolerance]
  learn = Trainer[model: model, rate: rate, steps: steps]
  for i in 0..steps { progress(i, steps, loss: learn(table:time, counts)) }

  emit rates = model:rates()
  emit error = sqrt(model:loss(table:time, counts))
}
