"""`plot` and `image` in a script."""

import io
from pathlib import Path

import numpy as np
import pytest

import tensorlang
from tensorlang.host import drawing

pytest.importorskip("matplotlib")
Image = pytest.importorskip("PIL.Image")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pixels(file):
    return np.asarray(Image.open(file).convert("RGB")).astype(int)


def slope(file):
    """Of the blue curve on the page, where up is positive."""
    picture = pixels(file)
    rows, columns = np.nonzero(picture[..., 2] - picture[..., 0] > 100)
    return -np.corrcoef(rows, columns)[0, 1]


def test_each_picture_of_a_loop_gets_a_new_file(capsys):
    Path("plot-1.png").write_text("mine")
    tensorlang.compile("for i in 0..2 { plot(range(50), range(50) * (1 - 2 * i)) }")
    assert capsys.readouterr().err == "wrote plot-2.png\nwrote plot-3.png\n"
    assert Path("plot-1.png").read_text() == "mine"
    assert slope("plot-2.png") > 0.99 and slope("plot-3.png") < -0.99


def test_a_title_that_the_font_lacks_gives_no_python_warning(recwarn):
    tensorlang.compile('plot([1, 2], title: "波", to: "a.png")')
    assert Path("a.png").exists() and not [w for w in recwarn if "Glyph" in str(w.message)]


def test_a_named_file_is_replaced():
    Path("é x.png").write_text("old")
    tensorlang.compile('plot(bfloat16(range(50)), title: "$5 \\\\bad{ $", to: "é x.png")')
    assert slope("é x.png") > 0.99 and [file.name for file in Path().iterdir()] == ["é x.png"]


@pytest.mark.parametrize("colours", ["[[[1.0, 0, 0], [0, 0, 1]]]", "uint8([[[255, 0, 0], [0, 0, 255]]])"])
def test_colours(colours, monkeypatch):
    shown = []
    monkeypatch.setattr(drawing, "screen", shown.append)
    tensorlang.compile(f"image({colours})")
    row = pixels(io.BytesIO(shown[0]))[200]
    assert (row[200].tolist(), row[500].tolist()) == ([255, 0, 0], [0, 0, 255]) and not list(Path().iterdir())


def test_awkward_values_are_drawn():
    tensorlang.compile("plot([nan, inf, 1]); plot(zeros(<0>)); image([[nan, 1]]); image([[true]])")
    assert len(list(Path().glob("*.png"))) == 4


@pytest.mark.parametrize(
    ("call", "words"),
    [("plot(1)", "a vector"), ("plot([1, 2], [1, 2, 3])", "one `x` for each row"), ("image([1])", "<height, width>"),
     ("image(zeros(<2, 2, 2>))", "<height, width>"), ('plot([1], to: "model.tl")', "must end in .png")],
)  # fmt: skip
def test_refusals(call, words):
    with pytest.raises(tensorlang.CompileError, match=words):
        tensorlang.compile(call)


def test_check_draws_nothing():
    Path("a.tl").write_text("plot([1, 2])")
    tensorlang.check("a.tl")
    assert not list(Path().glob("*.png"))
