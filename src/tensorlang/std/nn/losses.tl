// Losses. Each gives the mean over its examples.

func _checkedLabels(logits, labels Integral) {
  if logits.rank == 0 || logits.shape[..-1] != labels.shape {
    __error(
      "logits of shape", logits.shape, "cannot go with labels of shape", labels.shape,
      hint: "give one integer label for each row of logits",
    )
  }
  emit _oneOf(labels, logits.shape[-1], "the label", "classes")
}

/// The mean of `-logSoftmax(logits)` at each example's label. Classes lie along the last axis.
func crossEntropy(logits, labels Integral) {
  checked = _checkedLabels(logits, labels)
  shifted = _shifted(logits)
  picked = where(range(logits.shape[-1]) == checked.expanded(at: -1), shifted, 0).sum(squeezingAxes: -1)
  emit _floatType(logits)((log(exp(shifted).sum(squeezingAxes: -1)) - picked).mean())
}

/// The share of examples whose greatest logit is at their label.
func accuracy(logits, labels Integral) {
  checked = _checkedLabels(logits, labels)
  emit (logits.argmax(squeezingAxes: -1) == checked).mean()
}

// `targets` in the type that a loss is summed in. Broadcasting <n, 1> against <n> would compare every pair.
func _targets(predictions, targets) {
  if targets.rank != 0 && targets.shape != predictions.shape {
    __error(
      "predictions of shape", predictions.shape, "cannot go with targets of shape", targets.shape,
      hint: "give targets of the same shape, or one number",
    )
  }
  emit _wide(predictions).dtype(targets)
}

/// Cross-entropy against a distribution over the classes for each example, such as smoothed labels.
func softCrossEntropy(logits, probabilities) {
  p = _targets(logits, probabilities)
  logs = logSoftmax(_wide(logits))
  emit _floatType(logits)(-(p * where(p == 0 && logs == -inf, 0, logs)).sum(squeezingAxes: -1).mean())
}

/// The Kullback-Leibler divergence from `probabilities` to `softmax(logits)`: the cross-entropy less their own entropy.
func klDivergence(logits, probabilities) {
  p = _targets(logits, probabilities)
  ratios = where(p == 0, 0, log(p) - logSoftmax(_wide(logits)))
  emit _floatType(logits)((p * ratios).sum(squeezingAxes: -1).mean())
}

/// Cross-entropy of `sigmoid(logits)` against `targets`, which are `bool` or lie from 0 to 1.
func binaryCrossEntropy(logits, targets) {
  x = _wide(logits)
  p = _targets(logits, targets)
  emit _floatType(logits)((where(x > 0, (1 - p) * x, -p * x) + log1p(exp(where(x > 0, -x, x)))).mean())
}

func _errors(predictions, targets) { emit _wide(predictions) - _targets(predictions, targets) }

/// The mean of the squared differences.
func meanSquaredError(predictions, targets) {
  emit _floatType(predictions)(_errors(predictions, targets).squared().mean())
}

/// The mean of the absolute differences.
func meanAbsoluteError(predictions, targets) { emit _floatType(predictions)(abs(_errors(predictions, targets)).mean()) }

/// The mean of half the squared differences up to `delta`, continued beyond it in a straight line.
func huber(predictions, targets, delta = 1) {
  errors = _errors(predictions, targets)
  each = where(abs(errors) <= delta, errors.squared() / 2, delta * (abs(errors) - delta / 2))
  emit _floatType(predictions)(each.mean())
}
