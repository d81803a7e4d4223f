// ONNX's convolutions and pools. Its tensors are <batch, channels, space...>, and the library's have channels last.

func _last(x) { emit x.movingAxis(1, -1) }
func _first(x) { emit x.movingAxis(-1, 1) }

// A kernel of <outputs, inputs, taps...> as <taps..., inputs, outputs>.
func _kernel(w) { emit w.transposed(indices(w.rank)[2..] + {1, 0}) }

// How a window of `taps` slides over `space`.
func _window(space, taps, strides, dilations, pads, auto_pad) {
  emit steps = _listOr(strides, _repeated(1, space.count))
  emit gaps = _listOr(dilations, _repeated(1, space.count))
  emit spans = __asShape(for axis, size in taps { yield (size - 1) * gaps[axis] + 1 })
  emit margins = __margins(space, spans, steps, _listOr(pads, {}), auto_pad)
}

func _Conv[auto_pad, group, kernel_shape = false, strides = false, dilations = false, pads = false](x, w, b = false) {
  window = _window(x.shape[2..], w.shape[2..], strides, dilations, pads, auto_pad)
  y = __conv(_last(x), _kernel(w), window:steps, window:gaps, window:margins, group)
  emit _first(if _given(b) { y + b } else { y })
}

func _ConvTranspose[
  auto_pad, group, kernel_shape = false, strides = false, dilations = false, pads = false,
  output_padding = false, output_shape = false,
](x, w, b = false) {
  _oneOf("auto_pad", auto_pad, {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})
  space = x.shape[2..]
  same = auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"
  window = _window(space, w.shape[2..], strides, dilations, pads, "NOTSET")
  extra = _listOr(output_padding, _repeated(0, space.count))
  // The whole result is cut to size, or else widened with zeros.
  r = for axis, size in space {
    whole = (size - 1) * window:steps[axis] + window:spans[axis]
    wanted = if _given(output_shape) { output_shape[axis - space.count] }
      else if same { size * window:steps[axis] }
      else { whole + extra[axis] - window:margins[axis][0] - window:margins[axis][1] }
    total = max(whole + extra[axis] - wanted, 0)
    before = if !same && !_given(output_shape) { window:margins[axis][0] }
      else if auto_pad == "SAME_UPPER" { floorDiv(total, 2) }
      else { total - floorDiv(total, 2) }
    behind = whole - before - wanted
    yield sizes = wanted + min(behind, 0)
    yield margins = {before, max(behind, 0)}
    yield widths = {0, max(-behind, 0)}
  }
  y = __convInput(_last(x), _kernel(w), r:sizes, window:steps, window:gaps, r:margins, group)
  wide = pad(y, {0} + r:widths + {0})
  emit _first(if _given(b) { wide + b } else { wide })
}

// A pool's window. `:beyond` is the padding after its own that lets a last, partial window fit.
func _pooling(x, taps, strides, dilations, pads, auto_pad, ceil_mode) {
  window = _window(x.shape[2..], taps, strides, dilations, pads, auto_pad)
  r = for axis, size in x.shape[2..] {
    margin = window:margins[axis]
    step = window:steps[axis]
    room = size + margin[0] + margin[1] - window:spans[axis]
    more = -room % step
    // No window starts in the padding after the input.
    added = if ceil_mode != 0 && auto_pad == "NOTSET" && room + more < size + margin[0] { more } else { 0 }
    yield beyond = {0, added}
    yield padding = {margin[0], margin[1] + added}
  }
  emit sizes = taps
  emit steps = window:steps
  emit gaps = window:gaps
  emit margins = window:margins
  emit beyond = r:beyond
  emit padding = r:padding
}

// The windows of `x`, which has its channels last, as <batch, places..., taps, channels>.
func _tapped(x, window, padding, fill) {
  all = __windows(pad(x, {0} + padding + {0}, fill), window:sizes, window:steps, window:gaps, "VALID")
  emit all.reshaped(to: all.shape[..x.rank - 1] + <__product(window:sizes), x.shape[-1]>)
}

func _summed(x, window, padding) { emit _tapped(x, window, padding, 0).sum(squeezingAxes: -2) }

func _MaxPool[
  outputs, kernel_shape, auto_pad, strides = false, dilations = false, pads = false, ceil_mode = 0, storage_order = 0,
](x) {
  window = _pooling(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
  least = __identity("max", x.dtype)
  y = if __product(window:gaps) == 1 { nn.maxPool(_last(x), kernel_shape, window:steps, window:padding) }
    else { _tapped(_last(x), window, window:padding, least).max(squeezingAxes: -2) }
  emit values = _first(y)
  emit positions = if outputs == 1 {
    false
  } else {
    order = for axis in indices(x.rank) { yield if storage_order == 0 || axis < 2 { axis } else { x.rank + 1 - axis } }
    numbers = range(x.scalarCount, int64).reshaped(to: x.transposed(order).shape).transposed(order)
    places = _tapped(_last(numbers), window, window:padding, -1)
    candidates = _tapped(_last(x), window, window:padding, least)
    found = places >= 0 && (candidates == y.expanded(at: -2) || isNaN(candidates))
    _first(places.taken(found.argmax(alongAxes: -2), -2).reshaped(to: y.shape))
  }
}

func _AveragePool[
  kernel_shape, auto_pad, count_include_pad = 0, strides = false, dilations = false, pads = false, ceil_mode = 0,
](x) {
  window = _pooling(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
  if count_include_pad != 0 && __product(window:gaps) != 1 && window:padding != window:margins {
    __error("a dilated AveragePool that counts the padding of `ceil_mode` is not supported: runtimes disagree on it")
  }
  sums = _summed(_wide(_last(x)), window, window:padding)
  inside = ones(<1> + x.shape[2..] + <1>, sums.dtype)
  uncounted = if count_include_pad == 0 { window:padding } else { window:beyond }
  counted = if count_include_pad == 0 { inside } else { pad(inside, {0} + window:margins + {0}, 1) }
  whole = uncounted == _repeated({0, 0}, uncounted.count)
  counts = if whole { __product(kernel_shape) } else { _summed(counted, window, uncounted) }
  emit _first(x.dtype(sums / counts))
}

func _LpPool[kernel_shape, auto_pad, p, strides = false, dilations = false, pads = false, ceil_mode = 0](x) {
  window = _pooling(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
  emit _first(_tapped(_last(x), window, window:padding, 0).norm(squeezingAxes: -2, order: p))
}

func _space(x) { emit indices(x.rank - 1)[1..] }

func _GlobalAveragePool(x) { emit _first(_last(x).mean(alongAxes: _space(x))) }
func _GlobalMaxPool(x) { emit _first(_last(x).max(alongAxes: _space(x))) }
func _GlobalLpPool[p](x) { emit _first(_last(x).norm(alongAxes: _space(x), order: p)) }

func _MaxUnpool[kernel_shape, strides = false, pads = false, output_shape = false](x, at) {
  window = _window(x.shape[2..], kernel_shape, strides, false, pads, "NOTSET")
  space = for axis, size in x.shape[2..] {
    yield (size - 1) * window:steps[axis] + kernel_shape[axis] - window:margins[axis][0] - window:margins[axis][1]
  }
  shape = _listOr(output_shape, x.shape[..2] + space)
  emit zeros(<__product(shape)>, x.dtype).updated(at: at, to: x).reshaped(to: shape)
}

func _Col2Im[image_shape, block_shape, strides = false, dilations = false, pads = false](x <batch, rows, ?>) {
  window = _window(image_shape, block_shape, strides, dilations, pads, "NOTSET")
  taps = __product(block_shape)
  count = __product(image_shape)
  // Where each element of each block lies in the image, counted from 1, so that 0 is the padding.
  numbers = (range(count) + 1).reshaped(to: <1> + image_shape + <1>)
  at = __windows(numbers, block_shape, window:steps, window:gaps, window:margins).reshaped(to: <-1, taps>)
  blocks = x.reshaped(to: <batch, rows / taps, taps, -1>).transposed({3, 2, 0, 1})
  image = zeros(<count + 1, batch, rows / taps>, x.dtype).adding(blocks, at)
  emit image[1..].movingAxis(0, -1).reshaped(to: <batch, rows / taps> + image_shape)
}
