import dataclasses

import pytest
from backends.native.runtime.mains import output_of, python

from tensorlang.backends.native.runtime import cache, host_target


@pytest.fixture(autouse=True)
def folder(clean_settings, monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORLANG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_another_compiler_or_processor_misses(monkeypatch):
    cache.store("key", b"code")
    other = dataclasses.replace(host_target(), features=host_target().features | {"new"})
    changes = ("tensorlang.host.cache._COMPILER", "0"), (f"{cache.__name__}.host_target", lambda: other)
    for name, value in *changes, ("llvmlite.__version__", "0"):
        with monkeypatch.context() as patch:
            patch.setattr(name, value)
            assert cache.fetch("key") is None
    assert cache.fetch("key") == b"code"


def test_the_runtime_compiles_itself_only_once():
    script = """
        from tensorlang.backends.native.runtime import linker
        compiled = []
        linker.assemble = lambda module: compiled.append(module) or assemble(module)
        print(tally(2, 2)(np.array(2))[0], len(compiled))
    """
    assert [output_of(python(script)) for _ in range(2)] == ["[1 1] 2", "[1 1] 0"]
