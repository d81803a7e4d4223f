// The algorithms behind linear algebra, on one matrix and without regard to gradients.
//
// Each is a loop with a step for each row or column. A large matrix is cut at compile time into panels that are narrow
// enough for such a loop to stay in cache, and the rest of the work is matrix products.

_PANEL = 64
_PIVOTED_PANEL = 32
_STRIP = 16

// A size that is only named counts as small.
func _exceeds(size, limit) { emit __kind(size) == "number" && size > limit }

// About half of `size`, in whole panels.
func _half(size, panel = _PANEL) { emit panel * floorDiv(size + 2 * panel - 1, 2 * panel) }

func _triangle(a, lower, offset) { emit if lower { a.lowerTriangle(-offset) } else { a.upperTriangle(offset) } }

func _unitDiagonal(a) { emit where(eye(a.shape[0], dtype: bool), 1, a) }

func _substituteRows[lower](a <n, n>, b) {
  r = for step in 0..n; x = zeros(b.shape, b.dtype) {
    i = if lower { step } else { n - 1 - step }
    known = where(if lower { range(n) < i } else { range(n) > i }, a[i], 0)
    emit x = x.updated(at: i, to: (b[i] - known @ x) / a[i, i])
  }
  emit r:x
}

// The same by strips of rows, which makes most of it products when there are many right-hand sides.
func _substituteStrips[lower](a <n, n>, b <n, m>) {
  count = floorDiv(n, _STRIP)
  r = for step in 0..count; x = zeros(<count, _STRIP, m>, b.dtype) {
    strip = if lower { step } else { count - 1 - step }
    i = strip * _STRIP
    known = where(if lower { range(n) < i } else { range(n) >= i + _STRIP }, a[i..i + _STRIP], 0)
    rest = b[i..i + _STRIP] - known @ x.reshaped(to: b.shape)
    emit x = x.updated(at: strip, to: _substituteRows[lower: lower](a[i..i + _STRIP, i..i + _STRIP], rest))
  }
  emit r:x.reshaped(to: b.shape)
}

// The solution of a triangular system. The other triangle is not read.
func _substitute[lower](a <n, n>, b <n, m>) {
  part = _substitute[lower: lower]
  striped = _exceeds(n, _PANEL - 1) && _exceeds(m, _STRIP - 1)
  emit if b.scalarCount == 0 {
    b
  } else if _exceeds(n, 2 * _PANEL) || (striped && n % _STRIP != 0) {
    h = if n > 2 * _PANEL { 2 * _half(floorDiv(n + 1, 2)) } else { n - n % _STRIP }
    if lower {
      top = part(a[..h, ..h], b[..h])
      concat({top, part(a[h.., h..], b[h..] - a[h.., ..h] @ top)})
    } else {
      bottom = part(a[h.., h..], b[h..])
      concat({part(a[..h, ..h], b[..h] - a[..h, h..] @ bottom), bottom})
    }
  } else if striped {
    _substituteStrips[lower: lower](a, b)
  } else {
    _substituteRows[lower: lower](a, b)
  }
}

func _swapped(x, i, j) { emit x.updated(at: i, to: x[j]).updated(at: j, to: x[i]) }

// Gaussian elimination: `a[rows][.., columns]` is L @ U, both held in `lu`, and `parity` is the sign of the reordering.
// The pivot is the greatest of its column or, if `complete`, of all that is left.
func _eliminateRows(a <n, n>, complete = false) {
  emit for k in 0..n; lu = a; rows = range(n); columns = range(n); parity = a.dtype(1) {
    if n > 0 {
      left = range(n) >= k
      if complete {
        column = where(left, where(left.expanded(at: 1), abs(lu), -1).max(squeezingAxes: 0), -1).argmax()
        emit lu = _swapped(lu.transposed(), k, column).transposed()
        emit columns = _swapped(columns, k, column)
        emit parity = where(column == k, parity, -parity)
      }
      row = where(left, abs(lu[.., k]), -1).argmax()
      emit lu = _swapped(lu, k, row)
      emit rows = _swapped(rows, k, row)
      emit parity = where(row == k, parity, -parity)
      below = (range(n) > k).expanded(at: 1)
      multiples = lu[.., k].expanded(at: 1) / where(lu[k, k] == 0, 1, lu[k, k])
      emit lu = where(below && left, where(range(n) == k, multiples, lu - multiples * lu[k]), lu)
    }
  }
}

// Crout's order of elimination, in which step k turns just `columns[k]` into a column of L, and writes one row of U.
// No row moves until the end: `places` says where each is to go.
func _eliminatePanel(a <m, n>) {
  r = for k in 0..n; columns = a.transposed(); upper = zeros(<n, n>, a.dtype); places = range(m); odd = false {
    column = columns[k] - upper[.., k] @ columns
    row = _inBounds(where(places >= k, abs(column), -1).argmax(), m)
    pivot = column[row]
    place = places[row]
    rest = where(range(n) > k, columns[.., row] - columns[.., row] @ upper, 0)
    emit places = where(places == k, place, where(places == place, k, places))
    emit odd = odd != (place != k)
    emit upper = upper.updated(at: k, to: where(range(n) == k, pivot, rest))
    emit columns = columns.updated(at: k, to: where(places > k, column / where(pivot == 0, 1, pivot), 0))
  }
  rows = _inBounds(r:places.updated(at: _inBounds(r:places, m), to: range(m)), m)
  emit lu = r:columns.transposed()[rows] + pad(r:upper, {{0, m - n}, 0})
  emit rows
  emit parity = where(r:odd, a.dtype(-1), 1)
}

func _eliminateHalves(a <m, n>) {
  h = _half(n, _PIVOTED_PANEL)
  part = func(a) { emit if a.shape[1] > _PIVOTED_PANEL { _eliminateHalves(a) } else { _eliminatePanel(a) } }
  left = part(a[.., ..h])
  top = _substitute[lower: true](_unitDiagonal(left:lu[..h]), a[.., h..][left:rows[..h]])
  right = part(a[.., h..][left:rows[h..]] - left:lu[h..] @ top)
  emit lu = concat({concat({left:lu[..h], top}, axis: 1), concat({left:lu[h..][right:rows], right:lu}, axis: 1)})
  emit rows = _inBounds(concat({left:rows[..h], left:rows[h..][right:rows]}), m)
  emit parity = left:parity * right:parity
}

// Elimination with partial pivoting: `a[rows]` is L @ U.
func _eliminate(a <n, n>) {
  emit if _exceeds(n, _PANEL) { _eliminateHalves(a) }
    else if _exceeds(n, _STRIP) { _eliminatePanel(a) }
    else { _eliminateRows(a) }
}

// From the first rows of a symmetric matrix, those of the transpose of its Cholesky factor.
func _choleskyRows(a <n, m>) {
  emit if _exceeds(n, _PANEL) {
    h = _half(n)
    top = _choleskyRows(a[..h])
    bottom = _choleskyRows(a[h.., h..] - top[.., h..n].transposed() @ top[.., h..])
    concat({top, pad(bottom, {0, {h, 0}})})
  } else {
    r = for k in 0..n; upper = zeros(a.shape, a.dtype) {
      if n > 0 {
        rest = a[k] - upper[.., k] @ upper
        emit upper = upper.updated(at: k, to: where(range(m) >= k, rest / sqrt(rest[k]), 0))
      }
    }
    r:upper
  }
}

// NaN if `a` is not finite, and otherwise a scale that brings its elements to at most 1.
func _scaleOf(a) {
  greatest = abs(a).max()
  emit where(greatest == 0, 1, where(greatest < inf, greatest, nan))
}

// The reflection I - weight * outer(vector, vector) that takes `x[k..]` to `pivot` and zeros, with LAPACK's sign.
func _reflection(x <m>, k) {
  // It does not depend on the scale of `x`, and one made from subnormal numbers would not be orthogonal.
  x = where(range(m) >= k, x, 0)
  scale = stopGradient(_scaleOf(x))
  x = x / scale
  head = x[_inBounds(k, m)]
  tail = where(range(m) > k, x, 0)
  skipped = (tail == 0).all()
  pivot = where(skipped, head, -copySign(sqrt(x @ x), head))
  emit vector = where(range(m) == k, 1, tail / where(skipped, 1, head - pivot))
  emit weight = where(skipped, 0, 1 - head / pivot)
  emit pivot = pivot * scale
}

// The reflections that take `a` to the triangle `r`.
func _reflections(a <m, n>) {
  steps = for k in 0..n; columns = a.transposed() {
    next = _reflection(columns[k], k)
    emit columns = columns - outer(next:weight * (columns @ next:vector), next:vector)
    yield vectors = next:vector
    yield weights = next:weight
  }
  emit vectors = steps:vectors
  emit weights = steps:weights
  emit r = steps:columns[.., ..n].transposed().upperTriangle()
}

// Householder's method on a matrix that is not wide. `flips` is -1 where no reflection was needed.
func _householder(a <m, n>) {
  h = if _exceeds(n, _PANEL) { _PANEL } else { n }
  panel = _reflections(a[.., ..h])
  v = panel:vectors
  flips = where(panel:weights == 0, a.dtype(-1), 1)
  whole = if _exceeds(n, _STRIP) {
    // The panel's reflections multiply to I - vᵀ @ t @ v.
    overlaps = _unitDiagonal(panel:weights.expanded(at: 1) * (v @ v.transposed()))
    t = _substituteRows[lower: false](overlaps, diagonalMatrix(panel:weights))
    first = eye(m, h, dtype: a.dtype) - v.transposed() @ (t @ v[.., ..h])
    if h == n {
      {first, panel:r, flips}
    } else {
      right = a[.., h..] - v.transposed() @ (t.transposed() @ (v @ a[.., h..]))
      rest = _householder(right[h..])
      others = pad(rest:q, {{h, 0}, 0}) - v.transposed() @ (t @ (v[.., h..] @ rest:q))
      r = concat({concat({panel:r, right[..h]}, axis: 1), pad(rest:r, {0, {h, 0}})})
      {concat({first, others}, axis: 1), r, concat({flips, rest:flips})}
    }
  } else {
    product = for step in 0..n; columns = eye(n, m, dtype: a.dtype) {
      k = n - 1 - step
      emit columns = columns - outer(panel:weights[k] * (columns @ v[k]), v[k])
    }
    {product:columns.transposed(), panel:r, flips}
  }
  emit q = whole[0]
  emit r = whole[1]
  emit flips = whole[2]
}
