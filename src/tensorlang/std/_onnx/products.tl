// ONNX's products and transforms.

func _MatMul(a, b) { emit a @ b }
func _Einsum[equation](tensors...) { emit einsum(equation, tensors...) }
func _Det(x) { emit determinant(x) }

func _scaled(x, factor) { emit if factor == 1 { x } else { x * factor } }

func _Gemm[alpha, beta, transA, transB](a, b <?, ?>, c = false) {
  left = if transA == 0 || a.rank == 1 { a } else { a.swappingAxes() }
  right = if transB == 0 { b } else { b.transposed() }
  product = _scaled(left @ right, alpha)
  emit a.dtype(if _given(c) && beta != 0 { product + _scaled(c, beta) } else { product })
}

// The first `count` terms of the Fourier transform of <..., samples, 1 or 2>, whose period is `length`. `sign` is that
// of the exponent. It is a matrix product, so its cost grows with the square of the length.
func _fourier(x, length, count, sign) {
  turns = outer(range(x.shape[-2], int64), range(count, int64)) % length
  angles = float64(turns) * (sign * 2 * pi / length)
  parts = unstack(float64(x), -1)
  real = parts[0] @ cos(angles)
  imaginary = parts[0] @ sin(angles)
  pair = if parts.count == 1 { {real, imaginary} }
    else { {real - parts[1] @ sin(angles), imaginary + parts[1] @ cos(angles)} }
  emit stack(pair, axis: -1)
}

func _DFT[inverse, onesided, axis = -2, dft_length = false](x) {
  signal = x.movingAxis(_one(axis), -2)
  samples = signal.shape[-2]
  halved = inverse != 0 && onesided != 0
  length = if _given(dft_length) { _one(dft_length) } else if halved { 2 * (samples - 1) } else { samples }
  half = floorDiv(length, 2) + 1
  kept = _part(signal, x.rank - 2, 0, min(samples, if halved { half } else { length }))
  y = if halved {
    // Each term but the first and the middle one stands for its conjugate too.
    k = range(kept.shape[-2]).expanded(at: 1)
    _part(_fourier(where(k == 0 || 2 * k == length, kept, 2 * kept), length, length, 1), x.rank - 1, 0, 1) / length
  } else if inverse != 0 {
    _fourier(kept, length, length, 1) / length
  } else {
    _fourier(kept, length, if onesided == 0 { length } else { half }, -1)
  }
  emit x.dtype(y).movingAxis(-2, _one(axis))
}

func _STFT[onesided, frame_step, frame_length = false](signal <?, samples, ?>, window = false) {
  length = if _given(frame_length) { _one(frame_length) } else if _given(window) { window.shape[0] } else { samples }
  starts = range(floorDiv(samples - length, _one(frame_step)) + 1) * _one(frame_step)
  frames = __take(signal, starts.expanded(at: 1) + range(length), 1)
  tapered = if _given(window) { frames * window.expanded(at: 1) } else { frames }
  emit signal.dtype(_fourier(tapered, length, if onesided == 0 { length } else { floorDiv(length, 2) + 1 }, -1))
}
