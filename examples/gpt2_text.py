"""Reads GPT-2's settings, and turns text into its tokens and back, for gpt2.tl. Needs the extra `hub`."""

import json
from pathlib import Path

from safetensors import safe_open

END = "<|endoftext|>"
USUAL = {
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
"""The settings that gpt2.tl takes for granted."""


def config(path: str, tensors: str) -> dict:
    """What the weights' shapes do not tell, and how the file `tensors` names them."""
    try:
        settings = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if settings.get("model_type", "gpt2") != "gpt2":
        raise ValueError(f"{path} is for a model of the type {settings['model_type']}, not gpt2")
    for key, usual in USUAL.items():
        if settings.get(key, usual) != usual:
            raise ValueError(f"{path} has {key} = {settings[key]}, where GPT-2 has {usual}")
    for key in ("n_head", "n_positions", "n_layer", "eos_token_id"):
        if not isinstance(settings.get(key), int):
            raise ValueError(f"{path} must give {key} as an integer, not {settings.get(key)!r}")
    with safe_open(tensors, "numpy") as file:
        names = file.keys()
    return {
        "prefix": "transformer." if "transformer.wte.weight" in names else "",  # `save_pretrained` adds it
        "heads": settings["n_head"],
        "positions": settings["n_positions"],
        "end": settings["eos_token_id"],
        "layers": {layer: f"h.{layer}" for layer in range(settings["n_layer"])},
    }


def begin(tokenizer_file: str, prompt: str, more: int, context: int, positions: int) -> int:
    """Start a text. Gives its length in tokens, with `more` after those of the prompt."""
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    global _tokenizer, _stream, _prompt
    _tokenizer, _stream = Tokenizer.from_file(tokenizer_file), DecodeStream(skip_special_tokens=True)
    _prompt = _tokenizer.encode(str(prompt) or END).ids
    length, what = len(_prompt) + int(more), f"a prompt of {len(_prompt)} tokens and {more} more"
    if more < 0 or length > positions:
        raise ValueError(f"{what} do not suit a model of {positions} positions")
    if length > context:
        raise ValueError(f"{what} need a larger `context`: add --set context={length}")
    return length


def given(position: int) -> int:
    """A token of the prompt, or -1 after its end."""
    return _prompt[position] if position < len(_prompt) else -1


def show(token: int) -> None:
    """A token may end inside a character, which then waits for the next."""
    print(_stream.step(_tokenizer, int(token)) or "", end="", flush=True)
