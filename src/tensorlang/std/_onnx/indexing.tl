// ONNX's ops that read and write at positions.

func _Gather[axis](x, at) { emit __take(x, at, axis) }

// For each element of `at`, its own position along every axis but one, and its value along that.
func _elements(at, axis) {
  emit for other in indices(at.rank) { yield if other == axis { at } else { _positions(at.shape, other) } }
}

func _GatherElements[axis](x, at) { emit __gather(x, _elements(at, _axis(x, axis))) }

func _GatherND[batch_dims = 0](x, at) {
  batch = for axis in indices(batch_dims) { yield _positions(at.shape[..-1], axis) }
  emit __gather(x, batch + unstack(at, -1))
}

// `x` with each of `updates` combined into `x[at]`, one after another. `at` holds a position for each leading axis.
func _combinedAt[f](x, at, updates) {
  positions = broadcastTogether(at...)
  count = positions[0].scalarCount
  rows = updates.reshaped(to: <count> + x.shape[at.count..])
  r = for i in 0..count; y = x {
    place = for p in positions { yield p.flattened()[i] }
    emit y = y.updated(at: place, to: f(__gather(y, place), rows[i]))
  }
  emit r:y
}

func _scattered(x, at, updates, reduction) {
  _oneOf("reduction", reduction, {"none", "add", "mul", "mean", "max", "min"})
  emit if reduction == "none" {
    x.updated(at, updates)
  } else if reduction == "add" {
    x.adding(updates, at)
  } else if reduction == "mul" {
    _combinedAt[_Mul](x, at, updates)
  } else if reduction == "mean" {
    terms = if x.dtype.is(Floating) { float64 } else if x.dtype == uint64 { uint64 } else { int64 }
    totals = terms(x).adding(terms(updates), at)
    counts = ones(x.shape, terms).adding(1, at)
    x.dtype(if x.dtype.is(Floating) { totals / counts } else { floorDiv(totals, counts) })
  } else if reduction == "max" {
    _combinedAt[max](x, at, updates)
  } else {
    _combinedAt[min](x, at, updates)
  }
}

func _ScatterElements[axis, reduction = "none"](x, at, updates) {
  emit _scattered(x, _elements(at, _axis(x, axis)), updates, reduction)
}

func _Scatter[axis](x, at, updates) { emit _ScatterElements[axis: axis](x, at, updates) }
func _ScatterND[reduction = "none"](x, at, updates) { emit _scattered(x, unstack(at, -1), updates, reduction) }

func _TensorScatter[axis, mode](cache, update, starts = zeros(cache.shape[..1], int64)) {
  _oneOf("mode", mode, {"linear", "circular"})
  at = starts.expanded(at: 1) + range(update.shape[axis], int64)
  place = {_positions(at.shape, 0), if mode == "circular" { at % cache.shape[axis] } else { at }}
  emit cache.movingAxis(axis, 1).updated(at: place, to: update.movingAxis(axis, 1)).movingAxis(1, axis)
}

func _OneHot[axis, depth, opset](labels, values) {
  count = trunc(_one(depth))
  at = int64(labels)
  hot = oneHot(if opset < 11 { at } else { where(at < 0, at + int64(count), at) }, count, bool)
  emit where(hot, values[1], values[0]).movingAxis(-1, axis)
}

// `x` of <steps, batch, ...>, with the first `lengths[b]` steps of each example in reverse.
func _reversedUpTo(x, lengths) {
  steps = range(x.shape[0], int64).expanded(at: 1)
  emit x[where(steps < int64(lengths), int64(lengths) - 1 - steps, steps), range(x.shape[1])]
}

func _ReverseSequence[batch_axis, time_axis](x, lengths) {
  emit _reversedUpTo(x.swappingAxes(0, time_axis), lengths).swappingAxes(0, time_axis)
}
