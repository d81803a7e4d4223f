// Products of tensors.

/// `a @ b`.
func matmul(a, b) { emit a @ b }

/// Multiply and sum by a formula such as "ij,jk->ik", as NumPy does. Three or more tensors go in a cheap order.
func einsum(formula, tensors...) { emit __einsum(formula, tensors) }
