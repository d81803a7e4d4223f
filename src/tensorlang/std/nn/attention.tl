// Attention, over <batch..., positions, width>.

// The heads' shares of the width, as <batch..., heads, positions, depth>.
func _splitHeads(x, heads) {
  if x.rank < 2 { __error("attention takes <batch..., positions, width>, not", x.shape) }
  if heads < 1 || x.shape[-1] % heads != 0 { __error("a width of", x.shape[-1], "does not split into", heads, "heads") }
  emit __moveAxis(x.reshaped(to: x.shape[..-1] + <heads, x.shape[-1] / heads>), -2, -3)
}

/// Scaled dot-product attention over <batch..., positions, width>, with the width split among `heads`.
/// `mask` is true where a query may see a key, and broadcasts to <batch..., queries, keys>. With `causal`, the queries
/// stand at the last positions of the keys and see none later. A query that sees no key gives 0.
func attention(queries, keys, values, heads = 1, mask = true, causal = false) {
  q = _splitHeads(queries, heads)
  scores = q @ __moveAxis(_splitHeads(keys, heads), -1, -2) * q.shape[-1] ** -0.5
  n = scores.shape[-2]
  m = scores.shape[-1]
  earlier = if causal { range(m) <= range(n).expanded(at: 1) + (m - n) } else { true }
  weights = if __kind(mask) == "bool" && mask && !(causal && n > m) {
    softmax(if causal { where(earlier, scores, -inf) } else { scores })
  } else {
    visible = __broadcast(mask.expect(bool) && earlier, scores.shape[..-3] + <n, m>).expanded(at: -3)
    sees = visible.any(alongAxes: -1)
    where(sees, softmax(where(visible, scores, where(sees, scores.dtype(-inf), 0))), 0)
  }
  joined = __moveAxis(weights @ _splitHeads(values, heads), -3, -2)
  emit joined.reshaped(to: joined.shape[..-2] + <values.shape[-1]>)
}

/// `attention` between the `Dense` layers `query`, `key` and `value`, and `output`. The function takes `x`, then a
/// `context` of `contextWidth` to attend to, which is `x` itself unless given, and a `mask`.
func MultiHeadAttention[width, heads, causal = false, contextWidth = width, bias = true, dtype = float32] {
  query = Dense[inputs: width, outputs: width, bias: bias, dtype: dtype]
  key = Dense[inputs: contextWidth, outputs: width, bias: bias, dtype: dtype]
  value = Dense[inputs: contextWidth, outputs: width, bias: bias, dtype: dtype]
  output = Dense[inputs: width, outputs: width, bias: bias, dtype: dtype]
  emit apply = func(x, context = x, mask = true) {
    emit output(attention(query(x), key(context), value(context), heads, mask, causal))
  }
}
