"""Asset imports download once, verify, and keep nothing that is wrong."""

import hashlib
from pathlib import Path

import pytest

import tensorlang
from tensorlang.diagnostics import CompileError
from tensorlang.host.assets import fetch

OPTIONS = "asset,sha256:" + hashlib.sha256(b"content").hexdigest()


def test_downloads_once(server):
    server.files["/d.gz?v=1"] = b"content"
    paths = {fetch(f"{server.url}/d.gz?v=1", options) for options in (OPTIONS, OPTIONS.upper().replace(",", ", "))}
    (path,) = map(Path, paths)
    assert (path.name, path.read_bytes(), len(server.requests)) == ("d.gz", b"content", 1)


def test_a_damaged_copy_is_fetched_again(server):
    server.files["/d"] = b"content"
    Path(fetch(f"{server.url}/d", OPTIONS)).write_bytes(b"cont")
    assert Path(fetch(f"{server.url}/d", OPTIONS)).read_bytes() == b"content"


def test_wrong_content_is_discarded(server, tmp_path):
    server.files["/d"] = b"other"
    with pytest.raises(CompileError, match=hashlib.sha256(b"other").hexdigest()):
        fetch(f"{server.url}/d", OPTIONS)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_address_cannot_choose_the_folder(server, tmp_path):
    server.files["/..%2F..%2Fout"] = b"content"
    assert Path(fetch(f"{server.url}/..%2F..%2Fout", OPTIONS)).resolve().parent.parent == tmp_path / "cache" / "assets"


def test_faults_are_named(server, tmp_path):
    with pytest.raises(CompileError, match="404"):
        fetch(f"{server.url}/absent", OPTIONS)
    with pytest.raises(CompileError, match="needs its checksum"):
        fetch(f"{server.url}/d", "asset")
    with pytest.raises(CompileError, match="starts with https"):
        fetch(tmp_path.as_uri(), OPTIONS)


def test_importing_one(server):
    server.files["/d"] = b"content"
    module = tensorlang.compile(f'import d "{server.url}/d" "{OPTIONS}"\nbytes = data.bytes(d)')
    assert bytes(module.bytes) == b"content"
