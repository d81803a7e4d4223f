"""Reads GPT-2's settings, and turns text into its tokens and back, for gpt2.tl. Needs the extra `hub`."""

import json
from pathlib import Path

END = "<|endoftext|>"


def config(path: str) -> dict:
    """What the weights' shapes do not tell, and the name of each layer."""
    settings = json.loads(Path(path).read_text("utf-8-sig"))
    return {
        "heads": settings["n_head"],
        "positions": settings["n_positions"],
        "end": settings["eos_token_id"],
        "layers": {layer: f"h.{layer}" for layer in range(settings["n_layer"])},
    }


def begin(tokenizer_file: str, prompt: str, more: int, room: int) -> int:
    """Start a text. Gives its length in tokens, with `more` after those of the prompt."""
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    global _tokenizer, _stream, _prompt
    _tokenizer, _stream = Tokenizer.from_file(tokenizer_file), DecodeStream(skip_special_tokens=True)
    _prompt = _tokenizer.encode(str(prompt) or END).ids
    if not 0 <= more <= room - len(_prompt):
        raise ValueError(f"a prompt of {len(_prompt)} tokens and {more} more do not fit a `context` of {room}")
    return len(_prompt) + int(more)


def given(position: int) -> int:
    """A token of the prompt, or -1 after its end."""
    return _prompt[position] if position < len(_prompt) else -1


def show(token: int) -> None:
    """A token may end inside a character, which then waits for the next."""
    print(_stream.step(_tokenizer, int(token)) or "", end="", flush=True)
