"""Every declaration of the library loads, and says what it is for."""

import pytest

from tensorlang.elaborate import library
from tensorlang.syntax import parse


@pytest.mark.parametrize("folder", sorted(path.name for path in library.FOLDER.iterdir()))
def test_declarations_parse_and_public_ones_are_documented(folder):
    for name, span in library.declarations(folder).items():
        assert [tree.name for tree in parse(*span).body] == [name]
        assert name.startswith("_") or span.source.text[: span.start].splitlines()[-1].startswith("///"), name
