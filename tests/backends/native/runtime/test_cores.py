import os

import pytest

from tensorlang.backends.native.runtime import cores, thread_count
from tensorlang.diagnostics import Error


def test_a_request_beats_the_setting_which_beats_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)), raising=False)
    for quotas, expected in ((), 12), ((20,), 12), ((8, 3), 3):
        monkeypatch.setattr(cores, "cgroup_quotas", lambda _, quotas=quotas: quotas)
        assert thread_count(None) == expected
    monkeypatch.setenv("TENSORLANG_THREADS", "")
    assert thread_count(None) == 3
    monkeypatch.setenv("TENSORLANG_THREADS", " 5 ")
    assert (thread_count(None), thread_count(7)) == (5, 7)


@pytest.mark.parametrize("bad", [0, -2, 1.5, "many", 100_000])
def test_a_bad_count_is_an_error(monkeypatch, bad):
    with pytest.raises(Error, match="the number of threads must be a whole number from 1"):
        thread_count(bad)
    monkeypatch.setenv("TENSORLANG_THREADS", str(bad))
    with pytest.raises(Error, match=f"TENSORLANG_THREADS must be .* but is '{bad}'"):
        thread_count(None)


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "max 100000"}, ()),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "150000 100000"}, (4, 2)),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, ()),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/outside/the/container",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            (1,),
        ),
    ],
)
def test_quotas_of_both_cgroup_versions(tmp_path, groups, files, quotas):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cgroup_quotas(tmp_path) == quotas
