"""What every test folder shares."""

import os
import signal

import pytest

from tensorlang.backends import BACKENDS

os.environ.setdefault("JAX_PLATFORMS", "cpu")  # so that JAX looks for no other device
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORLANG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param
