// Hamiltonian Monte Carlo, written for one chain. `vmap` runs many at once, each with its own random draws.
//
//   tensorlang run examples/hmc.tl --set chains=1000 --set dimensions=3

// A banana: x[0] is standard normal, and each of the rest is normal around (x[0] ** 2 - 1) / 2.
// So every mean is 0, the first variance is 1 and the others are 1.5.
func energy(x) { emit (x[0].squared() + (x[1..] - (x[0].squared() - 1) / 2).squared().sum()) / 2 }

func leapfrog(x, p, stride, leaps) {
  slope = grad[energy]
  r = for i in 0..leaps; x = x; p = p + stride / 2 * slope(x) {
    emit p = p - stride * slope(x)
    emit x = x + stride * p
  }
  emit position = r:x
  emit momentum = r:p - stride / 2 * slope(r:x)
}

func transition[stride, leaps](x) {
  p = random.normal(x.shape)
  // A varying stride keeps a path from always ending where it began.
  end = leapfrog(x, p, stride * (0.5 + random.uniform()), leaps)
  current = energy(x) + p.squared().sum() / 2
  proposed = energy(end:position) + end:momentum.squared().sum() / 2
  emit accepted = log(random.uniform()) < current - proposed
  emit position = where(accepted, end:position, x)
}

func Main[chains = 256, dimensions = 10, warmUp = 200, draws = 1000, stride = 0.3, leaps = 20]() {
  move = vmap[transition[stride: stride, leaps: leaps]]
  r = for i in 0..warmUp + draws; x = random.normal(<chains, dimensions>) {
    moved = move(x)
    emit x = moved:position
    yield samples = x
    yield accepted = moved:accepted.mean()
  }

  emit acceptance = r:accepted[warmUp..].mean()
  emit means = r:samples[warmUp..].mean(squeezingAxes: {0, 1})
  emit variances = r:samples[warmUp..].variance(squeezingAxes: {0, 1})
}
