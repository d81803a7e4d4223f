// Ops that read and write parts of a tensor.

/// The part that starts at `begin`. A size of -1 reaches to the end.
func Slice(input, begin, size) {
  x = __tensor(input)
  starts = __known(begin)
  emit __slice(x, starts, for axis, n in __known(size) { yield if n == -1 { x.shape[axis] - starts[axis] } else { n } })
}

/// What Python's slices take. Bit `i` of each mask says what entry `i` is.
func StridedSlice(
  input, begin, end, strides = _repeated(1, __known(begin).count),
  begin_mask = 0, end_mask = 0, ellipsis_mask = 0, new_axis_mask = 0, shrink_axis_mask = 0,
) {
  masks = {begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask}
  emit __stridedSlice(input, __known(begin), __known(end), strides, masks)
}

/// The slices at some positions along an axis.
func GatherV2(params, indices, axis, batch_dims = 0) {
  if batch_dims != 0 { __decline() }
  emit __tensor(params).gathered(__tensor(indices), __known(axis))
}

/// The slices at some positions along the first axis.
func Gather(params, indices, validate_indices = true) { emit GatherV2(params, indices, 0) }

/// The slices at the positions that the last axis of `indices` holds.
func GatherNd(params, indices, bad_indices_policy = "") {
  if bad_indices_policy == "IGNORE" { __decline() }
  emit params[unstack(indices, -1)...]
}

/// A copy with the slices at those positions replaced.
func TensorScatterUpdate(tensor, indices, updates, bad_indices_policy = "") {
  if bad_indices_policy == "IGNORE" { __decline() }
  emit tensor.updated(at: unstack(indices, -1), to: updates)
}

/// A copy with `updates` added at those positions.
func TensorScatterAdd(tensor, indices, updates, bad_indices_policy = "") {
  if bad_indices_policy == "IGNORE" { __decline() }
  emit tensor.adding(updates, at: unstack(indices, -1))
}

/// Zeros, with `updates` added at those positions.
func ScatterNd(indices, updates, shape, bad_indices_policy = "") {
  emit TensorScatterAdd(zeros(__known(shape), updates.dtype), indices, updates, bad_indices_policy)
}

/// The sum of the slices that have each id. Those with a negative id are dropped.
func UnsortedSegmentSum(data, segment_ids, num_segments) {
  count = __known(num_segments)
  sums = zeros(<count + 1> + data.shape[segment_ids.rank..], data.dtype)
  ids = __require(segment_ids, segment_ids < count, "the segment", segment_ids, "is not below", count)
  emit sums.adding(data, at: where(ids < 0, count, ids))[..count]
}
