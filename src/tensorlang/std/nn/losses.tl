// Losses. Each gives the mean over its examples.

/// The mean of `-logSoftmax(logits)` at each example's label. Classes lie along the last axis.
func crossEntropy(logits, labels Integral) {
  if logits.rank == 0 || logits.shape[..-1] != labels.shape {
    __error(
      "logits of shape", logits.shape, "cannot go with labels of shape", labels.shape,
      hint: "give one integer label for each row of logits",
    )
  }
  classes = logits.shape[-1]
  wide = if labels.dtype == int32 { labels } else { int64(labels) }
  valid = wide >= 0 && wide < classes
  checked = __require(int32(labels), valid, "the label", labels, "is not one of", classes, "classes")
  shifted = _shifted(logits)
  picked = where(range(classes) == checked.expanded(at: -1), shifted, 0).sum(squeezingAxes: -1)
  emit _floatType(logits)((log(exp(shifted).sum(squeezingAxes: -1)) - picked).mean())
}
