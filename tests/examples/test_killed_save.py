"""A run that is killed in the middle of `data.save` leaves the checkpoint before it whole."""

import os
import signal
import subprocess
import sys
import time

import pytest
from safetensors.numpy import load_file

PROGRAM = """
state saves = 0
var w float32<4_000_000> = 0
for saves < 1000 {
  saves = saves + 1
  w = w + 1
  data.save("run.safetensors")
}
"""


def freeze_while_saving(process, folder):
    """Returns once the process stands still with a checkpoint made and the next one unfinished."""
    while process.poll() is None:
        if (folder / "run.safetensors").exists() and any(folder.glob(".*.partial")):
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if any(folder.glob(".*.partial")):
                return
            process.send_signal(signal.SIGCONT)
        time.sleep(0.001)
    pytest.fail("the run ended before it was caught saving")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_the_previous_checkpoint_stays_whole(tmp_path):
    (tmp_path / "saving.tl").write_text(PROGRAM)
    with subprocess.Popen([sys.executable, "-m", "tensorlang", "run", "saving.tl"], cwd=tmp_path) as process:
        try:
            freeze_while_saving(process, tmp_path)
        finally:
            process.kill()
    assert any(tmp_path.glob(".*.partial"))
    saved = load_file(tmp_path / "run.safetensors")
    assert saved["saves"] >= 1 and saved["w"].shape == (4_000_000,) and (saved["w"] == saved["saves"]).all()
