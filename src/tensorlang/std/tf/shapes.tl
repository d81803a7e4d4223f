// Ops that make tensors, and that ask about or change shapes.

/// The sizes of the axes.
func Shape(input, out_type = int32) { emit if input.rank == 0 { zeros(<0>, out_type) } else { out_type(input.shape) } }

/// The number of elements.
func Size(input, out_type = int32) { emit out_type(input.scalarCount) }

/// The number of axes.
func Rank(input) { emit int32(input.rank) }

/// A tensor of one value.
func Fill(dims, value <>) { emit __broadcast(value, __known(dims)) }

/// Zeros of the type and shape of `x`.
func ZerosLike(x) { emit zeros(x.shape, x.dtype) }

/// Ones of the type and shape of `x`.
func OnesLike(x) { emit ones(x.shape, x.dtype) }

/// The numbers from `start` that are short of `limit`, `delta` apart.
func Range(start, limit, delta) {
  type = (start + limit + delta).dtype
  span = __known(limit) - __known(start)
  step = __known(delta)
  if step == 0 { __error("`delta` cannot be 0") }
  count = if type.is(Floating) {
    // The quotient is rounded in that type first, as in TensorFlow, so 0.9 holds just three steps of 0.3.
    __known(int64(ceil((type(__known(limit)) - type(__known(start))) / type(step))))
  } else if step == 1 {
    span
  } else {
    -floorDiv(-span, step)
  }
  emit type(start) + type(__iota(count, int32)) * type(delta)
}

/// `num` evenly spaced numbers from `start` to `stop`.
func LinSpace(start, stop, num) { emit linspace(start, stop, __known(num)) }

/// `on_value` at each index along a new axis, and `off_value` elsewhere.
func OneHot(indices Integral, depth, on_value, off_value, axis = -1) {
  emit __moveAxis(where(int64(indices).expanded(at: -1) == range(depth, int64), on_value, off_value), -1, axis)
}

/// The same elements in another shape.
func Reshape(tensor, shape) { emit __tensor(tensor).reshaped(to: __known(shape)) }

/// Its input, which must have this shape, where -1 is any size.
func EnsureShape(input, shape) {
  if _given(shape) {
    wanted = __asShape(shape)
    for axis, size in wanted {
      if wanted.count != input.rank || (size != -1 && size != input.shape[axis]) {
        __error("expected the shape", wanted, "but found", input.shape)
      }
    }
  }
  emit input
}

/// With a new axis of size 1.
func ExpandDims(input, dim) { emit input.expanded(at: __known(dim)) }

/// Without these axes of size 1, or without all such axes.
func Squeeze(input, squeeze_dims = {}) {
  emit if __asShape(squeeze_dims).count == 0 { input.squeezed() } else { input.squeezed(at: squeeze_dims) }
}

/// With its axes in another order.
func Transpose(x, perm) { emit x.transposed(permutation: __known(perm)) }

/// Reversed along some axes.
func ReverseV2(tensor, axis) { emit __reverse(tensor, __known(axis)) }

/// Repeated to fill a shape.
func BroadcastTo(input, shape) { emit input.broadcasted(to: __known(shape)) }

/// Repeated along each axis.
func Tile(input, multiples) { emit input.tiled(__known(multiples)) }

/// A list, joined along an axis.
func ConcatV2(values, axis) {
  if __kind(values) == "number" { __error("the list of tensors comes first, and then the axis") }
  emit concat(for value in values { yield __tensor(value) }, axis)
}

/// `ConcatV2`, with the axis first.
func Concat(concat_dim, values) { emit ConcatV2(values, concat_dim) }

/// A list, joined along a new axis.
func Pack(values, axis = 0) { emit stack(for value in values { yield __tensor(value) }, axis) }

/// The list of the slices along an axis.
func Unpack(value, num = false, axis = 0) {
  if _given(num) && num != value.shape[axis] { __error("cannot unpack", value.shape[axis], "slices as", num) }
  emit unstack(value, axis)
}

/// A list of equal parts.
func Split(split_dim, value, num_split) { emit split(value, num_split, __known(split_dim)) }

/// A list of parts with these sizes, of which one may be -1.
func SplitV(value, size_splits, split_dim, num_split = false) {
  sizes = __known(size_splits)
  r = for size in sizes; left = value.shape[split_dim] { if size != -1 { emit left = left - size } }
  emit split(value, for size in sizes { yield if size == -1 { r:left } else { size } }, __known(split_dim))
}

/// Padded with a value, by {before, after} for each axis.
func PadV2(input, paddings, constant_values) { emit pad(input, __known(paddings), constant_values) }

/// Padded with zeros.
func Pad(input, paddings) { emit pad(input, __known(paddings)) }

/// Padded with its mirror image, without the edge ("REFLECT") or with it ("SYMMETRIC").
func MirrorPad(input, paddings, mode) {
  if mode != "REFLECT" && mode != "SYMMETRIC" { __error("the mode is REFLECT or SYMMETRIC, not", mode) }
  edge = if mode == "REFLECT" { 0 } else { 1 }
  r = for axis, widths in __known(paddings); x = input {
    last = input.shape[axis] - 1
    if max(widths[0], widths[1]) > last + edge { __error("cannot mirror", widths, "from an axis of size", last + 1) }
    at = range(widths[0] + last + 1 + widths[1]) - widths[0]
    emit x = x.gathered(where(at < 0, -at - edge, where(at > last, 2 * last + edge - at, at)), axis)
  }
  emit r:x
}
