// The control flow of imported graphs. The attributes are functions of a list of tensors.

// A choice that is no scalar is true unless it is empty.
func _If[then, otherwise](choice) {
  chosen = if choice.rank == 0 { bool(choice) } else { choice.scalarCount != 0 }
  emit if chosen { then({}) } else { otherwise({}) }
}

// The values once the condition is false.
func _While[condition, body](first) {
  r = for values = first; bool(condition(values)) { emit values = body(values) }
  emit r:values
}
