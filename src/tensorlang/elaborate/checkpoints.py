"""`data.save`, `data.restore` and `data.exists`.

A variable in a function is made when that function is first compiled, which may be after a checkpoint's code was.
So the code passes the variables that it knows, and the rest, which it cannot be changing, are reached as it runs.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable

from tensorlang.elaborate.builtins import BUILTINS, bound, builtin
from tensorlang.elaborate.calls import call
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Builtin, Bundle, Forward, Function, Value, leaves, mismatch, single, unwrapped
from tensorlang.elaborate.variables import named_variables
from tensorlang.ir import Array, Node, TensorType, Variable, refuse
from tensorlang.ir.types import boolean
from tensorlang.syntax.statements import deep_stack


def _everything(cx: Context) -> dict[str, Variable]:
    from tensorlang.host.checkpoints import RANDOM_STREAM

    return cx.variables.by_name() | {RANDOM_STREAM: cx.stream}


def _known(cx: Context) -> list[Variable]:
    if cx.checkpointed is not None:
        cx.checkpointed.append(len(cx.variables))
    return list(_everything(cx).values())


@builtin("data.save", of=None)
def _save(cx: Context, path: str, *, of: Value) -> None:
    """Write every variable and the random stream, or only the variables `of`, as safetensors."""
    from tensorlang.host.checkpoints import saver
    from tensorlang.host.files import as_path

    def save_everything(*arrays: Array) -> tuple[()]:
        registry, given = cx.variables, dict(zip(known, arrays))
        tensors = {name: given.get(variable, variable.storage) for name, variable in _everything(cx).items()}
        owners = {variable.name: owner for variable, owner in registry.owners.items()}
        for name, (array, owner) in registry.waiting.items():
            tensors[name], owners[name] = array, owner
        saver(path, list(tensors), owners)(*tensors.values())
        return ()

    as_path(path)
    if of is None:
        known = _known(cx)
        cx.effect(save_everything, list(map(cx.state.read, known)))
    else:
        named = named_variables(cx, of, "of")
        cx.effect(saver(path, list(named)), list(map(cx.state.read, named.values())))


def _restore(cx: Context, attributes: dict[str, Value], args: list[Value], keywords: dict[str, Value]) -> Value:
    """Read what `data.save` wrote. `rename` turns the file's names into the program's."""
    from tensorlang.host.checkpoints import restorer
    from tensorlang.host.files import as_path

    given = bound("data.restore", inspect.signature(lambda path, rename=None: None), args, keywords)
    if not isinstance(path := single(given["path"]), str):
        mismatch("a string as the path", path)
    as_path(path)
    rename, top_level = _renaming(cx, given.get("rename", attributes["rename"])), cx.frame.module.names

    def restore_everything(stream: Array) -> list[Array]:
        registry, named = cx.variables, _everything(cx)
        below = [name for name, value in top_level.items() if isinstance(value, Forward)]
        compiled = {tree.name for (_, tree), name in registry.uncompiled.items() if name is None}
        to_come = {"", *filter(None, registry.uncompiled.values()), *(set(below) - compiled)}
        waiting: dict[str, tuple[Array, str]] = {}
        firsts = {variable.name: first for variable, first in registry.firsts.items()}
        types = [variable.type for variable in named.values()]
        arrays = dict(zip(named.values(), restorer(path, list(named), types, rename, to_come, waiting, firsts)(stream)))
        registry.waiting = waiting
        for variable in arrays.keys() - set(known):
            variable.assign(arrays[variable])
        return [arrays[variable] for variable in known]

    if attributes["of"] is None:
        known = _known(cx)
        results = cx.effect(restore_everything, [cx.state.read(cx.stream)], [variable.type for variable in known])
    else:
        named = named_variables(cx, attributes["of"], "of")
        known, types = list(named.values()), [variable.type for variable in named.values()]
        results = cx.effect(restorer(path, list(named), types, rename), [], types)
    cx.state.changes.update(zip(known, results))
    return Bundle({})


BUILTINS["data"]["restore"] = Builtin(name="data.restore", run=_restore, defaults={"of": None, "rename": None})


def _renaming(cx: Context, rename: Value) -> Callable[[str], str] | dict[str, str] | None:
    def by_function(name: str) -> str:
        with deep_stack():
            new = single(call(cx, rename, [name]))
        return new if isinstance(new, str) else mismatch("a string from `rename`", new)

    if rename is None or isinstance(single(rename), Function):
        return rename and by_function
    rename, strings = unwrapped(rename), list(leaves(rename))
    if isinstance(rename, Bundle):
        strings = [part for entry in rename.entries.items() for part in entry]
    if len(strings) % 2 or not all(isinstance(entry, str) for entry in strings):
        refuse("`rename` is a function of a name, or pairs of names", 'write `rename: {{"old", "new"}}`', "call")
    return dict(zip(strings[::2], strings[1::2]))


@builtin("data.exists")
def _exists(cx: Context, path: str) -> Node:
    """Whether a file or folder exists just now."""
    from tensorlang.host.checkpoints import prober

    return cx.effect(prober(path), [], [TensorType(boolean)])[0]
