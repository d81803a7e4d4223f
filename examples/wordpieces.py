"""Splits a sentence into the tokens of a BERT model, for embed.tl. Needs the extra `hub`."""

from functools import cache

LENGTH = 128


@cache
def _tokenizer(file: str):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(file)
    tokenizer.enable_truncation(LENGTH)
    tokenizer.enable_padding(length=LENGTH, pad_id=0)
    return tokenizer


def encode(file: str, sentence: str) -> f"int64<{LENGTH}>":
    """The numbers of a sentence's tokens, cut to length or padded with 0."""
    return _tokenizer(file).encode(sentence).ids
