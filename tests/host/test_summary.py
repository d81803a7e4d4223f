"""Summaries, read back from the event files."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import tensorlang
from tensorlang.diagnostics import CompileError, RunError
from tensorlang.host import summary

STEP = np.array(7, np.int32)


def events(folder):
    """(step, value) of each record: eight bytes of length, a checksum, the event, and another checksum."""
    summary.close()
    (file,) = folder.iterdir()
    stream, found = io.BytesIO(file.read_bytes()), []
    while header := stream.read(12):
        event = Event.FromString(stream.read(int.from_bytes(header[:8], "little") + 4)[:-4])
        found += [(event.step, value) for value in event.summary.value]
    return found


def test_scalars_are_on_disk_by_exit(tmp_path):
    code = "from tensorlang.host.summary import WRITERS; import numpy as np\nadd = WRITERS['scalar']('train/loss')\n"
    code += "for i in range(50): add(np.array(i / 2), np.array(i))"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    found = [(step, value.tag, value.simple_value) for step, value in events(tmp_path / "logs")]
    assert found == [(i, "train/loss", i / 2) for i in range(50)]


@pytest.mark.parametrize("values", [[1, 2, 2, 9, np.nan], [3, 3], [1e30, -1e30]])
def test_histogram(tmp_path, values):
    summary.histogram("w", str(tmp_path))(np.array(values), STEP)
    ((step, value),) = events(tmp_path)
    assert (step, value.histo.min, value.histo.max) == (7, np.nanmin(values), np.nanmax(values))
    assert sum(value.histo.bucket) == np.isfinite(values).sum()


def test_a_batch_of_images_is_a_grid(tmp_path):
    summary.image("digits", str(tmp_path))(np.array([0.2, 2, -1], np.float32).reshape(3, 1, 1, 1), STEP)
    picture = Image.open(io.BytesIO(events(tmp_path)[0][1].image.encoded_image_string))
    assert np.asarray(picture.convert("L")).tolist() == [[51, 255], [0, 0]]


def test_faults_are_named(tmp_path, monkeypatch):
    with pytest.raises(RunError, match="one number, not float64<2>"):
        summary.scalar("x", str(tmp_path))(np.ones(2), STEP)
    with pytest.raises(RunError, match="1, 3 or 4 channels"):
        summary.image("x", str(tmp_path))(np.ones((2, 2, 2)), STEP)
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="cannot write summaries"):
        summary.scalar("x", str(tmp_path / "file"))(np.ones(()), STEP)
    summary.close()
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(CompileError, match=r'install "\.\[logs\]'):
        summary.scalar("x")


def test_from_a_loop(tmp_path, backend, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tensorlang.compile('for i in 0..2 { summary.scalar("x", i / 2, step: i, folder: "here") }', backend=backend)
    assert [(step, value.simple_value) for step, value in events(tmp_path / "here")] == [(0, 0), (1, 0.5)]


def test_a_write_that_fails_leaves_whole_events_and_later_ones_follow(tmp_path):
    resource = pytest.importorskip("resource")
    add, limits = summary.scalar("x", str(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    add(np.array(1), STEP)
    resource.setrlimit(resource.RLIMIT_FSIZE, (next(tmp_path.iterdir()).stat().st_size + 10, limits[1]))
    try:
        with pytest.raises(RunError, match="File too large"):
            add(np.array(2), STEP)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    add(np.array(3), STEP)
    assert [value.simple_value for _, value in events(tmp_path)] == [1, 3]
