"""The sentence similarity example, beside the same model in ONNX Runtime."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx_helpers import hub_file, peer

import tensorlang

EXAMPLE = Path(__file__).parents[2] / "examples" / "embed.tl"
SENTENCES = ("Dinner is cooking.", "Shares fell on Monday.", "Simmer the soup, s'il vous plaît.")


def test_it_finds_the_nearest_sentence_with_the_files_of_a_folder(tmp_path, monkeypatch):
    tokenizers = pytest.importorskip("tokenizers")
    (tmp_path / "onnx").mkdir()
    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(hub_file("Xenova/all-MiniLM-L6-v2", name), tmp_path / name)
    monkeypatch.setenv("MODEL_FOLDER", str(tmp_path))
    result = tensorlang.load(EXAMPLE).Main.bind(query=SENTENCES[0], sentences=SENTENCES[1:])()

    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.no_padding()
    rows = [np.int64([tokenizer.encode(sentence).ids]) for sentence in SENTENCES]
    means = np.array([peer(tmp_path / "onnx/model.onnx", ids, ids**0, ids * 0)[0][0].mean(0) for ids in rows])
    vectors = means / np.linalg.norm(means, axis=1, keepdims=True)
    np.testing.assert_allclose(np.asarray(result["similarity"]), vectors[1:] @ vectors[0], atol=1e-4)
    assert int(result["nearest"]) == 1


def test_a_folder_that_lacks_the_model(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_FOLDER", str(tmp_path))
    with pytest.raises(tensorlang.Error, match=r"has no file onnx/model\.onnx"):
        tensorlang.load(EXAMPLE)
