// Sorting and selecting along one axis.

// Equal elements keep their order either way. NaN counts as the greatest.
func _order(x, descending) {
  emit if descending {
    x.shape[-1] - 1 - __argsort(_counted(x).reversed(alongAxes: -1)).reversed(alongAxes: -1)
  } else {
    __argsort(_counted(x))
  }
}

/// The positions that sort an axis, as `int32`. The sort is stable, and NaN counts as the greatest.
func argsort(x, alongAxis = -1, descending = false) {
  emit __moveAxis(_order(__moveAxis(x, alongAxis, -1), descending), -1, alongAxis)
}

/// `x` sorted along an axis.
func sorted(x, alongAxis = -1, descending = false) { emit x.taken(x.argsort(alongAxis, descending), alongAxis) }

// The first `k` positions of the descending order, by `k` passes over the last axis, which is quicker than a sort.
func _leaders(x, k) {
  steps = range(x.shape[-1])
  r = for i in 0..k; taken = zeros(x.shape, bool) {
    greatest = where(taken, __identity("max", x.dtype), x).max(alongAxes: -1)
    at = where(!taken && (x == greatest || x != x), steps, x.shape[-1] - 1).min(squeezingAxes: -1)
    emit taken = taken || steps == at.expanded(at: -1)
    yield positions = at
  }
  emit __moveAxis(r:positions, 0, -1)
}

func _firstPositions(x, k) {
  emit if k > 0 && k <= 16 { _leaders(x, k) } else { _part(_order(x, descending: true), x.rank - 1, 0, k) }
}

// The same for a long axis, cut into groups. The `k` greatest elements lie in the `k` groups with the greatest maxima.
func _firstPositionsByGroups(x, k) {
  size = x.shape[-1]
  width = if size >= 4096 * k { 64 } else if size >= 256 * k { 16 } else { 8 }
  padded = pad(x, _repeated(0, x.rank - 1) + {{0, -size % width}}, __identity("max", x.dtype))
  groups = padded.reshaped(to: x.shape[..-1] + <padded.shape[-1] / width, width>)
  chosen = _firstPositions(groups.max(squeezingAxes: -1), k).sorted()
  leading = for axis in indices(x.rank - 1) { yield _positions(chosen.shape, axis) }
  among = _firstPositions(__gather(groups, leading + {chosen}).reshaped(to: x.shape[..-1] + <k * width>), k)
  emit chosen.taken(floorDiv(among, width)) * width + among % width
}

/// The `k` greatest `:values` along an axis, greatest first, and their `:indices`.
func topK(x, k, alongAxis = -1) {
  axis = _axis(x, alongAxis)
  spare = x.shape[axis] - k
  if _exceeds(-k, 0) || _exceeds(-spare, 0) { __error("cannot take the top", k, "of", x.shape[axis]) }
  if __kind(spare) != "number" { assert(spare >= 0, "cannot take the top", k, "of", x.shape[axis]) }
  lines = __moveAxis(_counted(x), axis, -1)
  long = k > 1 && _exceeds(x.shape[axis], 32 * k)
  positions = __moveAxis(if long { _firstPositionsByGroups(lines, k) } else { _firstPositions(lines, k) }, -1, axis)
  emit values = x.taken(positions, axis)
  emit indices = positions
}

// The vector `x`, cut or filled up to `count` elements, with `fill` from the position `used` on.
func _fitted(x, count, used, fill) {
  longer = pad(x, {{0, max(0, __asSize(count) - x.shape[0])}})
  emit where(range(count) < used, longer[..count], fill)
}

// The positions at which a vector is true, followed by zeros.
func _truePositions(flags <n>) {
  emit zeros(<n + 1>, int32).updated(at: where(flags, flags.cumulativeSum(), 0), to: range(n))[1..]
}

/// The positions of the first `count` elements that are not zero, as `int32<count, x.rank>`. Spare rows hold `fill`.
func nonzero(x, count = x.scalarCount, fill Integral<> = -1) {
  if x.rank == 0 { __error("a scalar has no positions") }
  found = x.nonzeroCount()
  flat = _fitted(_truePositions(bool(x).flattened()), count, found, 0)
  positions = for axis, size in x.shape { yield floorDiv(flat, max(1, __product(x.shape[axis + 1..]))) % max(1, size) }
  emit where(range(count).expanded(at: 1) < found, stack(positions, axis: 1), fill)
}

/// The first `count` distinct `:values`, in ascending order, with the `:indices` in `x.flattened()` at which each
/// first occurs and their `:counts`. Spare places hold `fill`, -1 and 0. `:inverse` has the shape of `x` and holds the
/// rank of each element among the distinct values, and `:found` says how many there are. Each NaN is distinct.
func unique(x, count = x.scalarCount, fill = x.dtype(0)) {
  size = x.scalarCount
  order = x.flattened().argsort()
  ascending = x.flattened()[order]
  first = range(size) == 0 || ascending != ascending.rolled(1)
  ranks = first.cumulativeSum() - 1
  starts = _truePositions(first)
  distinct = first.sum()
  emit values = _fitted(ascending[starts], count, distinct, fill)
  emit indices = _fitted(order[starts], count, distinct, -1)
  emit counts = _fitted(zeros(<size>, int32).adding(1, at: ranks), count, distinct, 0)
  emit inverse = ranks.updated(at: order, to: ranks).reshaped(to: x.shape)
  emit found = distinct
}
