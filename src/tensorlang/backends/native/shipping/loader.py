"""The JavaScript that goes with a WebAssembly module."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from tensorlang.backends.native.shipping.library import Library
from tensorlang.ir import Node

_RUN = """
const status = (await load()).start();
if (globalThis.process) process.exitCode = status;
"""


def loader(library: Library, runs: bool) -> str:
    """One that `runs` starts the module's program as it is imported."""
    entries = {
        name: {
            "symbol": library.functions[name],
            "inputs": _tensors(entry.inputs, entry.program.inputs),
            "outputs": _tensors(entry.outputs, entry.program.outputs),
        }
        for name, entry in library.entries.items()
    }
    description = json.dumps({"file": f"{library.prefix}.wasm", "prefix": library.prefix, "entries": entries})
    return Path(__file__).with_suffix(".mjs").read_text("utf-8").replace("LIBRARY", description, 1) + _RUN * runs


def _tensors(names: Sequence[str], nodes: Sequence[Node]) -> list[dict[str, object]]:
    return [{"name": name, "type": node.dtype.name, "shape": node.shape} for name, node in zip(names, nodes)]
