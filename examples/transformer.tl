// A transformer learns a text character by character, then writes more of it. By default the text is our licence.
//
//   tensorlang run examples/transformer.tl --set text=book.txt --set width=128 --set layers=4 --set steps=5000

import "characters"

// Rotary positions: each head's features turn in pairs, so that attention sees only how far apart two characters are.
func rotated(x <batch, n, width>, positions <n>, heads) {
  pairs = width / heads / 2
  angles = positions.reshaped(to: <n, 1, 1>) * 1000 ** (-range(pairs) / pairs)
  halves = x.reshaped(to: <batch, n, heads, 2, pairs>)
  a = halves[.., .., .., 0]
  b = halves[.., .., .., 1]
  emit stack({a * cos(angles) - b * sin(angles), a * sin(angles) + b * cos(angles)}, axis: 3).reshaped(to: x.shape)
}

func Block[width, heads, context] {
  Linear = nn.Dense[inputs: width, outputs: width, bias: false, ...]
  norm = nn.RMSNorm[channels: width]
  query = Linear[]
  key = Linear[]
  value = Linear[]
  output = Linear[]
  mlp = nn.RMSNorm[channels: width]
    -> nn.Dense[inputs: width, outputs: 4 * width] -> nn.gelu -> nn.Dense[inputs: 4 * width, outputs: width]

  // The KV cache: a ring that holds the last `context` positions of one text.
  state keys float32<1, context, width> = 0
  state values float32<1, context, width> = 0

  emit func(x, positions, cached) {
    h = norm(x)
    q = rotated(query(h), positions, heads)
    k = rotated(key(h), positions, heads)
    seen = if cached {
      keys[0, positions % context] = k[0]
      values[0, positions % context] = value(h)[0]
      nn.attention(q, keys, values, heads, mask: range(context) <= positions)
    } else {
      nn.attention(q, k, value(h), heads, causal: true)
    }
    x = x + output(seen)
    emit x + mlp(x)
  }
}

func Transformer[letters, width, heads, layers, context] {
  embed = nn.Embedding[count: letters, width: width]
  blocks = for i in indices(layers) { yield Block[width: width, heads: heads, context: context] }
  head = nn.RMSNorm[channels: width] -> nn.Dense[inputs: width, outputs: letters]

  func run(tokens, positions, cached) {
    r = for block in blocks; x = embed(tokens) { emit x = block(x, positions, cached) }
    emit head(r:x)
  }
  // The logits of what follows each of the tokens, and of what follows one more token of the cached text.
  emit logits = func(tokens <batch, n>) { emit run(tokens, range(n), cached: false) }
  emit next = func(token, position) { emit run([[token]], [position], cached: true)[0, 0] }
}

func Trainer[model, rate, steps] {
  func loss(passages) { emit nn.crossEntropy(model:logits(passages[.., ..-1]), passages[.., 1..]) }
  schedule = train.warmUp[rate: train.cosine[from: rate, steps: steps], steps: steps / 20]
  matrices = variables[loss].matching("*.w")
  emit train.AdamW[loss: loss, rate: schedule, gradients: train.clipNorm[to: 1], decay: 0.1, decayed: matrices]
}

func Main[
  text = "LICENSE", width = 64, heads = 4, layers = 2, context = 64,
  steps = 1000, batch = 16, rate = 0.005, length = 500, temperature = 0.7,
]() {
  book = data.characters(text)
  model = Transformer[letters: book:alphabet.shape[0], width: width, heads: heads, layers: layers, context: context]
  learn = Trainer[model: model, rate: rate, steps: steps]

  trained = for i in 0..steps; loss = nan {
    starts = random.integers(<batch, 1>, below: book:tokens.shape[0] - context)
    emit loss = learn(book:tokens[starts + range(context + 1)])
    progress(i, steps, loss: loss)
  }

  written = for position in 0..length; token = book:tokens[0] {
    yield tokens = token
    emit token = random.categorical(model:next(token, position) / temperature)
  }
  characters.show(book:alphabet[written:tokens])
  emit loss = trained:loss
}
