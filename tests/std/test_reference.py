"""The library's reference page is what its generator writes."""

import runpy
from pathlib import Path


def test_the_page_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "library_reference.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run `python tools/library_reference.py`"
