// What can be asked of an element type.

func _floatFact(type, half, brain, single, wide) {
  if !type.is(Floating) { __error("expected a float type, found", type) }
  emit if type == float16 { half } else if type == bfloat16 { brain } else if type == float32 { single } else { wide }
}

/// The number of bits that an element type takes.
func bitCount(type) { emit 8 * __bytes(type) }

/// The gap between 1 and the next number of a float type.
func epsilon(type) { emit 2.0 ** _floatFact(type, -10, -7, -23, -52) }

/// The least positive number that a float type holds at full precision.
func smallestNormal(type) { emit 2.0 ** _floatFact(type, -14, -126, -126, -1022) }

/// The greatest finite number of a type.
func greatest(type) {
  emit if type.is(Floating) { type((2 - type.epsilon) * (2 / type.smallestNormal)) } else { __identity("min", type) }
}

/// The least finite number of a type.
func least(type) { emit if type.is(Floating) { -type.greatest } else { __identity("max", type) } }
