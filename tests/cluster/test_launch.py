"""`tensorlang launch`, with real processes on this machine."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

import numpy as np
import pytest

import tensorlang

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these read /proc")

MNIST = """
import "hooks"
images = data.npy("images.npy")
labels = data.npy("labels.npy")
var w float32<784, 16> = shard(random.normal(<784, 16>) / 28, axis: 1)
var v float32<16, 10> = random.normal(<16, 10>) / 4
state done int32<> = 0
state last float32<> = 0
func loss(x, y) { emit nn.crossEntropy(nn.relu(x.reshaped(to: <-1, 784>) / 255 @ w) @ v, y) }
learn = train.Momentum[loss: loss, rate: 0.05]

func Main() {
  if data.exists("run.safetensors") { data.restore("run.safetensors") }
  print("from", done)
  for step in done..20 {
    batch = random.integers(<64>, below: labels.shape[0])
    last = learn(images[batch], labels[batch])
    done = done + 1
    if done % 10 == 0 {
      data.save("run.safetensors")
      hooks.pause()
    }
  }
  emit loss = last
}
"""
HOOKS = """
import os, time
from tensorlang.host.membership import membership
from tensorlang.host.data import arrays
if membership.processes > 1:
    arrays._MOST_READ *= 0  # so that even these small files are mapped, and each process takes its share
def pause() -> None:
    if os.path.exists("pause"):
        os.remove("pause")
        print("paused", flush=True)
        time.sleep(600)
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder with the program and its data, and the loss that one process comes to."""
    folder = tmp_path_factory.mktemp("job")
    digits = tensorlang.compile("digits = data.mnistSample()").digits
    np.save(folder / "images.npy", digits["trainImages"].numpy()[:999])
    np.save(folder / "labels.npy", digits["trainLabels"].numpy()[:999])
    (folder / "mnist.tl").write_text(MNIST)
    (folder / "hooks.py").write_text(HOOKS)
    with chdir(folder):
        loss = float(tensorlang.load("mnist.tl", backend="reference").Main())
    (folder / "run.safetensors").unlink()
    assert loss < 1.5
    return folder, loss


@pytest.fixture
def launch(prepared, tmp_path):
    shutil.copytree(prepared[0], tmp_path, dirs_exist_ok=True)

    def end(job):
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)

    def start(*arguments, before=()):
        command = [*before, sys.executable, "-m", "tensorlang", "launch", *map(str, arguments)]
        options = {"cwd": tmp_path, "text": True, "start_new_session": True}
        job = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options))
        stack.callback(end, job)
        return job

    with ExitStack() as stack:
        yield start


def workers(job):
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    return [int(pid) for pid in children if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text()]


def listening(pid):
    """The addresses at which a process accepts connections, as /proc writes them."""
    own = {os.readlink(file) for file in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [row.split() for kind in ("tcp", "tcp6") for row in Path(f"/proc/{pid}/net/{kind}").read_text().splitlines()]
    found = {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}
    return {address.removeprefix("0000000000000000FFFF0000") for address in found}


def until_paused(job):
    assert [job.stdout.readline() for _ in range(2)] == ["from 0\n", "paused\n"], job.communicate()


def loss_of(out):
    return float(re.fullmatch(r"from \d+\nloss = (.*)\n", out)[1])


def are_gone(pids):
    return not any(Path(f"/proc/{pid}").exists() for pid in pids)


def test_two_processes_match_one_on_loopback_and_resume_after_a_kill(launch, prepared, tmp_path, monkeypatch):
    (tmp_path / "pause").touch()
    job = launch("--processes", 2, "--restarts", 1, "mnist.tl")
    until_paused(job)
    first = workers(job)
    assert [listening(pid) for pid in first] == [{"0100007F"}] * 2
    os.kill(first[1], signal.SIGKILL)
    assert job.stderr.readline().startswith("error: process 1 of 2 was killed by signal 9") and are_gone(first)
    assert job.stderr.readline() == "starting the job again (1 of 1)\n"
    out, err = job.communicate(timeout=200)
    assert job.returncode == 0 and out.startswith("from 10\n"), err
    assert loss_of(out) == pytest.approx(prepared[1], abs=1e-4)
    monkeypatch.chdir(tmp_path)  # one process restores what two wrote
    assert float(tensorlang.load("mnist.tl", backend="reference").Main()) == np.float32(loss_of(out))


@pytest.fixture
def namespaces():
    """Two network namespaces, joined to each other and to nothing else."""
    names = [f"tensorlang-test-{os.getpid()}-{k}" for k in range(2)]
    commands = [f"netns add {name}" for name in names]
    commands += [f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}"]
    for k, name in enumerate(names):
        commands += [
            f"-n {name} {x}" for x in (f"addr add 10.77.0.{k + 1}/24 dev wire", "link set wire up", "link set lo up")
        ]
    if not shutil.which("ip"):
        pytest.skip("the command `ip` is not installed")
    try:
        for command in commands:
            if (done := subprocess.run(["ip", *command.split()], capture_output=True, text=True)).returncode:
                pytest.skip(f"network namespaces cannot be made here: {done.stderr.strip()}")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def on_two_machines(launch, namespaces, *more):
    common = ["--processes", 2, "--coordinator", "10.77.0.1:7000", "mnist.tl", *more]
    return [launch("--process-id", k, *common, before=before) for k, before in enumerate(namespaces)]


def test_two_machines_match_one(namespaces, launch, prepared):
    jobs = on_two_machines(launch, namespaces)
    (out, err), other = (job.communicate(timeout=200) for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0] and other == ("", ""), (err, other)
    assert out.startswith("from 0\n") and loss_of(out) == pytest.approx(prepared[1], abs=1e-4)


def test_every_machine_names_a_process_that_hangs(namespaces, launch, tmp_path):
    (tmp_path / "pause").touch()
    jobs = on_two_machines(launch, namespaces, "--patience", 6)
    until_paused(jobs[0])
    pids = [pid for job in jobs for pid in workers(job)]
    assert [listening(pid) for pid in pids] == [{"01004D0A"}, {"02004D0A"}]
    os.kill(pids[1], signal.SIGSTOP)
    for job in jobs:
        assert re.fullmatch("error: process 1 of 2 .*hangs.*\n", job.communicate(timeout=15)[1]) and job.returncode == 1
    assert are_gone(pids)


def test_an_error_in_the_program_is_shown_once_and_not_retried(launch, tmp_path):
    (tmp_path / "bad.tl").write_text('var w = 1.0\ndata.restore("absent.safetensors")')
    job = launch("--processes", 2, "--restarts", 1, "bad.tl")
    out, err = job.communicate(timeout=200)
    assert (job.returncode, out, err.count("error:")) == (1, "", 1)
    assert "cannot read absent.safetensors" in err and "bad.tl:2:1" in err
