// Linear systems, determinants and the Cholesky factor.
//
// `_eachMatrix` maps an algorithm for one matrix over a batch. Differentiating its loops would keep a matrix for every
// row, so each has a closed-form gradient. Those solve systems in turn, and a `customGrad` cannot name itself, so
// `depth` counts the orders that are left before the loops themselves are differentiated.

_DEPTH = 2

func _square(a) {
  _matrices(a)
  if a.shape[-2] != a.shape[-1] { __error("expected square matrices, found the shape", a.shape) }
}

func _symmetric(a) { emit mean(a, a.swappingAxes()) }

// `f`, a function of matrices, over the leading axes of its inputs, in floats of at least 32 bits.
func _eachMatrix[f](inputs...) {
  batch = broadcastShapes(for x in inputs { yield x.shape[..-2] }...)
  wide = __widened(__unified(inputs, true))
  results = if batch.count == 0 {
    f(wide...)
  } else {
    vmap[f](for x in wide {
      yield x.broadcasted(to: batch + x.shape[-2..]).reshaped(to: <__product(batch)> + x.shape[-2..])
    }...)
  }
  restore = func(y) { emit __unified(inputs, true)[0].dtype(y.reshaped(to: batch + y.shape[min(batch.count, 1)..])) }
  several = __kind(results) == "bundle" && results.count > 1
  emit if several { for y in results { yield restore(y) } } else { restore(results) }
}

// `f`, which solves for a matrix of right-hand sides, over a batch. One vector may stand for that matrix.
func _eachSystem[f](a, b) {
  _square(a)
  if b.rank == 0 || b.shape[-min(b.rank, 2)] != a.shape[-1] {
    hint = "the right-hand side is one vector, or matrices with as many rows as the system"
    __error("cannot solve a system of", a.shape, "for", b.shape, hint: hint)
  }
  emit if b.rank == 1 {
    _eachMatrix[f](a, b.expanded(at: 1)).squeezed(at: -1)
  } else {
    // One matrix is factored once for a whole batch of right-hand sides.
    if a.rank == 2 && b.rank > 2 {
      rows = __moveAxis(b, -2, 0)
      x = _eachMatrix[f](a, rows.reshaped(to: <a.shape[0], __product(rows.shape[1..])>))
      __moveAxis(x.reshaped(to: rows.shape), 0, -2)
    } else {
      _eachMatrix[f](a, b)
    }
  }
}

func _triangularSolve[lower, depth = _DEPTH](a, b) {
  backward = func(a, b, x, g) {
    byB = _triangularSolve[lower: !lower, depth: depth - 1](a.transposed(), g)
    emit _triangle(-(byB @ x.transposed()), lower, 0)
    emit byB
  }
  plain = _substitute[lower: lower]
  emit if depth == 0 { plain(a, b) } else { customGrad[plain, backward: backward](a, b) }
}

/// The `x` for which `a @ x` is `b`, reading only the lower triangle of `a`, or else only the upper. With
/// `unitDiagonal` the diagonal is taken to be ones. `b` is one vector, or matrices.
func triangularSolve(a Number, b Number, lower bool<> = true, unitDiagonal bool<> = false) {
  system = func(a, b) { emit _triangularSolve[lower: lower](if unitDiagonal { _unitDiagonal(a) } else { a }, b) }
  emit _eachSystem[system](a, b)
}

// The solution of a system, or of its transpose, from what `_eliminate` made of it.
func _substituteTwice[transposed](lu, rows, b) {
  emit if transposed {
    y = _substitute[lower: false](_unitDiagonal(lu).transposed(), _substitute[lower: true](lu.transposed(), b))
    y.updated(at: rows, to: y)
  } else {
    _substitute[lower: false](lu, _substitute[lower: true](_unitDiagonal(lu), b[rows]))
  }
}

// The same, as a differentiable function of `a`, of which `lu` and `rows` are constant by-products.
func _solveFactored[transposed, depth = _DEPTH](a, b, lu, rows) {
  forward = func(a, b) { emit _substituteTwice[transposed: transposed](lu, rows, b) }
  backward = func(a, b, x, g) {
    byB = _solveFactored[transposed: !transposed, depth: depth - 1](a, g, lu, rows)
    emit -(if transposed { x @ byB.transposed() } else { byB @ x.transposed() })
    emit byB
  }
  emit if depth > 0 {
    customGrad[forward, backward: backward](a, b)
  } else {
    again = _eliminate(a)
    _substituteTwice[transposed: transposed](again:lu, again:rows, b)
  }
}

func _solve(a, b) {
  factors = _eliminate(stopGradient(a))
  emit _solveFactored[transposed: false](a, b, factors:lu, factors:rows)
}

/// The `x` for which `a @ x` is `b`, by elimination with partial pivoting. `b` is one vector, or matrices. An exactly
/// singular system gives infinities or NaN.
func solve(a Number, b Number) { emit _eachSystem[_solve](a, b) }

/// The inverse of each square matrix. `solve` is quicker and more accurate than a product with it.
func inverse(a Number) {
  _square(a)
  emit _eachMatrix[func(a <n, n>) { emit _solve(a, eye(n, dtype: a.dtype)) }](a)
}

func _inverseTransposed(a <n, n>, lu, rows) {
  emit _solveFactored[transposed: true](a, eye(n, dtype: a.dtype), lu, rows)
}

func _signAndLog(a) {
  factors = _eliminate(stopGradient(a))
  pivots = factors:lu.diagonal()
  forward = func(a) { emit log(abs(pivots)).sum() }
  backward = func(a, y, g) { emit __chain_mul(g, _inverseTransposed(a, factors:lu, factors:rows)) }
  emit sign = factors:parity * sign(pivots).product()
  emit logAbs = customGrad[forward, backward: backward](a)
}

/// The `:sign` of each determinant, and `:logAbs`, the logarithm of its magnitude. If singular, 0 and `-inf`.
func signAndLogDeterminant(a Number) {
  _square(a)
  emit _eachMatrix[_signAndLog](a)
}

/// The logarithm of the magnitude of each determinant, which is finite where the determinant would overflow.
func logDeterminant(a Number) { emit signAndLogDeterminant(a):logAbs }

// A product that stays in range on its way. Each factor gives up the power of 2 that keeps the running product near 1.
func _balancedProduct(x <n>) {
  emit if _exceeds(n, 3) {
    sizes = log2(abs(stopGradient(x)))
    totals = round(where(isFinite(sizes), sizes, 0).cumulativeSum())
    scaled = func(y, power) { emit y * 2 ** floor(power / 2) * 2 ** ceil(power / 2) }
    rest = scaled(x, -pad(totals, {{1, 0}}).differences()).cumulativeProduct()[-1]
    where(rest == 0, rest, scaled(rest, totals[-1]))
  } else {
    x.product()
  }
}

// The determinant of a matrix that is the product of the triangles in `lu`.
func _productOfPivots(a <n, n>, lu) {
  backward = func(a, y, g) { emit g * y * _inverseTransposed(a, lu, range(n)) }
  emit customGrad[func(a) { emit _balancedProduct(lu.diagonal()) }, backward: backward](a)
}

// An elimination that leaves a pivot near zero to the last. Complete pivoting does, but it is not made of products, so
// a large matrix has it only where partial pivoting does not.
func _revealing(a <n, n>) {
  listed = func(factors, columns) {
    emit lu = factors:lu
    emit rows = factors:rows
    emit columns
    emit parity = factors:parity
  }
  complete = func() {
    factors = _eliminateRows(a, complete: true)
    emit listed(factors, factors:columns)
  }
  emit if _exceeds(n, _STRIP) {
    partial = _eliminate(a)
    pivots = abs(partial:lu.diagonal())
    if pivots[..-1].min() > sqrt(a.dtype.epsilon) * pivots.max() { listed(partial, range(n)) } else { complete() }
  } else {
    complete()
  }
}

func _determinant(a <n, n>) {
  emit if n < 2 {
    a.product()
  } else if n == 2 {
    a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]
  } else if n == 3 {
    a[0] @ cross(a[1], a[2])
  } else {
    // The determinant is that of a regular leading block times its Schur complement, which is smooth at a singular
    // matrix. With two zero pivots the gradient is zero.
    factors = _revealing(stopGradient(a))
    ordered = a[factors:rows][.., factors:columns]
    flat = (factors:lu.diagonal()[..-1] == 0).any()
    lu = where(flat, eye(n - 1, dtype: a.dtype), factors:lu[..-1, ..-1])
    block = ordered[..-1, ..-1]
    solved = _solveFactored[transposed: false](block, ordered[..-1, -1..], lu, range(n - 1))
    complement = ordered[-1, -1] - ordered[-1, ..-1] @ solved[.., 0]
    where(flat, 0, __chain_mul(factors:parity * complement, _productOfPivots(block, lu)))
  }
}

/// The determinant of each square matrix. Its gradient is right at singular matrices too. Beyond 3 rows, its higher
/// derivatives are given as 0 where the rank is short by 2 or more.
func determinant(a Number) {
  _square(a)
  emit _eachMatrix[_determinant](a)
}

func _cholesky(a) { emit _choleskyRows(a).transposed() }

// From dL = L @ half(inverse(L) @ dA @ inverse(L)ᵀ), where `half` keeps the lower triangle and halves the diagonal.
func _choleskyBackward(a <n, n>, root, g) {
  inner = (root.transposed() @ g.lowerTriangle()).lowerTriangle() * (1 - 0.5 * eye(n, dtype: a.dtype))
  divide = _triangularSolve[lower: false]
  emit divide(root.transposed(), divide(root.transposed(), inner).transposed())
}

/// The lower triangular `l` for which `l @ l.swappingAxes()` is the symmetric part of `a`. If that is not positive
/// definite, the result holds NaN.
func cholesky(a Number) {
  _square(a)
  emit _eachMatrix[_symmetric -> customGrad[_cholesky, backward: _choleskyBackward]](a)
}
