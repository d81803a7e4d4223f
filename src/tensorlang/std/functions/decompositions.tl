// Orthogonal decompositions, and what follows from singular values.

func _householderBackward(a, y, g) {
  inner = y:r @ g:r.upperTriangle().transposed() - g:q.transposed() @ y:q
  mirrored = inner.lowerTriangle() + inner.lowerTriangle(-1).transposed()
  emit _triangularSolve[lower: false](y:r, (g:q + y:q @ mirrored).transposed()).transposed()
}

func _qr[fullMatrices](a <m, n>) {
  k = min(m, n)
  width = if fullMatrices { m } else { k }
  thin = if k > 0 { customGrad[_householder, backward: _householderBackward](a[.., ..k]) } else { false }
  emit q = if k == 0 {
    eye(m, width, dtype: a.dtype)
  } else if width == k {
    thin:q
  } else {
    // The reflections multiply to I - Y @ T @ Yᵀ, and its first columns, `known`, determine the rest.
    known = thin:q * thin:flips - eye(m, k, dtype: a.dtype)
    rest = known @ _solve(known[..k].transposed(), known[k..].transposed())
    concat({thin:q, eye(m, m - k, offset: -k, dtype: a.dtype) + rest}, axis: 1)
  }
  emit r = if k == 0 {
    zeros(<width, n>, a.dtype)
  } else {
    pad(concat({thin:r, thin:q.transposed() @ a[.., k..]}, axis: 1), {{0, width - k}, 0})
  }
}

/// `:q`, with orthonormal columns, and the upper triangular `:r`, whose product is `a`. For `<m, n>`, `q` has
/// `min(m, n)` columns, or `m` with `fullMatrices`.
/// The derivative needs the first `min(m, n)` columns to be independent.
func qrDecomposition(a Number, fullMatrices bool<> = false) {
  _matrices(a)
  emit _eachMatrix[_qr[fullMatrices: fullMatrices]](a)
}

// `g[i, j] / gaps[i, j]` off the diagonal, where a zero gradient stays zero even if two values are equal.
func _overGaps(g <n, n>, gaps) { emit __chain_div(where(eye(n, dtype: bool), 0, g), _unitDiagonal(gaps)) }

func _eigenBackward(a, y, g) {
  gaps = y:values - y:values.expanded(at: 1)
  inner = diagonalMatrix(g:values) + _overGaps(_skew(y:vectors.transposed() @ g:vectors), gaps)
  emit y:vectors @ inner @ y:vectors.transposed()
}

func _skew(a) { emit 0.5 * a - 0.5 * a.transposed() }

func _symmetricEigen(a <n, n>) {
  r = if n > 0 { customGrad[_eigen, backward: _eigenBackward](_symmetric(a)) } else { false }
  emit values = if n > 0 { r:values } else { a.diagonal() }
  emit vectors = if n > 0 { r:vectors } else { a }
}

/// The ascending eigen`:values` of the symmetric part of `a`, and its orthonormal eigen`:vectors` as columns, each of
/// either sign. Derivatives other than the values' first need the values to be distinct.
func symmetricEigen(a Number) {
  _square(a)
  emit _eachMatrix[_symmetricEigen](a)
}

func _singularBackward(a <m, n>, y, g) {
  along = y:u.transposed() @ g:u
  left = _skew(along)
  right = _skew(y:v.transposed() @ g:v)
  column = y:s.expanded(at: 1)
  inner = diagonalMatrix(g:s) + _overGaps(left + right, y:s - column) + _overGaps(left - right, y:s + column)
  across = if m > n { y:u @ inner + __chain_div(g:u - y:u @ along, y:s) } else { y:u @ inner }
  emit across @ y:v.transposed()
}

func _svd(a <m, n>) {
  tall = if m < n { a.transposed() } else { a }
  r = if min(m, n) > 0 { customGrad[_singular, backward: _singularBackward](tall) } else { false }
  emit u = if min(m, n) == 0 { a[.., ..0] } else if m < n { r:v } else { r:u }
  emit s = if min(m, n) == 0 { a.diagonal() } else { r:s }
  emit v = if min(m, n) == 0 { a[..0].transposed() } else if m < n { r:u } else { r:v }
}

/// The descending singular values `:s`, and `:u` and `:v` with `min(m, n)` orthonormal columns each, for which `a` is
/// `u @ diagonalMatrix(s) @ v.swappingAxes()`. Derivatives other than the first of `s` need distinct, nonzero values.
func singularValueDecomposition(a Number) {
  _matrices(a)
  emit _eachMatrix[_svd](a)
}

// Which singular values exceed `tolerance` times the greatest.
func _significant(s, tolerance) { emit s > tolerance * s.max(alongAxes: -1) }

func _defaultTolerance(a) {
  _matrices(a)
  emit max(a.shape[-2], a.shape[-1]) * _wide(a).dtype.epsilon
}

/// How many singular values of each matrix exceed `tolerance` times the greatest, as `int32`. The default tolerance is
/// the longer side times the `epsilon` of `float32`, or of `float64` for that type.
func matrixRank(a Number, tolerance Number<> = _defaultTolerance(a)) {
  emit _significant(singularValueDecomposition(_wide(a)):s, tolerance).sum(squeezingAxes: -1)
}

// Golub and Pereyra's derivative at a constant rank, which holds where singular values are equal too.
func _pseudoInverseBackward(a, p, g) {
  pt = p.transposed()
  gt = g.transposed()
  emit (gt - a @ (p @ gt)) @ (p @ pt) + pt @ (p @ (gt - gt @ (p @ a))) - pt @ (g @ pt)
}

/// The Moore-Penrose inverse of each matrix. Singular values count as zero as they do in `matrixRank`.
func pseudoInverse(a Number, tolerance Number<> = _defaultTolerance(a)) {
  _matrices(a)
  forward = func(a) {
    r = _svd(a)
    emit (r:v * where(_significant(r:s, stopGradient(tolerance)), 1 / r:s, 0)) @ r:u.transposed()
  }
  emit _eachMatrix[customGrad[forward, backward: _pseudoInverseBackward]](a)
}

/// A norm of each matrix. `order` is "frobenius", "nuclear" (the sum of the singular values), 2 (the greatest of them),
/// 1 (the greatest sum of a column's magnitudes) or `inf` (that of a row's). -2, -1 and `-inf` take the least instead.
func matrixNorm(a Number, order = "frobenius") {
  _matrices(a)
  _oneOf("order", order, {"frobenius", "nuclear", 1, 2, inf, -1, -2, -inf})
  emit if order == "frobenius" {
    a.norm(squeezingAxes: {-2, -1})
  } else {
    sizes = if __contains({"nuclear", 2, -2}, order) {
      singularValueDecomposition(_wide(a)):s
    } else {
      _wide(a).norm(squeezingAxes: if abs(order) == 1 { -2 } else { -1 }, order: 1)
    }
    _floatType(a)(sizes.norm(squeezingAxes: -1, order: if order == "nuclear" { 1 } else { order * inf }))
  }
}
