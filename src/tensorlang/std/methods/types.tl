// Asking about types, and choosing from bundles.

/// Whether an element type is `other`, or belongs to that family.
func is(type, other) { emit __is(type, other) }

/// `x`, if its element type is `type` or belongs to that family. Otherwise a compile error.
func expect(x, type) { emit __expect(x, type) }

/// The outputs of a bundle whose names match one of the patterns, in which `*` stands for any text.
func matching(bundle, patterns...) { emit __filter(bundle, true, patterns...) }

/// The outputs of a bundle whose names match none of the patterns.
func without(bundle, patterns...) { emit __filter(bundle, false, patterns...) }
