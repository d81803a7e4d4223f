// ONNX's ops that read a tensor between its elements.

// Keys' cubic kernel, whose slope at 1 is `a`.
func _cubic(distance, a) {
  d = abs(distance)
  emit where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, where(d < 2, ((d - 5) * d + 8) * d * a - 4 * a, 0))
}

func _tent(distance) { emit max(1 - abs(distance), 0) }

// Where each of `count` elements of a resized axis lies on the axis of `size`. `region` is what is cropped.
func _sources(count, size, scale, transform, region) {
  x = range(count, float64)
  centred = (x + 0.5) / scale - 0.5
  emit if transform == "half_pixel" {
    centred
  } else if transform == "half_pixel_symmetric" {
    centred + size / 2 * (1 - count / (scale * size))
  } else if transform == "pytorch_half_pixel" {
    if count == 1 { x } else { centred }
  } else if transform == "asymmetric" {
    x / scale
  } else if transform == "tf_half_pixel_for_nn" {
    (x + 0.5) / scale
  } else if transform == "align_corners" {
    if count == 1 { x } else { x * (size - 1) / (count - 1) }
  } else if transform == "tf_crop_and_resize" {
    span = (region[1] - region[0]) * (size - 1)
    region[0] * (size - 1) + if count == 1 { x + span / 2 } else { x * span / (count - 1) }
  } else {
    __error("there is no coordinate transformation", transform)
  }
}

func _nearest(at, rounding) {
  _oneOf("nearest_mode", rounding, {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"})
  emit if rounding == "floor" { floor(at) }
    else if rounding == "ceil" { ceil(at) }
    else if rounding == "round_prefer_floor" { ceil(at - 0.5) }
    else { floor(at + 0.5) }
}

// `x` read at the positions `at` of an axis, through a kernel that is widened by `1 / sharpness`.
func _interpolated(x, axis, at, mode, a, sharpness, excludeOutside) {
  last = x.shape[axis] - 1
  reach = ceil(if mode == "cubic" { 2 } else { 1 } / sharpness)
  taps = floor(at).expanded(at: 1) + (range(2 * reach, float64) - (reach - 1))
  distances = (taps - at.expanded(at: 1)) * sharpness
  kernel = if mode == "cubic" { _cubic(distances, a) } else { _tent(distances) }
  counted = if excludeOutside == 0 { kernel } else { where(taps < 0 || taps > last, 0, kernel) }
  weights = _wide(x).dtype(counted / counted.sum(alongAxes: 1))
  terms = __take(_wide(x), int32(clip(taps, 0, last)), axis)
  emit (terms * weights.reshaped(to: weights.shape + _repeated(1, x.rank - axis - 1))).sum(squeezingAxes: axis + 1)
}

// Opset 10 has only `mode` and `scales`, and the defaults here are what it means.
func _Resize[
  mode, scales = {}, sizes = {}, roi = {}, axes = false, coordinate_transformation_mode = "asymmetric",
  nearest_mode = false, cubic_coeff_a = -0.75, exclude_outside = 0, extrapolation_value = 0, antialias = 0,
  keep_aspect_ratio_policy = "stretch",
](x) {
  _oneOf("mode", mode, {"nearest", "linear", "cubic"})
  _oneOf("keep_aspect_ratio_policy", keep_aspect_ratio_policy, {"stretch", "not_larger", "not_smaller"})
  along = __axes(_listOr(axes, indices(x.rank)), x.rank)
  if scales.count + sizes.count != along.count { __error("expected", along.count, "scales or sizes") }
  transform = coordinate_transformation_mode
  crops = transform == "tf_crop_and_resize"
  stretches = sizes == {} || keep_aspect_ratio_policy == "stretch"
  ratios = if sizes == {} { scales } else { for i, axis in along { yield sizes[i] / x.shape[axis] } }
  r = for i, axis in along; y = x; outside = false {
    size = x.shape[axis]
    scale = if stretches { ratios[i] }
      else if keep_aspect_ratio_policy == "not_larger" { _combined[min](ratios) }
      else { _combined[max](ratios) }
    region = if crops { {roi[i], roi[i + along.count]} } else { {0, 1} }
    if scale != 1 || region != {0, 1} {
      count = if sizes == {} { floor(size * scale) } else if stretches { sizes[i] } else { floor(size * scale + 0.5) }
      at = _sources(__asSize(count), size, scale, transform, region)
      rounding = if _given(nearest_mode) { nearest_mode } else if scale < 1 { "ceil" } else { "floor" }
      sharpness = if antialias == 0 { 1 } else { min(scale, 1) }
      emit y = if mode == "nearest" { __take(y, int32(clip(_nearest(at, rounding), 0, size - 1)), axis) }
        else { _interpolated(y, axis, at, mode, cubic_coeff_a, sharpness, exclude_outside) }
      beyond = (at < 0 || at > size - 1).reshaped(to: at.shape + _repeated(1, x.rank - axis - 1))
      emit outside = bitwiseOr(outside, beyond)
    }
  }
  y = if crops { where(r:outside, r:y.dtype(extrapolation_value), r:y) } else { r:y }
  emit x.dtype(if x.dtype.is(Integral) { round(y) } else { y })
}

func _Upsample[mode, scales](x) { emit _Resize[mode: mode, scales: scales](x) }

// `at`, mirrored at `low` and `high` until it lies between them.
func _mirrored(at, low, high) {
  emit if low == high { at * 0 + low } else { high - abs((at - low) % (2 * (high - low)) - (high - low)) }
}

// A position on an axis of `size`, moved onto the axis as the padding mode asks.
func _padded(at, size, padding, aligned) {
  edge = if aligned == 0 { 0.5 } else { 0 }
  emit if padding == "zeros" { at }
    else { clip(if padding == "border" { at } else { _mirrored(at, -edge, size - 1 + edge) }, 0, size - 1) }
}

func _GridSample[mode, padding_mode, align_corners](x, grid) {
  _oneOf("mode", mode, {"nearest", "linear", "bilinear", "cubic", "bicubic"})
  _oneOf("padding_mode", padding_mode, {"zeros", "border", "reflection"})
  cubic = mode == "cubic" || mode == "bicubic"
  offsets = if mode == "nearest" { [0] } else if cubic { [-1, 0, 1, 2] } else { [0, 1] }
  space = x.shape[2..]
  points = grid.shape[..-1]
  // Each spatial axis has an axis of taps, after those of the points. The grid's coordinates are in reverse order.
  r = for axis, size in space; weights = _wide(x).dtype(1) {
    unit = _wide(x).dtype(unstack(grid, -1)[-1 - axis]).reshaped(to: points + _repeated(1, space.count))
    free = if align_corners == 0 { ((unit + 1) * size - 1) / 2 } else { (unit + 1) / 2 * (size - 1) }
    at = if cubic { free } else { _padded(free, size, padding_mode, align_corners) }
    base = if mode == "nearest" { round(at) } else { floor(at) }
    taps = base + offsets.reshaped(to: <-1> + _repeated(1, space.count - 1 - axis))
    kernel = if mode == "nearest" { 1 } else if cubic { _cubic(taps - at, -0.75) } else { _tent(taps - at) }
    read = _padded(taps, size, padding_mode, align_corners)
    emit weights = weights * where(read >= 0 && read <= size - 1, at.dtype(kernel), 0)
    yield positions = clip(int32(read), 0, size - 1)
  }
  terms = __gather(_wide(_last(x)), {_positions(r:weights.shape, 0)} + r:positions) * r:weights.expanded(at: -1)
  emit _first(x.dtype(terms.sum(squeezingAxes: indices(terms.rank - 1)[points.count..])))
}
