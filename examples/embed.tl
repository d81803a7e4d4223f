// Finds the sentence nearest in meaning to a query, with a published ONNX model. Needs the extras `onnx` and `hub`.
//
//   tensorlang run examples/embed.tl                                    downloads the model once (90 MB)
//   tensorlang run examples/embed.tl --set query="Dinner is cooking."
//   MODEL_FOLDER=minilm tensorlang run examples/embed.tl                has onnx/model.onnx and tokenizer.json

import (
  hub "hub"
  wordpieces "wordpieces"
)

name = "Xenova/all-MiniLM-L6-v2"
minilm = data.model(hub.file(name, "onnx/model.onnx"))
vocabulary = hub.file(name, "tokenizer.json")

// A unit vector for each sentence: the direction of the sum of its tokens' states.
func embeddings(sentences) {
  ids = stack(for sentence in sentences { yield wordpieces.encode(vocabulary, sentence) })
  mask = int64(ids != 0)
  states = minilm.Main(input_ids: ids, attention_mask: mask, token_type_ids: zeros(ids.shape, int64))
  sums = (states * mask.expanded(at: -1)).sum(squeezingAxes: 1)
  emit sums / sums.norm(alongAxes: -1)
}

func Main[
  query = "A kitten is asleep on the couch.",
  sentences = {
    "Interest rates rose again this quarter.",
    "The cat naps on the sofa.",
    "A dog runs along the beach.",
    "Simmer the soup for twenty minutes.",
  },
]() {
  vectors = embeddings({query} + sentences)
  emit similarity = vectors[1..] @ vectors[0]
  emit nearest = similarity.argmax()
  for i, sentence in sentences { print(similarity[i], sentence) }
}
