// GPT-2 continues a text, with its published weights. Needs the extra `hub`.
//
//   tensorlang run examples/gpt2.tl                         downloads the model once (550 MB)
//   tensorlang run examples/gpt2.tl --set prompt="Once upon a time" --set tokens=100 --set k=1
//   MODEL_FOLDER=gpt2 tensorlang run examples/gpt2.tl       has config.json, model.safetensors and tokenizer.json

import (
  hub "hub"
  text "gpt2_text"
)

model = "openai-community/gpt2"
tensors = hub.file(model, "model.safetensors")
config = text.config(hub.file(model, "config.json"), tensors)
weights = data.safetensors(tensors)
vocabulary = hub.file(model, "tokenizer.json")

func stored(name) { emit float32(weights[config:prefix + name]) }
func dense[name](x) { emit x @ stored(name + ".weight") + stored(name + ".bias") }
func norm[name](x) { emit nn.layerNorm(x, stored(name + ".weight"), stored(name + ".bias")) }
words = stored("wte.weight")
width = words.shape[1]

// A layer's cache has a row of keys and values for each position so far.
func block[name](x <width>, cache <context, 2 * width>, position) {
  qkv = x -> norm[name: name + ".ln_1"] -> dense[name: name + ".attn.c_attn"]
  emit cache = cache.updated(at: position, to: qkv[width..])
  query = qkv[..width].expanded(at: 0)
  seen = nn.attention(query, cache[.., ..width], cache[.., width..], config:heads, mask: range(context) <= position)
  x = x + dense[name: name + ".attn.c_proj"](seen[0])
  x -> norm[name: name + ".ln_2"] -> dense[name: name + ".mlp.c_fc"] -> nn.gelu -> dense[name: name + ".mlp.c_proj"]
  emit x = x + ^
}

// Takes a text's tokens one at a time, and gives the logits of the next.
func step(token, caches, position) {
  r = for layer, name in config:layers; x = words[token] + stored("wpe.weight")[position] {
    out = block[name: name](x, caches[layer], position)
    emit x = out:x
    yield caches = out:cache
  }
  emit logits = (words * norm[name: "ln_f"](r:x)).sum(squeezingAxes: 1) // reads the table row by row, where it lies
  emit caches = r:caches
}

// One of the `k` likeliest tokens.
func sample(logits, k, temperature) {
  likeliest = logits.topK(k)
  emit likeliest:indices[random.categorical(likeliest:values / temperature)]
}

// `context` is the room for the prompt and the new tokens together. Attention costs in step with it.
func Main[
  prompt = "The hardest part of writing a compiler is", tokens = 50, k = 40, temperature = 0.8,
  context = 64 * (floorDiv(tokens + 63, 64) + 1),
]() {
  length = text.begin(vocabulary, prompt, tokens, context, config:positions)
  empty = for name in config:layers { yield zeros(<context, 2 * width>) }
  r = for position = 0; token = text.given(0); caches = empty; ended = false; position + 1 < length && !ended {
    text.show(token)
    out = step(token, caches, position)
    emit caches = out:caches
    emit position = position + 1
    given = text.given(position)
    emit token = if given >= 0 { given } else { sample(out:logits, k, temperature) }
    emit ended = given < 0 && token == config:end
  }
  text.show(r:token)
  print()
}
