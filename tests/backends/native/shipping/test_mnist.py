"""The MNIST model gives the predictions of `run` from the C example, from Node and in the web page."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from backends.native.shipping.machines import compile_c, need, run, tensorlang_build

import tensorlang
from tensorlang.host.data import READERS

EXAMPLES = Path(__file__).parents[4] / "examples"
COUNT = 60


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A checkpoint, some test digits, and what `run` makes of them."""
    module, checkpoint = tensorlang.load(EXAMPLES / "mnist.tl"), tmp_path_factory.mktemp("mnist") / "lenet.safetensors"
    module.Main.bind(save=str(checkpoint), epochs=1)()
    digits = READERS["mnistSample"]()
    images = digits["testImages"][:COUNT]
    predictions = np.asarray(module.Predict(images))
    assert (predictions == digits["testLabels"][:COUNT]).mean() > 0.85
    assert len(set(predictions)) == 10
    return checkpoint, images, predictions.tolist()


def build_mnist(target, folder, checkpoint):
    options = ["--target", target, "--size", "n=1", "--restore", checkpoint, "--output", folder]
    assert tensorlang_build(EXAMPLES / "mnist.tl", *options) == 0


def test_predictions_are_those_of_run(target, trained, tmp_path):
    checkpoint, images, expected = trained
    build_mnist(target, tmp_path, checkpoint)
    weights = 4 * ((25 + 1) * 32 + (25 * 32 + 1) * 64 + (49 * 64 + 1) * 512 + (512 + 1) * 10)
    large = [file.stat().st_size - weights for file in tmp_path.iterdir() if file.stat().st_size > weights]
    assert len(large) == 2
    assert max(large) < 200_000

    files = [f"{number}.pgm" for number in range(COUNT)]
    for file, image in zip(files, images):
        (tmp_path / file).write_bytes(b"P5 28 28 255\n" + image.tobytes())
    if target == "wasm32":
        (tmp_path / "driver.mjs").write_text("""
            import fs from "node:fs";
            import { load } from "./mnist.mjs";
            const model = (await load()).create();
            for (const file of process.argv.slice(2)) {
              console.log(`${file}: ${model.Predict(fs.readFileSync(file).subarray(-784))}`);
            }
        """)
    else:
        compile_c(target, tmp_path, (EXAMPLES / "c/digits.c").read_text(), "libmnist.a")
        files, expected = [*files, Path(shutil.copy(EXAMPLES / "c/seven.pgm", tmp_path)).name], [*expected, 7]
    lines = run(target, tmp_path, "driver", *files).stdout.splitlines()
    assert lines == [f"{file}: {digit}" for file, digit in zip(files, expected)]


STROKES = {
    "7": [(60, 60), (210, 55), (160, 150), (120, 240)],
    "1": [(60, 40), (55, 230)],
    "0": [(140 + 60 * np.sin(turn), 140 - 95 * np.cos(turn)) for turn in np.linspace(0, 2 * np.pi, 20)],
}


def test_the_page_reads_what_is_drawn(trained, tmp_path):
    need("chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    shutil.copytree(EXAMPLES / "web", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("model"))
    build_mnist("wasm32", tmp_path / "model", trained[0])
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server,
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium"), args=[*quiet, "--disable-sync"]) as browser,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page, faults = browser.new_page(viewport={"width": 640, "height": 480}), []
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            playwright.expect(page.locator("#status")).to_contain_text("A LeNet reads", timeout=60_000)
            pad = page.locator("#pad").bounding_box()
            for digit, points in STROKES.items():
                page.click("#clear")
                assert page.inner_text("#digit") == "?"
                for number, (x, y) in enumerate(points):
                    page.mouse.move(pad["x"] + x, pad["y"] + y)
                    if number == 0:
                        page.mouse.down()
                page.mouse.up()
                assert page.inner_text("#digit") == digit
            page.screenshot(path=tmp_path / "page.png")
            assert not faults
        finally:
            server.shutdown()
