"""Each example learns or converges, at a small size."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import tensorlang
from tensorlang.host import checkpoints
from tensorlang.host.data import READERS

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


def run(example, seed=0, **attributes):
    outputs = tensorlang.load(f"examples/{example}.tl", seed=seed).Main.bind(**attributes).named_outputs()
    return {name: np.asarray(value) for name, value in outputs.items()}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.tl")), ids=lambda path: path.name)
def test_the_defaults_compile(path):
    tensorlang.check(path)


def test_mnist_reaches_its_accuracy_in_under_fifty_lines_and_keeps_its_weights(tmp_path):
    assert len(Path("examples/mnist.tl").read_text("utf-8").splitlines()) < 50
    saved = str(tmp_path / "lenet.safetensors")
    assert run("mnist", save=saved)["accuracy"] >= 0.97
    fresh, digits = tensorlang.load("examples/mnist.tl"), READERS["mnistSample"]()
    weights = load_file(saved)
    for name in fresh.variables:
        fresh.variables[name] = weights[name]
    assert (np.asarray(fresh.Predict(digits["testImages"])) == digits["testLabels"]).mean() >= 0.97


def test_resnet_learns_and_resumes_bit_for_bit(tmp_path, monkeypatch, capsys):
    whole, broken = str(tmp_path / "whole.safetensors"), str(tmp_path / "broken.safetensors")
    small = {"width": 6, "epochs": 2}
    accuracy = run("resnet", checkpoint=whole, **small)["accuracy"]
    assert accuracy > 0.85
    epochs = capsys.readouterr().out.splitlines()

    def save_and_stop(path, content, save=checkpoints.replace_atomically):
        save(path, content)
        raise tensorlang.RunError("stopped")

    with monkeypatch.context() as patch, pytest.raises(tensorlang.RunError, match="stopped"):
        patch.setattr(checkpoints, "replace_atomically", save_and_stop)
        run("resnet", checkpoint=broken, **small)
    # With another seed, anything that the checkpoint lacks would differ.
    assert run("resnet", seed=1, checkpoint=broken, **small)["accuracy"] == accuracy
    assert capsys.readouterr().out.splitlines() == epochs[1:]
    resumed, wanted = ({name: w.tobytes() for name, w in load_file(path).items()} for path in (broken, whole))
    assert resumed == wanted


def test_transformer_recites_its_text_beyond_its_context(tmp_path, capsys):
    text = "the naïve cat sat on the mat; " * 20
    (tmp_path / "text.txt").write_text(text, "utf-8")
    small = {"width": 32, "heads": 2, "layers": 1, "context": 24, "steps": 300, "length": 100, "temperature": 0.1}
    assert run("transformer", text=str(tmp_path / "text.txt"), **small)["loss"] < 0.2
    written = capsys.readouterr().out.removesuffix("\n")
    assert len(written) == 100 and written[20:] in text


def test_the_kv_cache_gives_the_logits_of_the_whole_passage():
    text = """
        import "transformer"
        model = transformer.Transformer[letters: 11, width: 12, heads: 3, layers: 2, context: 9]
        tokens = random.integers(<7>, below: 11)
        whole = model:logits([tokens])[0]
        cached = for i in 0..7 { yield model:next(tokens[i], i) }"""
    m = tensorlang.compile(text, roots=["examples"])
    np.testing.assert_allclose(m.cached, m.whole, atol=1e-4)


def test_gan_covers_every_blob():
    r = run("gan", blobs=4, steps=3000, batch=128)
    assert r["realistic"] > 0.7 and r["shares"].min() > 0.12


def test_ode_finds_the_rates_that_made_its_data():
    r = run("ode")
    np.testing.assert_allclose(r["rates"], [1.1, 0.4, 0.2, 0.8], rtol=0.03)
    assert r["error"] < 0.03


def test_the_solver_and_its_gradient_match_a_closed_form():
    text = """
        import "ode"
        func end(k) { emit ode.solution[slope: func(y) { emit -k * y * y }, tolerance: 1e-9](one, times)[-1, 0] }
        one = float64([1])
        times = float64([0, 0.1, 3])
        r = valueAndGrad[end](float64(2))"""
    r = tensorlang.compile(text, roots=["examples"]).r
    assert (float(r["value"]), float(r["grad"])) == pytest.approx((1 / 7, -3 / 49), rel=1e-6)  # 1 / (1 + k t)


def test_hmc_has_the_moments_of_its_target():
    r = run("hmc", chains=128, dimensions=3, draws=500, stride=0.5, leaps=8)
    assert 0.5 < r["acceptance"] < 0.95
    np.testing.assert_allclose(r["means"], 0, atol=0.05)
    np.testing.assert_allclose(r["variances"], [1, 1.5, 1.5], rtol=0.08)
