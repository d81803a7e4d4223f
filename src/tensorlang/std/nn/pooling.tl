// Pooling, over <batch, space..., channels> with any number of spatial axes.

// Each window of `x`, padded with what `combine` ignores, reduced by `combine`.
func _pool(x, combine, size, strides, padding) {
  if x.rank < 3 { __error("pooling takes <batch, space..., channels>, not", x.shape) }
  margins = __padding(x.shape, size, strides, 1, padding)
  size = _perAxis(size, x.rank - 2)
  before = __asShape(for margin in margins { yield margin[0] })
  space = __asShape(for axis, margin in margins { yield margin[0] + x.shape[axis + 1] + margin[1] })
  batch = x.shape[..1]
  channels = x.shape[-1..]
  x = __pad(x, __identity(combine, x.dtype), <0> + before + <0>, batch + space + channels)
  emit if size == _perAxis(strides, size.count) {
    // Windows that tile the input are only a reshape.
    tiles = for axis, taps in size; covered = <>; parts = <> {
      count = floorDiv(space[axis], taps)
      emit covered = covered + <count * taps>
      emit parts = parts + <count, taps>
      yield within = 2 * axis + 2
    }
    __slice(x, _repeated(0, x.rank), batch + tiles:covered + channels)
    __reduce(^.reshaped(to: batch + tiles:parts + channels), combine, tiles:within)
  } else {
    __reduce(__windows(x, size, strides, 1, "VALID"), combine, for axis, taps in size { yield x.rank - 1 + axis })
  }
}

/// The greatest element of each window of `size`, `strides` apart, over <batch, space..., channels>.
func maxPool(x Number, size = 2, strides = size, padding = "VALID") { emit _pool(x, "max", size, strides, padding) }

/// The mean of each window of `size`, `strides` apart, over <batch, space..., channels>. Padding is not counted.
func averagePool(x Number, size = 2, strides = size, padding = "VALID") {
  sums = _pool(_wide(x), "add", size, strides, padding)
  counts = if __kind(padding) == "string" && padding == "VALID" {
    __product(_perAxis(size, x.rank - 2))
  } else {
    _pool(ones(<1> + x.shape[1..-1] + <1>, sums.dtype), "add", size, strides, padding)
  }
  emit _floatType(x)(sums / counts)
}
