// ONNX's ops that make tensors and rearrange their elements.

// One number, which a model may hold in a vector.
func _one(value) { emit if __kind(value) == "list" { value[0] } else { value } }

// A list that an attribute or an input may leave out, or leave empty.
func _listOr(given, otherwise) { emit if _given(given) && given != {} { __asShape(given) } else { otherwise } }

func _Constant[
  sparse_value = false, value_float = false, value_floats = false, value_int = false, value_ints = false,
]() {
  emit if _given(sparse_value) { sparse_value }
    else if _given(value_float) { float32(value_float) }
    else if _given(value_floats) { float32([value_floats...]) }
    else if _given(value_int) { int64(value_int) }
    else { __sizes(value_ints) }
}

func _ConstantOfShape[input, value = float32(0)]() { emit value.reshaped(to: <>).broadcasted(to: input) }

// Only of a ConstantOfShape, which is how PyTorch writes a range before opset 11.
func _NonZero(x) {
  rows = stack(for axis in indices(x.rank) { yield int64(_positions(x.shape, axis)).broadcasted(to: x.shape) })
  emit rows.reshaped(to: <x.rank, x.scalarCount>)[.., ..(if __filling(x) { x.scalarCount } else { 0 })]
}

func _CastLike[saturate = 1, round_mode = "up"](x, like) { emit like.dtype(x) }

func _EyeLike[k, dtype = false](x <rows, columns>) {
  emit eye(rows, columns, k, if _given(dtype) { __type(dtype) } else { x.dtype })
}

// The inputs decide the length, and so arrive as numbers. `type` is the element type that they had.
func _Range[start, limit, delta, type, stash_type = 1]() {
  first = _one(start)
  step = _one(delta)
  if step == 0 { __error("a range cannot have a step of 0") }
  span = _one(limit) - first
  count = if __kind(span) != "number" { span / step } else { max(-floorDiv(-span, step), 0) }
  exact = if type.is(Floating) { float64 } else { type }
  emit type(range(count, exact) * step + first)
}

// A position in a list of `count`, counted from the end if negative, and clamped.
func _clamped(position, count) { emit clip(if position < 0 { position + count } else { position }, 0, count) }

func _Shape[start = 0, end = false](x) {
  first = _clamped(start, x.rank)
  emit __sizes(x.shape[first..if _given(end) { max(first, _clamped(end, x.rank)) } else { x.rank }])
}

func _Size(x) { emit int64(x.scalarCount) }

func _Reshape[shape, allowzero = 0](x) {
  emit x.reshaped(to: if allowzero == 0 { __reshapedTo(x.shape, shape) } else { shape })
}

func _Flatten[axis](x) { emit x.reshaped(to: <__product(x.shape[..axis]), __product(x.shape[axis..])>) }
func _Transpose[perm = false](x) { emit x.transposed(permutation: perm) }
func _Unsqueeze[axes](x) { emit x.expanded(at: axes) }

// `squeezed` would have to ask whether a named size is 1.
func _Squeeze[axes = false](x) {
  dropped = __reducedAxes(x, axes, false)
  r = for axis, size in x.shape; shape = <> {
    if !__contains(dropped, axis) || !(_given(axes) || __contains({1}, size)) { emit shape = shape + <size> }
  }
  emit x.reshaped(to: r:shape)
}

func _Expand[shape](x) { emit x.broadcasted(to: broadcastShapes(x.shape, shape)) }
func _Tile[repeats](x) { emit x.tiled(repeats) }
func _Concat[axis](parts...) { emit concat(parts, axis) }

// The sizes of parts of `length`, of which the last may be shorter.
func _lengths(size, length, count) { emit for i in indices(count) { yield clip(size - i * length, 0, length) } }

func _parts(x, axis, sizes) { emit split(x, sizes, axis) }

func _Split[axis, outputs, split = false, num_outputs = outputs](x) {
  size = x.shape[axis]
  sizes = if _given(split) { split } else { _lengths(size, -floorDiv(-size, num_outputs), num_outputs) }
  emit __bundle(indices(sizes.count), _parts(x, axis, sizes))
}

func _Slice[starts, ends, axes = false, steps = false](x) {
  along = __axes(_listOr(axes, indices(starts.count)), x.rank)
  strides = _listOr(steps, _repeated(1, starts.count))
  emit (for i, axis in along; y = x { emit y = __between(y, axis, {starts[i], ends[i]}, strides[i]) }):y
}

// Before opset 11 the fill is the attribute `value`. A negative width crops.
func _Pad[pads, mode, axes = false, value = 0](x, fill = value) {
  along = __axes(_listOr(axes, indices(x.rank)), x.rank)
  if pads.count != 2 * along.count { __error(pads.count, "pads do not suit", along.count, "axes") }
  r = for i, axis in along; y = x; widths = _repeated(0, x.rank) {
    before = pads[i]
    behind = pads[i + along.count]
    if before < 0 || behind < 0 {
      emit y = __between(y, axis, {max(-before, 0), max(x.shape[axis] + min(behind, 0), 0)}, 1)
    }
    // What is cropped beyond the axis comes off the other side's padding.
    total = x.shape[axis] + before + behind - y.shape[axis]
    ahead = min(max(before, 0), total)
    emit widths = widths[..axis] + {{ahead, total - ahead}} + widths[axis + 1..]
  }
  emit pad(r:y, r:widths, if fill.scalarCount == 0 { x.dtype(0) } else { x.dtype(fill).reshaped(to: <>) }, mode)
}

func _Trilu[upper](x, k = 0) {
  offset = int32(clip(k.reshaped(to: <>), -(2 ** 31), 2 ** 31 - 1))
  emit if upper == 0 { x.lowerTriangle(offset) } else { x.upperTriangle(offset) }
}

func _DepthToSpace[blocksize, mode = "DCR"](x <n, c, h, w>) {
  _oneOf("mode", mode, {"DCR", "CRD"})
  b = blocksize
  blocks = if mode == "DCR" { x.reshaped(to: <n, b, b, c / (b * b), h, w>).transposed({0, 3, 4, 1, 5, 2}) }
    else { x.reshaped(to: <n, c / (b * b), b, b, h, w>).transposed({0, 1, 4, 2, 5, 3}) }
  emit blocks.reshaped(to: <n, c / (b * b), h * b, w * b>)
}

func _SpaceToDepth[blocksize, mode = "DCR"](x <n, c, h, w>) {
  _oneOf("mode", mode, {"DCR", "CRD"})
  b = blocksize
  order = if mode == "DCR" { {0, 3, 5, 1, 2, 4} } else { {0, 1, 3, 5, 2, 4} }
  emit x.reshaped(to: <n, c, h / b, b, w / b, b>).transposed(order).reshaped(to: <n, c * b * b, h / b, w / b>)
}

// Inside a graph, a sequence is a list and an optional value is that value.

func _SequenceEmpty[dtype = 1]() { emit {} }
func _SequenceConstruct(entries...) { emit entries }
func _SequenceLength(entries) { emit int64(entries.count) }
func _SequenceAt[position](entries) { emit entries[_one(position)] }

func _SequenceInsert[position = false](entries, x) {
  at = if _given(position) { _one(position) } else { entries.count }
  emit entries[..at] + {x} + entries[at..]
}

func _SequenceErase[position = -1](entries) {
  at = indices(entries.count)[_one(position)]
  emit entries[..at] + entries[at + 1..]
}

func _ConcatFromSequence[axis, new_axis](entries) {
  emit if new_axis == 0 { concat(entries, axis) } else { stack(entries, axis) }
}

func _SplitToSequence[axis, keepdims, split = false](x) {
  length = if _given(split) { split } else { 1 }
  emit if !_given(split) && keepdims == 0 { unstack(x, axis) }
    else if __kind(length) == "list" { _parts(x, axis, length) }
    else { _parts(x, axis, _lengths(x.shape[axis], length, -floorDiv(-x.shape[axis], length))) }
}

func _OptionalHasElement(x = false) { emit bool(_given(x)) }
func _OptionalGetElement(x) { emit x }
