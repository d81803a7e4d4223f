"""Checkpoints keep every bit, survive failures, and open in every later release."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from tensorlang.diagnostics import RunError
from tensorlang.host.checkpoints import RANDOM_STREAM, prober, restorer, saver
from tensorlang.ir.types import DTYPES, TensorType, bfloat16, float32, int32, type_of, uint64

ONE, VECTOR = np.ones(2, np.float32), TensorType(float32, (2,))


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "model.safetensors")


def test_format_1_opens():
    """Never write this fixture again: it stands for the files that users already have."""
    types = {
        "hidden.w": TensorType(float32, (2, 3)),
        "hidden.b": TensorType(bfloat16, (2,)),
        "count": TensorType(int32),
        RANDOM_STREAM: TensorType(uint64),
    }
    restore = restorer(str(Path(__file__).parent / "fixtures/format-1.safetensors"), list(types), types.values())
    values = [array.tolist() for array in restore(np.array(0, np.uint64))]
    assert values == [[[0, 0.25, 0.5], [0.75, 1, 1.25]], [1.5, -2], 7, 2**63 + 5]


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_every_type_and_layout_round_trips(path, dtype):
    matrix = np.arange(6).reshape(2, 3).astype(dtype.numpy)
    arrays = [matrix, matrix.T, matrix[1, 1, ...], matrix[:0]]
    saver(path, "abcd")(*arrays)
    restored = restorer(path, "abcd", [type_of(array) for array in arrays])()
    assert [(type_of(a), a.tobytes()) for a in restored] == [(type_of(a), a.tobytes()) for a in arrays]


def test_a_foreign_file_restores_and_leaves_the_stream_alone(path):
    save_file({"net.fc.weight": ONE, "net.bias": 2 * ONE}, path)
    rename = {"net": "model", "net.fc.weight": "w"}
    restore = restorer(path, ["w", "model.bias", RANDOM_STREAM], [VECTOR, VECTOR, TensorType(uint64)], rename)
    assert [array.tolist() for array in restore(np.array(9, np.uint64))] == [[1, 1], [2, 2], 9]
    with pytest.raises(RunError, match="rename gives both"):
        restorer(path, ["w"], [VECTOR], lambda _: "w")()


def test_every_mismatch_is_named(path):
    saver(path, ["long", "whole", "x", "y"])(np.ones(3, np.float32), np.ones(2, np.int32), ONE, ONE)
    with pytest.raises(RunError) as error:
        restorer(path, ["a", "b", "long", "whole"], [VECTOR] * 4)()
    assert error.value.message.splitlines()[1:] == [
        "  missing from the file: a, b",
        "  extra in the file: x, y",
        "  long is float32<3> in the file, but float32<2> in the program",
        "  whole is int32<2> in the file, but float32<2> in the program",
    ]


def test_unreadable_files(path):
    restore = restorer(path, ["w"], [VECTOR])
    with pytest.raises(RunError, match="no such file"):
        restore()
    save_file({"w": ONE}, path, metadata={"tensorlang.format": "2"})
    with pytest.raises(RunError, match=r"(?s)format 2.*upgrade"):
        restore()
    os.truncate(path, os.path.getsize(path) - 1)
    with pytest.raises(RunError, match="not a whole safetensors file"):
        restore()


def save_in_another_process(path, preparation):
    code = f"""
import os, resource, signal, numpy
from tensorlang.host.checkpoints import saver
{preparation}
saver({path!r}, ["w"])(numpy.zeros(100_000, "float32"))
"""
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)


LIMIT = "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"


@pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")
class TestInterruptedSaves:
    @pytest.mark.parametrize(
        ("preparation", "cause"),
        [
            (f"{LIMIT}; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)", "SIGXFSZ"),  # dies in the middle of a write
            ("os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL"),
        ],
    )
    def test_a_killed_save_leaves_the_old_checkpoint(self, path, preparation, cause):
        saver(path, ["w"])(ONE)
        assert save_in_another_process(path, preparation).returncode == -getattr(signal, cause)
        assert restorer(path, ["w"], [VECTOR])()[0].tolist() == [1, 1]

    def test_running_out_of_space_loses_nothing(self, path, tmp_path):
        saver(path, ["w"])(ONE)
        assert f"cannot write {path}: File too large" in save_in_another_process(path, LIMIT).stderr
        assert restorer(path, ["w"], [VECTOR])()[0].tolist() == [1, 1]
        assert os.listdir(tmp_path) == ["model.safetensors"]


def test_saving_keeps_links_and_permissions(path, tmp_path):
    saver(path, ["w"])(ONE)
    os.chmod(path, 0o600)
    (link := tmp_path / "latest").symlink_to(path)
    saver(str(link), ["w"])(2 * ONE)
    assert link.is_symlink() and os.stat(path).st_mode & 0o777 == 0o600
    assert restorer(path, ["w"], [VECTOR])()[0].tolist() == [2, 2]


def test_saving_makes_folders_and_exists_looks_each_time(tmp_path):
    path = str(tmp_path / "runs" / "first" / "model.safetensors")
    exists = prober(path)
    assert not exists()[0]
    saver(path, ["w"])(ONE)
    assert exists()[0]
    with pytest.raises(RunError, match="it is a folder"):
        saver(str(tmp_path), ["w"])(ONE)
