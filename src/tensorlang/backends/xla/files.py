"""`build --target stablehlo`: a folder with a module for each entry point. docs/jax.md describes it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorlang.backends.entries import Entry
from tensorlang.backends.xla.library import Tensor, jax, jnp
from tensorlang.backends.xla.lowering import Lowering, Target
from tensorlang.backends.xla.status import Checks
from tensorlang.diagnostics import CompileError, Error, Origin
from tensorlang.host.checkpoints import encoded
from tensorlang.host.extras import require
from tensorlang.host.files import replace_together
from tensorlang.ir import Node, Polynomial, Program, TensorType, Variable, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.transforms import prepare
from tensorlang.transforms.flow import callee

_MANIFEST = "manifest.json"


def stablehlo(entries: Mapping[str, Entry], path: Path) -> list[str]:
    """Variables that no entry updates become constants. The others are passed in and given back."""
    if path.exists() and not (path.is_dir() and ((path / _MANIFEST).exists() or not any(path.iterdir()))):
        raise CompileError(f"cannot write {path}: it exists, and is neither an earlier export nor an empty folder")
    require("flatbuffers", "xla", "exporting StableHLO")
    updated = list({variable: None for entry in entries.values() for variable in entry.program.writes})
    files: dict[str, bytes] = {}
    manifest, dropped = {}, []
    for name, entry in entries.items():
        program = prepare(entry.program)
        nodes = list(nested(walk(program.roots)))
        dropped += _dropped_calls(nodes)
        state = [variable for variable in updated if variable in program.reads or variable in program.writes]
        checks = Checks(nodes, detailed=False)
        exported = _exported(name, program, state, checks)
        files |= {f"{name}.mlir": exported.mlir_module().encode(), f"{name}.jax": bytes(exported.serialize())}
        manifest[name] = {
            "inputs": [_described(label, x.type) for label, x in zip(entry.inputs, program.inputs)],
            "outputs": [_described(label, x.type) for label, x in zip(entry.outputs, program.outputs)],
            "state": [_described(variable.name, variable.type) for variable in state],
            "errors": {code: _message(node) for code, node in enumerate(checks.nodes, 1)},
        }
    files[_MANIFEST] = json.dumps(manifest, indent=2).encode()
    files["state.safetensors"] = encoded({variable.name: variable.storage for variable in updated})
    replace_together({path / file: content for file, content in files.items()})
    listing = "".join(f"\n  {place}" for place in dict.fromkeys(dropped))
    return [f"StableHLO cannot print or call Python, so these effects are left out:{listing}"] * bool(dropped)


def _dropped_calls(nodes: list[Node]) -> list[str]:
    calls = [node for node in nodes if node.op is HOST_CALL]
    for call in calls:
        if call.attrs["gives"]:
            raise CompileError(f"StableHLO cannot hold {callee(call)}, whose result comes from Python", call.origin)
    return [_place(call.origin) for call in calls]


def _exported(name: str, program: Program, state: list[Variable], checks: Checks) -> Any:
    sizes = [size for x in program.inputs for size in x.shape if isinstance(size, Polynomial)]
    names = list(dict.fromkeys(name for size in sizes for factors, _ in size.terms for name in factors))
    symbols = jax.export.symbolic_shape(",".join(f"n{k}" for k in range(len(names)))) if names else ()
    target = Target(checks, sizes=dict(zip(names, symbols)))

    def main(*args: Tensor) -> tuple[Tensor, ...]:
        olds = dict(zip(state, args[len(program.inputs) :]))
        values = {x: olds[v] if v in olds else jnp.asarray(v.storage) for v, x in program.reads.items()}
        lower = Lowering(target, checks.start(), values | dict(zip(program.inputs, args)))
        results, count = lower.all(program.roots), len(program.outputs)
        news, code = olds | dict(zip(program.writes, results[count:])), lower.status.code
        kept = [jnp.where(code == 0, news[variable], olds[variable]) for variable in state]
        return (*results[:count], *kept, *[code] * bool(checks.nodes))

    types = [x.type for x in (*program.inputs, *state)]  # type: ignore[attr-defined]
    # No operation here belongs to one platform, so the module serves all.
    anywhere = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(jax.jit(main, keep_unused=True), platforms=["cpu"], disabled_checks=anywhere)
    with jax.enable_x64(True):
        try:
            return export(*(jax.ShapeDtypeStruct(target.shape(type.shape), type.dtype.numpy) for type in types))
        except (jax.errors.InconclusiveDimensionOperation, TypeError, ValueError) as error:
            if not names:
                raise
            message = f"cannot export `{name}` for every {', '.join(names)}: {str(error).splitlines()[0]}"
            raise CompileError(message, hint="write the sizes as numbers in its annotations") from None


def _described(name: str, type: TensorType) -> dict[str, object]:
    return {"name": name, "type": type.dtype.name, "shape": [n if isinstance(n, int) else str(n) for n in type.shape]}


def _place(origin: Origin | None) -> str:
    return "".join(f"{frame.file}:{frame.line}" for frame in Error("", origin).frames[-1:])


def _message(check: Node) -> str:
    return (
        f"{_place(check.origin)}: {''.join(part if isinstance(part, str) else '?' for part in check.attrs['message'])}"
    )
