"""Telling Jupyter how to start the kernel."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tensorlang.host.extras import require


def install_kernel(prefix: str | None) -> str:
    """Install under `prefix`, or else for this user. Gives the folder."""
    require("ipykernel", "notebook", "the Jupyter kernel")
    manager = require("jupyter_client.kernelspec", "notebook", "the Jupyter kernel").KernelSpecManager()
    # -P keeps a notebook's folder off the path, where a `random.py` would hide Python's own.
    command = [sys.executable, "-P", "-m", "tensorlang.notebook", "-f", "{connection_file}"]
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, "tensorlang")
        folder.mkdir()  # unlike the temporary one, others may read it
        specification = {"argv": command, "display_name": "Tensorlang", "language": "tensorlang"}
        (folder / "kernel.json").write_text(json.dumps(specification, indent=2), "utf-8")
        return str(manager.install_kernel_spec(str(folder), user=prefix is None, prefix=prefix))
