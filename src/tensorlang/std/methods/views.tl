// Methods that rearrange elements.

/// The same elements in the shape `to`, of which one size may be -1.
func reshaped(x, to) { emit __reshape(x, to) }

/// `x` with its axes in the order `permutation`, or else reversed.
func transposed(x, permutation = false) {
  emit __transpose(x, if _given(permutation) { permutation } else { for i in indices(x.rank) { yield x.rank - 1 - i } })
}

/// `x` with new axes of size 1. `at` is their position in the result: one, or a list.
func expanded(x, at) {
  added = __axes(at, x.rank + __asShape(at).count)
  r = for axis in indices(x.rank + added.count); shape = x.shape {
    if __contains(added, axis) { emit shape = shape[..axis] + <1> + shape[axis..] }
  }
  emit __reshape(x, r:shape)
}

/// `x` with the order of its elements reversed along some axes, or else along all.
func reversed(x, alongAxes = false) { emit __reverse(x, __reducedAxes(x, alongAxes, false)) }

/// A copy of `x` in which `x[at]` is `to`. A list as `at` holds a position for each leading axis.
func updated(x, at, to) { emit __scatter(x, at, to) }

/// Each element times itself.
func squared(x) { emit x * x }
