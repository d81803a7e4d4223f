// Methods that relate each element to those before it along one axis.

func _cumulate(x, combine, axis) { emit __moveAxis(__cumulate(__moveAxis(_counted(x), axis, -1), combine), -1, axis) }

/// Running totals along one axis, each including its own element.
func cumulativeSum(x, alongAxis = 0) { emit _cumulate(x, "add", alongAxis) }

/// Running products along one axis, each including its own element.
func cumulativeProduct(x, alongAxis = 0) { emit _cumulate(x, "mul", alongAxis) }

/// Each element less the one before it along an axis, which gets shorter by 1. This is done `order` times.
func differences(x Number, alongAxis = -1, order = 1) {
  axis = _axis(x, alongAxis)
  r = for i in indices(__asSize(order)); y = x {
    count = y.shape[axis] - 1
    if count >= 0 { emit y = _part(y, axis, 1, count) - _part(y, axis, 0, count) }
  }
  emit r:y
}
