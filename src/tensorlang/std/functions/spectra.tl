// The algorithms behind eigenvalues and singular values, on one matrix and without regard to gradients.
//
// Jacobi's method always converges, and is the quickest on a small matrix. A large one is reflected to a tridiagonal
// form, whose values come from bisection and whose vectors come from inverse iteration, all side by side in vectors.
// Jacobi's method then has work to do only if those vectors prove not to be good enough.

_LARGEST_FOR_JACOBI = 16

// Jacobi's method. In round k, row i is paired with row (k - i) % n, so n rounds meet every pair once.
_MOST_SWEEPS = 60

// For each row, the rotation that clears `off` in the symmetric block of its own and its partner's `diagonal`.
func _rotations(diagonal <n>, off, partners, tolerance, least) {
  small = tolerance * (sqrt(abs(diagonal)) * sqrt(abs(diagonal[partners])))
  needed = partners != range(n) && abs(off) > max(small, least)
  gap = 0.5 * diagonal[partners] - 0.5 * diagonal
  tangent = where(needed, off / (abs(gap) + hypot(gap, off)), 0)
  tangent = where(gap > 0 || (gap == 0 && range(n) < partners), tangent, -tangent)
  emit cosine = (1 / sqrt(1 + tangent * tangent)).expanded(at: 1)
  emit sine = cosine * tangent.expanded(at: 1)
  emit needed
}

func _rotated(x, turn, partners) { emit turn:cosine * x - turn:sine * x[partners] }

// Rotate the rows of `x` and of a `basis` until nothing is left to clear: both sides of a symmetric `x` if `twoSided`,
// and otherwise until its rows are orthogonal. What a change of `error` in `x` would clear is left.
func _jacobi(x <n, m>, basis, twoSided, error = 0, moving = true) {
  emit for x = x; basis = basis; moving = moving; sweeps = 0; moving && sweeps < _MOST_SWEEPS {
    sweep = for k in 0..n; y = x; turned = basis; moved = false {
      partners = (k - range(n)) % n
      turn = if twoSided {
        _rotations(y.diagonal(), mean(y[range(n), partners], y[partners, range(n)]), partners, x.dtype.epsilon, error)
      } else {
        // Both rows of a pair take the same product, however its sum was ordered.
        products = vectorDot(y, y[partners])[min(range(n), partners)]
        squares = vectorDot(y, y)
        _rotations(
          squares, products, partners, sqrt(m) * x.dtype.epsilon, error * sqrt(max(squares, squares[partners])),
        )
      }
      emit y = _rotated(y, turn, partners)
      if twoSided {
        cleared = turn:needed.expanded(at: 1) && range(n) == partners.expanded(at: 1)
        emit y = where(cleared, 0, _rotated(y.transposed(), turn, partners))
      }
      emit turned = _rotated(turned, turn, partners)
      emit moved = moved || turn:needed.any()
    }
    emit x = sweep:y
    emit basis = sweep:turned
    emit moving = sweep:moved
    emit sweeps = sweeps + 1
  }
}

// The steps to take on a matrix with `n` columns before going on with only the rest of it.
func _leading(n) { emit if n > _PANEL { _STRIP * floorDiv(n, 3 * _STRIP) } else { n } }

// Join the results of those steps with the rest's. The reflections' vectors are the rows of `vectors`.
func _reflectionsJoined(vectors, more) { emit concat({vectors, pad(more, {0, {vectors.shape[0], 0}})}) }

// A symmetric matrix's tridiagonal form. `beside[k]` lies between `diagonal[k]` and the next, and the last is zero.
func _tridiagonal(a <n, n>) {
  h = _leading(n)
  r = for k in 0..h; rest = a {
    reflection = _reflection(rest[k], k + 1)
    v = reflection:vector
    p = reflection:weight * (rest @ v)
    w = p - 0.5 * reflection:weight * (p @ v) * v
    yield diagonal = rest[k, k]
    yield beside = reflection:pivot
    yield vectors = v
    yield weights = reflection:weight
    emit rest = rest - outer(v, w) - outer(w, v)
  }
  more = if h < n { _tridiagonal(r:rest[h.., h..]) } else { false }
  emit diagonal = if h < n { concat({r:diagonal, more:diagonal}) } else { r:diagonal }
  emit beside = if h < n { concat({r:beside, more:beside}) } else { r:beside }
  emit vectors = if h < n { _reflectionsJoined(r:vectors, more:vectors) } else { r:vectors }
  emit weights = if h < n { concat({r:weights, more:weights}) } else { r:weights }
}

// A square matrix's upper bidiagonal form, as the `pairs` of each row, and the reflections that mix its columns.
func _bidiagonal(a <n, n>) {
  h = _leading(n)
  r = for k in 0..h; rest = a {
    left = _reflection(rest[.., k], k)
    y = left:weight * (left:vector @ rest)
    right = _reflection(rest[k] - y, k + 1)
    x = right:weight * (rest @ right:vector - (y @ right:vector) * left:vector)
    yield pairs = stack({left:pivot, right:pivot})
    yield vectors = right:vector
    yield weights = right:weight
    emit rest = rest - outer(left:vector, y) - outer(x, right:vector)
  }
  more = if h < n { _bidiagonal(r:rest[h.., h..]) } else { false }
  emit pairs = if h < n { concat({r:pairs, more:pairs}) } else { r:pairs }
  emit vectors = if h < n { _reflectionsJoined(r:vectors, more:vectors) } else { r:vectors }
  emit weights = if h < n { concat({r:weights, more:weights}) } else { r:weights }
}

// The product of a form's reflections, times `z`.
func _reflectedBack(form, z) {
  v = form:vectors
  weights = form:weights.expanded(at: 1)
  emit z - v.transposed() @ _substitute[lower: false](_unitDiagonal(weights * (v @ v.transposed())), weights * (v @ z))
}

// A tridiagonal matrix's eigenvalues of the given `ranks`. As many lie below x as the matrix less x has negative pivots.
func _bisected(diagonal <n>, beside, ranks) {
  T = diagonal.dtype
  squares = max(beside.rolled(1).squared(), T.smallestNormal)
  bound = 2 ** ceil(log2(2 * (abs(diagonal) + 2 * abs(beside).max()).max()))
  r = for step in 0..floor(6 - log2(T.epsilon)); low = full(ranks.shape, -bound); width = bound {
    x = low + width
    counted = for i in 0..n; pivots = full(ranks.shape, inf, T); below = zeros(ranks.shape, T) {
      emit pivots = diagonal[i] - x - squares[i] / pivots
      emit below = where(signBit(pivots), below + 1, below)
    }
    emit low = where(counted:below <= T(ranks), x, low)
    emit width = 0.5 * width
  }
  emit r:low
}

// Orthonormal eigenvectors for those `values`, as columns that have only every `stride`th element.
func _inverseIterated(diagonal <n>, beside, values <count>, stride = 1) {
  T = diagonal.dtype
  least = T.epsilon * max(abs(values).max(), T.epsilon)
  before = beside.rolled(1)
  // A shift that misses a cluster by a little favours none of its members.
  factors = for i in 0..n; inverse = zeros(<count>, T) {
    pivots = diagonal[i] - (values + 4 * least) - before[i] * before[i] * inverse
    emit inverse = 1 / where(abs(pivots) < least, least, pivots)
    yield inverses = inverse
  }
  solved = func(z) {
    down = for i in 0..n; y = zeros(<count>, T) {
      emit y = (z[i] - before[i] * y) * factors:inverses[i]
      yield rows = y
    }
    up = for step in 0..n; y = zeros(<count>, T) {
      i = n - 1 - step
      emit y = down:rows[i] - beside[i] * factors:inverses[i] * y
      yield rows = y
    }
    scaled = up:rows.reversed(alongAxes: 0) / abs(up:rows).max(alongAxes: 0)
    emit where(isFinite(scaled), scaled, 0)
  }
  // Each column starts differently. Where some end up nearly dependent, what is left of them is inexact.
  scattered = range(count * count, float64).squared().reshaped(to: <count, count>) * 0.6180339887498949
  r = for q = T(scattered - floor(scattered) - 0.5); inexact = true; rounds = 0; inexact && rounds < 3 {
    twice = for pass in 0..2; z = pad(q.expanded(at: 1), {0, {0, stride - 1}, 0}).reshaped(to: <n, count>) {
      emit z = solved(z)
    }
    columns = twice:z.reshaped(to: <count, stride, count>)[.., 0]
    factored = _householder(columns)
    emit q = factored:q
    emit inexact = (abs(factored:r.diagonal()) < 0.25 * columns.norm(squeezingAxes: 0)).any()
    emit rounds = rounds + 1
  }
  emit r:q
}

// How far from the truth the vectors of `n` values may leave a matrix.
func _allowedError(values <n>) { emit 2 * sqrt(n) * values.dtype.epsilon * abs(values).max() }

func _offDiagonal(a <n, n>) { emit where(eye(n, dtype: bool), 0, abs(a)) }

func _eigen(a <n, n>) {
  scale = _scaleOf(a)
  a = a / scale
  found = if _exceeds(n, _LARGEST_FOR_JACOBI) {
    form = _tridiagonal(a)
    values = _bisected(form:diagonal, form:beside, range(n))
    basis = _reflectedBack(form, _inverseIterated(form:diagonal, form:beside, values)).transposed()
    x = _symmetric(basis @ a @ basis.transposed())
    error = _allowedError(values)
    {values, _jacobi(x, basis, twoSided: true, error: error, moving: _offDiagonal(x).max() > error)}
  } else {
    r = _jacobi(a, eye(n, dtype: a.dtype), twoSided: true)
    {r:x.diagonal().sorted(), r}
  }
  emit values = found[0] * scale
  emit vectors = where(isNaN(scale), nan, found[1]:basis[found[1]:x.diagonal().argsort()].transposed())
}

// The decomposition of a matrix that is not wide.
func _singular(a <m, n>) {
  scale = _scaleOf(a)
  a = a / scale
  found = if _exceeds(n, _LARGEST_FOR_JACOBI) && __kind(m) == "number" {
    // The tridiagonal matrix with the bidiagonal's elements beside a diagonal of zeros has the eigenvalues s and -s,
    // and the even elements of its eigenvectors make the right singular vectors.
    form = _bidiagonal(if m > n { _householder(a):r } else { a })
    beside = form:pairs.flattened()
    zero = zeros(<2 * n>, a.dtype)
    s = max(_bisected(zero, beside, 2 * n - 1 - range(n)), 0)
    basis = _reflectedBack(form, _inverseIterated(zero, beside, s, stride: 2)).transposed()
    x = basis @ a.transposed()
    error = _allowedError(s)
    lengths = x.norm(squeezingAxes: 1)
    overlaps = _offDiagonal(x @ x.transposed()) > error * max(lengths, lengths.expanded(at: 1))
    {s, _jacobi(x, basis, twoSided: false, error: error, moving: overlaps.any())}
  } else {
    r = _jacobi(a.transposed(), eye(n, dtype: a.dtype), twoSided: false)
    {r:x.norm(squeezingAxes: 1).sorted(descending: true), r}
  }
  order = found[1]:x.norm(squeezingAxes: 1).argsort(descending: true)
  // Dividing the columns by their lengths would fail for those of length 0.
  left = _householder(found[1]:x[order].transposed())
  emit u = where(left:r.diagonal() < 0, -left:q, left:q)
  emit s = found[0] * scale
  emit v = where(isNaN(scale), nan, found[1]:basis[order].transposed())
}
