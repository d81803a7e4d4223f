// Functions from one bundle of gradients to another, for a trainer's `gradients`. `->` chains them.

/// The Euclidean norm of all the tensors in a bundle together, as `float32`, or `float64` if one of them is.
func norm(gradients) {
  widest = for g in gradients; type = float32 { if g.dtype == float64 { emit type = float64 } }
  type = widest:type
  r = for g in gradients; total = type(0) { emit total = total + type(g).squared().sum() }
  emit if r:total == inf {
    // The squares overflowed, which the norm itself need not.
    shrink = if type == float64 { 2.0 ** -600 } else { 2.0 ** -80 }
    small = for g in gradients; total = type(0) { emit total = total + (type(g) * shrink).squared().sum() }
    sqrt(small:total) / shrink
  } else {
    sqrt(r:total)
  }
}

func _limit(to) {
  if __isWeak(to) && !(to > 0) { __error("gradients are clipped to a positive limit, not", to) }
  emit to
}

/// The gradients, scaled together so that their `norm` is at most `to`.
func clipNorm[to](gradients) {
  scale = to / max(norm(gradients), _limit(to))
  emit for name, g in gradients { yield g.dtype(_wide(g) * _wide(g).dtype(scale)) }
}

/// The gradients, with each element limited to between `-to` and `to`.
func clipValue[to](gradients) { emit for name, g in gradients { yield max(-to, min(g, _limit(to))) } }

// A pattern that matches nothing, or the wrong model's variables, would silently turn the decay off.
func _decayedNames[chosen](trained) {
  names = __variables[f: chosen].names
  if names.count == 0 { __error("no variables are chosen for decay", hint: "`variables[loss].names` lists them") }
  for name in names { if !__contains(trained, name) { __error(name, "is chosen for decay, but is not trained") } }
  emit names
}

/// The gradients, plus `by` times each variable in `of`: the gradient of the penalty `by / 2 * w.squared().sum()`.
func weightDecay[of, by](gradients) {
  names = _decayedNames[chosen: of](gradients.names)
  weights = __variables[f: of]
  emit for name, g in gradients { yield if __contains(names, name) { g + by * weights[name] } else { g } }
}
