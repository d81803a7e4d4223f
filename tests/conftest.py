"""What every test folder shares."""

import pytest

from tensorlang.backends import BACKENDS


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param
