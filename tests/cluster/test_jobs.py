"""How `tensorlang launch` works out a job from its options and from a scheduler's variables."""

import socket

import pytest

from tensorlang.cli import main
from tensorlang.cluster.jobs import Job, scheduled_job


@pytest.mark.parametrize(("nodes", "gpu"), [("4", None), ("2", 1)])
def test_slurm(monkeypatch, nodes, gpu):
    given = {"NTASKS": "4", "PROCID": "3", "LOCALID": "1", "JOB_ID": "123456", "STEP_NUM_NODES": nodes}
    for name, value in (given | {"STEP_NODELIST": "127.0.0.[2-4,9],other[1-2]"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert scheduled_job("slurm", None, "127.0.0.5") == Job(4, {3: gpu}, "127.0.0.2", 23456, "127.0.0.5")


def test_mpi(monkeypatch):
    for name, value in {"SIZE": "8", "RANK": "5", "LOCAL_RANK": "1", "LOCAL_SIZE": "4"}.items():
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", value)
    assert scheduled_job("mpi", "127.0.0.1:7000", None) == Job(8, {5: 1}, "127.0.0.1", 7000, "127.0.0.1")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "give --processes"),
        ("--processes 2 --process-id 1", "both --coordinator and --process-id"),
        ("--processes 2 --process-id 2 --coordinator 127.0.0.1:7000", "no process 2"),
        ("--processes 2 --process-id 0 --coordinator 127.0.0.1", "HOST:PORT"),
        ("--processes 2 --process-id 0 --coordinator 0.0.0.0:7000", "every address"),
        ("--processes 2 --process-id 1 --coordinator 127.0.0.1:7000 --listen ::", "every address"),
        ("--processes 2 --process-id 0 --coordinator 127.0.0.1:{taken}", "already in use"),
        ("--cluster slurm", "start this command with srun"),
        ("--cluster mpi --processes 2", "by itself"),
    ],
)
def test_wrong_calls(options, words, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    (file := tmp_path / "a.tl").touch()
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(SystemExit) as exit:
        main(["launch", str(file), *options.format(taken=server.getsockname()[1]).split()])
    assert exit.value.code == 2 and words in capsys.readouterr().err
