import subprocess

import pytest
from backends.native.shipping.machines import call, need_target


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    """A Windows folder of the tests' own, whose server has ended by the time that they do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(tmp_path_factory.mktemp("wine")))
        patch.setenv("WINEDEBUG", "-all")
        patch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml=")  # else it offers to download them
        # Left to start with each program, Wine's services would hold its pipes open and write their own faults there.
        apart = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        try:
            for words in ["wineserver", "--persistent=600"], ["wine", "wineboot", "--init"]:
                subprocess.run(words, check=True, timeout=120, **apart)
            yield
        finally:
            call("wineserver", "--kill", check=False)  # only the server of this folder
            call("wineserver", "--wait", check=False)


@pytest.fixture(params=["native", "linux-aarch64", "windows-x86_64", "wasm32"])
def target(request):
    """Each target whose code can be run here."""
    need_target(request.param)
    if "windows" in request.param:
        request.getfixturevalue("wine")
    return request.param
