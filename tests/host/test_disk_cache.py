import errno
import os

import pytest
from backends.native.runtime.mains import output_of, python

from tensorlang.host import cache


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORLANG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_what_is_stored_is_fetched_and_private(folder):
    assert cache.fetch("../key") is None
    for payload in b"code", b"":
        cache.store("../key", payload)
        assert cache.fetch("../key") == payload
    (entry,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b + b"\0", lambda b: b[:-1] + b"?", lambda b: bytes(len(b))]
)
def test_a_damaged_entry_is_a_miss_until_it_is_stored_again(folder, damage):
    cache.store("key", b"code")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch("key") is None
    cache.store("key", b"code")
    assert cache.fetch("key") == b"code"


def test_an_entry_under_anothers_name_is_a_miss(folder):
    cache.store("a", b"1")
    cache.store("b", b"2")
    os.replace(*folder.iterdir())
    assert (cache.fetch("a"), cache.fetch("b")) == (None, None)


def test_the_fingerprint_follows_the_sources(tmp_path):
    (tmp_path / "inner").mkdir()
    prints = []
    for name, text in ("a.py", "1"), ("a.py", "22"), ("inner/b.tl", "3"), ("inner/b.pyc", "4"):
        (tmp_path / name).write_text(text)
        prints.append(cache.fingerprint(str(tmp_path)))
    assert len(set(prints[:3])) == 3
    assert prints[3] == prints[2]


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 3500), ("MOST_ENTRIES", 3)])
def test_the_least_recently_used_entry_goes_and_other_files_stay(monkeypatch, folder, limit, value):
    monkeypatch.setattr(cache, limit, value)
    folder.mkdir()
    (folder / "notes.txt").write_bytes(bytes(10_000))
    for key in "abc":
        cache.store(key, bytes(1000))
        for file in folder.iterdir():
            os.utime(file, (0, file.stat().st_mtime - 10))
    cache.fetch("a")
    cache.store("d", bytes(1000))
    assert [key for key in "abcd" if cache.fetch(key)] == ["a", "c", "d"]
    assert (folder / "notes.txt").exists()


def test_an_unusable_folder_is_one_warning(folder, monkeypatch, capsys):
    monkeypatch.setattr(cache, "_warned", False)
    folder.write_text("a file")
    cache.store("key", b"code")
    cache.store("other", b"code")
    warning, hint = capsys.readouterr().err.splitlines()
    assert warning == f"warning: cannot keep compiled code in {folder}: {os.strerror(errno.EEXIST)}"
    assert "TENSORLANG_CACHE" in hint
    assert cache.fetch("key") is None
    assert folder.read_text() == "a file"


def test_a_failed_write_keeps_the_old_entry_and_leaves_nothing(monkeypatch, folder):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    cache.store("key", b"old")
    monkeypatch.setattr(os, "replace", full)
    cache.store("key", b"new")
    assert cache.fetch("key") == b"old"
    assert len(list(folder.iterdir())) == 1


def test_processes_never_see_part_of_an_entry():
    script = """
        from tensorlang.host import cache
        whole = 0
        for n in range(200):
            cache.store("key", bytes([n]) * 100_000)
            whole += len(cache.fetch("key")) == 100_000
        print(whole)
    """
    assert list(map(output_of, [python(script), python(script)])) == ["200", "200"]
