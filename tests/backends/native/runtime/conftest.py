import pytest


@pytest.fixture(autouse=True)
def clean_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TENSORLANG_CACHE", str(tmp_path_factory.getbasetemp() / "runtime-cache"))
    monkeypatch.delenv("TENSORLANG_THREADS", raising=False)
