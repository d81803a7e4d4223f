"""GPT-2: a tiny random one against NumPy in float64, and the published one against `transformers`."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx_helpers import hub_file
from safetensors.numpy import save_file

import tensorlang

tokenizers = pytest.importorskip("tokenizers")

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpt2.tl"
MODEL = "openai-community/gpt2"
WIDTH, HEADS, LAYERS, POSITIONS, END = 24, 3, 2, 40, 256
LOGITS = """
func Logits(tokens <n>) {
  empty = for name in config:layers { yield zeros(<n + 3, 2 * width>) }
  r = for position in 0..n; caches = empty {
    out = step(tokens[position], caches, position)
    emit caches = out:caches
    yield logits = out:logits
  }
  emit r:logits
}
"""


def loaded(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODEL_FOLDER", str(folder))
        return tensorlang.compile(EXAMPLE.read_text("utf-8") + LOGITS, roots=[EXAMPLE.parent])


def written(module, capsys, **attributes):
    module.Main.bind(**attributes)()
    return capsys.readouterr().out.removesuffix("\n")


def random_weights():
    shapes = {"wte.weight": (END + 1, WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    layers = {"ln_f": (WIDTH,)}
    for layer in range(LAYERS):
        inner = {"ln_1": (1,), "ln_2": (1,), "attn.c_attn": (1, 3), "attn.c_proj": (1, 1)}
        inner |= {"mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
        layers |= {f"h.{layer}.{name}": tuple(WIDTH * n for n in shape) for name, shape in inner.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    numbers = np.random.default_rng(0)
    return {name: numbers.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}


WEIGHTS = random_weights()


def expected_logits(tokens, weights=WEIGHTS):
    """Of the whole text at once, with no cache."""
    w, n = {name: array.astype(np.float64) for name, array in weights.items()}, len(tokens)

    def dense(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(x, name):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][tokens] + w["wpe.weight"][:n]
    for h in (f"h.{layer}" for layer in range(LAYERS)):
        q, k, v = dense(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn").reshape(n, 3, HEADS, -1).transpose(1, 2, 0, 3)
        odds = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(WIDTH / HEADS)))
        seen = odds / odds.sum(-1, keepdims=True) @ v
        x = x + dense(seen.transpose(1, 0, 2).reshape(n, WIDTH), f"{h}.attn.c_proj")
        y = dense(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        x = x + dense(y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))), f"{h}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


@pytest.fixture(scope="module")
def tokenizer():
    """A token for each byte."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def saved(folder, tokenizer, end=END, weights=WEIGHTS, **settings):
    config = {"n_head": HEADS, "n_layer": LAYERS, "n_positions": POSITIONS, "eos_token_id": end, **settings}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, tokenizer):
    return loaded(saved(tmp_path_factory.mktemp("tiny GPT-2"), tokenizer))


def greedy(tokens, more):
    for _ in range(more):
        tokens = [*tokens, int(expected_logits(tokens)[-1].argmax())]
    return tokens


def whole_characters(tokenizer, tokens):
    return tokenizer.decode(tokens).rstrip("\ufffd")


def test_it_is_under_a_hundred_lines():
    assert len(EXAMPLE.read_text("utf-8").splitlines()) < 100


def test_the_cached_steps_give_the_logits_of_the_whole_text(tiny):
    tokens = np.random.default_rng(1).integers(0, END, 19, np.int32)
    np.testing.assert_allclose(tiny.Logits(tokens), expected_logits(tokens), atol=1e-4)


@pytest.mark.parametrize("prompt", ["naïve 日本", "", "a<|endoftext|>b", 12])
def test_greedy_text(tiny, tokenizer, capsys, prompt):
    tokens = greedy(tokenizer.encode(str(prompt)).ids or [END], 12)
    found = written(tiny, capsys, prompt=prompt, tokens=12, k=1)
    assert found.rstrip("\ufffd") == whole_characters(tokenizer, tokens)


def test_the_text_stops_at_its_end_token(tmp_path, tokenizer, capsys):
    prompt = tokenizer.encode("abc").ids
    tokens = greedy(prompt, 1)
    module = loaded(saved(tmp_path, tokenizer, end=tokens[-1]))
    whole = whole_characters(tokenizer, greedy(prompt, 20))
    assert written(module, capsys, prompt="abc", tokens=20, k=1) == whole_characters(tokenizer, tokens) != whole


def test_samples_are_among_the_likeliest_with_their_odds():
    logits = np.log(np.array([1, 4, 0.5, 9, 2], np.float32))
    sample = tensorlang.compile(
        EXAMPLE.read_text("utf-8").partition("// One of")[2].partition("\n")[2].partition("\n\n")[0]
        + "\nfunc many(logits) { emit for i in 0..3000 { yield sample(logits, 2, 2) } }"
    )
    shares = np.bincount(np.asarray(sample.many(logits)), minlength=5) / 3000
    assert not shares[[0, 2, 4]].any() and shares[3] == pytest.approx(3 / 5, abs=0.03)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"tokens": 38}, "a prompt of 3 tokens and 38 more do not suit a model of 40 positions"),
        ({"tokens": 9, "context": 8}, "add --set context=12"),
    ],
)
def test_wrong_settings_are_refused(tiny, attributes, message):
    with pytest.raises(tensorlang.Error, match=message):
        tiny.Main.bind(**{"prompt": "abc", "k": 1} | attributes)()


def test_a_folder_that_transformers_saved_in_half_precision(tmp_path, tokenizer):
    halves = {name: array.astype(np.float16) for name, array in WEIGHTS.items()}
    module = loaded(saved(tmp_path, tokenizer, weights={f"transformer.{name}": x for name, x in halves.items()}))
    tokens = np.int32([5, 200, 17])
    np.testing.assert_allclose(module.Logits(tokens), expected_logits(tokens, halves), atol=1e-4)


@pytest.mark.parametrize("setting", [{"model_type": "bert"}, {"activation_function": "relu"}, {"n_head": "three"}])
def test_settings_that_are_not_gpt2s_are_refused(tmp_path, tokenizer, setting):
    with pytest.raises(tensorlang.Error, match=next(iter(setting.values()))):
        loaded(saved(tmp_path, tokenizer, **setting))


def test_the_published_model(capsys):
    files = [hub_file(MODEL, name) for name in ("config.json", "model.safetensors", "tokenizer.json")]
    folder, prompt = Path(files[0]).parent, "The hardest part of writing a compiler is"
    module = loaded(folder)
    text = written(module, capsys, prompt=prompt, tokens=12, k=1)
    assert text == prompt + " to write a compiler that is not only good but also good"  # as `transformers` writes

    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = peer.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=12, do_sample=False)
    assert tokenizer.decode(tokens[0]) == text
    np.testing.assert_allclose(module.Logits(tokens[0].int()), peer(tokens).logits[0], rtol=0, atol=1e-3)
