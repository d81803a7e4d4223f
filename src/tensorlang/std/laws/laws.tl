// The laws that `simplify` uses. In each list, the first law that fits is the one used.

/// Functions that undo each other. These are part of the normal form.
identities = {
  law[from: func(a Floating) { emit log(exp(a)) }, to: func(a) { emit a }],
  law[from: func(a Floating) { emit exp(log(a)) }, to: func(a) { emit a }],
  law[from: func(a Floating) { emit log1p(expm1(a)) }, to: func(a) { emit a }],
  law[from: func(a Floating) { emit expm1(log1p(a)) }, to: func(a) { emit a }],
}

// With its gradient spelt out, so that a simplified derivative is `sigmoid` and not a choice between two halves.
func _softplus(a) { emit customGrad[nn.softplus, backward: func(a, y, g) { emit g * nn.sigmoid(a) }](a) }

func _unshifted(a) { emit !__isShifted(a) }

func _lastAxes(count) { emit for i in indices(count) { yield -1 - i } }

func _shiftedAlong(a, axes) { emit a - stopGradient(a.max(alongAxes: axes)) }

func _softmaxAlong(a, axes) { emit exp(a) / exp(a).sum(alongAxes: axes) }

func _logSoftmaxAlong(a, axes) { emit a - log(exp(a).sum(alongAxes: axes)) }

// The laws of sums over the last axes. Laws match up to the order of axes, so they serve any axes.
func _Summing[axes] {
  emit {
    law[
      from: func(a Floating) { emit _softmaxAlong(a, axes) },
      to: func(a) { emit _softmaxAlong(_shiftedAlong(a, axes), axes) },
      when: _unshifted,
    ],
    law[from: func(a Floating) { emit log(_softmaxAlong(a, axes)) }, to: func(a) { emit _logSoftmaxAlong(a, axes) }],
    law[
      from: func(a Floating) { emit log(exp(a).sum(squeezingAxes: axes)) },
      to: func(a) { emit a.logSumExp(squeezingAxes: axes) },
      when: _unshifted,
    ],
    law[
      from: func(a Floating, b Floating) { emit log(b * exp(a).sum(squeezingAxes: axes)) },
      to: func(a, b) { emit log(b) + a.logSumExp(squeezingAxes: axes) },
      when: func(a, b) { emit _unshifted(a) && b > 0 },
    ],
  }
}

/// Forms that neither overflow nor lose their digits.
stable = {
  law[from: func(a Floating) { emit exp(a) / (1 + exp(a)) }, to: func(a) { emit nn.sigmoid(a) }],
  law[from: func(a Floating) { emit 1 / (1 + exp(-a)) }, to: func(a) { emit nn.sigmoid(a) }],
  law[from: func(a Floating) { emit log(nn.sigmoid(a)) }, to: func(a) { emit -_softplus(-a) }],
  law[from: func(a Floating) { emit log(1 - nn.sigmoid(a)) }, to: func(a) { emit -_softplus(a) }],
  law[from: func(a Floating) { emit log(1 + exp(a)) }, to: _softplus],
  law[from: func(a Floating) { emit log1p(exp(a)) }, to: _softplus, when: func(a) { emit !__isChosen(a) }],
  law[from: func(a Floating) { emit log(1 + a) }, to: func(a) { emit log1p(a) }],
  law[from: func(a Floating) { emit exp(a) - 1 }, to: func(a) { emit expm1(a) }],
  // In half precision, `nn.softmax` converts on the way.
  law[from: func(a Floating) { emit log(nn.softmax(a)) }, to: func(a) { emit nn.logSoftmax(a) }],
  for count in {1, 2, 3, 4} { yield _Summing[axes: _lastAxes(count)] },
}

/// A solve in place of a product with an inverse.
solving = {
  law[from: func(a Floating, b Floating) { emit inverse(a) @ b }, to: func(a, b) { emit solve(a, b) }],
  law[
    from: func(a Floating<n, n>, b Floating<n>) { emit b @ inverse(a) },
    to: func(a, b) { emit solve(a.transposed(), b) },
  ],
  law[
    from: func(a Floating, b Floating) { emit b @ inverse(a) },
    to: func(a, b) { emit solve(a.swappingAxes(), b.swappingAxes()).swappingAxes() },
    when: func(a, b) { emit b.rank > 1 },
  ],
}

/// Laws with no better side, which only relations use.
rearranging = {
  law[from: func(a Floating, b Floating, c Floating) { emit a * (b + c) }, to: func(a, b, c) { emit a * b + a * c }],
  law[
    from: func(a Floating, b Floating, c Floating) { emit a @ (b + c) }, to: func(a, b, c) { emit a @ b + a @ c },
    when: func(a, b, c) { emit b.shape == c.shape },
  ],
  law[from: func(a Floating, b Floating) { emit exp(a + b) }, to: func(a, b) { emit exp(a) * exp(b) }],
}
