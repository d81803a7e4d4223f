// Schedules: functions from the step count, which starts at 0, to a rate.

func _rateAt[rate](step) { emit if __kind(rate) == "function" { rate(step) } else { rate } }

func _positive(steps) {
  if __isWeak(steps) && steps <= 0 { __error("a schedule needs a positive number of steps, not", steps) }
  emit steps
}

/// A rate that falls along half a cosine wave in `steps` steps, and then stays at `to`.
func cosine[from, steps, to = 0](step) {
  emit to + (from - to) * cos(pi / 2 * min(step / _positive(steps), 1)).squared() * float32(step < steps)
}

/// A rate that is multiplied by `factor` in the course of every `steps` steps: smoothly, or at their end with `stairs`.
func exponential[from, factor, steps = 1, stairs = false](step) {
  periods = if stairs { floorDiv(step, _positive(steps)) } else { step / _positive(steps) }
  emit from * exp(log(factor) * periods)
}

/// `rates[0]` until the step `boundaries[0]`, then `rates[1]`, and so on. Each is a number, or a schedule that counts
/// its steps from its own start.
func piecewise[boundaries, rates](step) {
  if rates.count != boundaries.count + 1 {
    __error(boundaries.count, "boundaries need", boundaries.count + 1, "rates, not", rates.count)
  }
  r = for i, start in boundaries; rate = _rateAt[rate: rates[0]](step) {
    if i > 0 && start < boundaries[i - 1] { __error("the boundaries must rise, but they are", boundaries) }
    emit rate = where(step < start, rate, _rateAt[rate: rates[i + 1]](step - start))
  }
  emit r:rate
}

/// `rate`, a number or a schedule, scaled by a factor that rises evenly to 1 in the first `steps` steps.
func warmUp[rate, steps](step) { emit _rateAt[rate: rate](step) * min((step + 1.0) / max(steps, 1), 1) }
