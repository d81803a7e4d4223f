// What can be asked of a value at no cost.

/// The sizes of a tensor's axes.
func shape(x) { emit __shape(x) }

/// The number of a tensor's axes.
func rank(x) { emit __count(__shape(x)) }

/// The number of a tensor's elements.
func scalarCount(x) { emit __product(__shape(x)) }

/// A tensor's element type.
func dtype(x) { emit __dtype(x) }

/// The number of entries in a list, a shape or a bundle.
func count(entries) { emit __count(entries) }

/// The names of a bundle's outputs, as a list.
func names(bundle) { emit __names(bundle) }
