"""Turns a row of the library's table into calls without arguments, one for each contender."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import library_rows
import numpy as np
import torch
from torch.nn import functional as F

import tensorlang

OURS = "Tensorlang"
STATES = ("mean", "variance")
draw = cache(library_rows.draw)


class Case(NamedTuple):
    label: str
    calls: dict
    tolerance: float
    random: bool = False


def put(x, at, values):
    x[at] = values
    return x


def added(x, at, values):
    np.add.at(x, at, values)
    return x


def attend(*inputs, **options):
    heads = (x.unflatten(-1, (2, -1)).transpose(1, 2) for x in inputs)
    return F.scaled_dot_product_attention(*heads, **options).transpose(1, 2).flatten(2)


def clipped(gradients, to):
    scale = (to / torch.nn.utils.get_total_norm(gradients)).clamp(max=1)
    return [g * scale for g in gradients]


def trained(w, target, optimiser, **options):
    if not w.requires_grad:
        w.optimiser = optimiser([w.requires_grad_()], **options)
    w.optimiser.zero_grad()
    loss = F.mse_loss(w, target)
    loss.backward()
    w.optimiser.step()
    return loss


NAMES = dict(np=np, torch=torch, F=F, rng=np.random.default_rng(0), ONE_LAYER=(True, 1, 0.0, True, False, True))
NAMES |= dict(nchw=lambda x: x.permute(0, 3, 1, 2), nhwc=lambda x: x.permute(0, 2, 3, 1))
NAMES |= {f.__name__: f for f in (put, added, attend, clipped, trained)}


def leaves(result):
    if isinstance(result, Mapping | Sequence):
        return [x for part in (result.values() if isinstance(result, Mapping) else result) for x in leaves(part)]
    return [result]


def arrays(result):
    return [np.asarray(x.detach() if torch.is_tensor(x) else x) for x in leaves(result)]


def materialised(call, inputs):
    """`call`, made to copy those of its results that are views of its inputs or broadcast."""
    given, result = arrays(inputs), call()
    views = [(x.size > 1 and 0 in x.strides) or any(np.may_share_memory(x, y) for y in given) for x in arrays(result)]
    if not any(views):
        return call
    clone = partial(torch.clone, memory_format=torch.contiguous_format)
    copy = clone if torch.is_tensor(leaves(result)[0]) else np.ndarray.copy
    if not isinstance(result, Sequence):
        return lambda: copy(call())
    return lambda: [copy(x) if view else x for x, view in zip(call(), views)]


def with_gradients(forward, wrt, weights):
    y = forward()
    return (y, *torch.autograd.grad(y, wrt, weights))


def peer(name, code, values, size, dtype, wrt=(), weights=None):
    convert = torch.tensor if name == "PyTorch" else np.array
    names = NAMES | library_rows.SIZES[size] | {"T": getattr(torch if name == "PyTorch" else np, dtype)}
    given = {key: convert(value) for key, value in values.items()}
    call = partial(eval(f"lambda {', '.join(given)}: {code}", names), *given.values())
    if wrt:
        given["weights"] = convert(weights)
        call = partial(with_gradients, call, [given[key].requires_grad_() for key in wrt], given["weights"])
    return materialised(call, given)


def source(row, size, dtype, inputs, moving):
    """A program in which `f` is the row's expression, and `both` gives its value and then its gradients."""
    names = ", ".join(inputs)
    wrt = ["{" + ", ".join(f'"{name}"' for name in moving) + "}"] * bool(moving) + ["variables[f]"] * bool(row.setup)
    lines = [f"{name} = {value}" for name, value in {**library_rows.SIZES[size], "T": dtype}.items()]
    lines += [row.setup, "func named(a, b) { emit a; emit b }", f"func f({names}) {{ emit {row.text} }}"]
    if row.differentiable and wrt:
        lines += [f"func loss({names}, u) {{ y = f({names}); emit weighted = (y * u).sum(); emit y }}"]
        lines += [f"func both({names}, u) {{", f"r = valueAndGrad[loss, wrt: {wrt[0]}]({names}, u)"]
        lines += ["emit y = r:value:y", "emit first = r:grad"]
        lines += [f"emit second = grad[loss, wrt: {other}]({names}, u)" for other in wrt[1:]] + ["}"]
    return "\n".join(lines)


def cases(row):
    """Both sizes, both float types if it has floats, and the gradient if it has one. Every call has been made once."""
    for size in library_rows.SIZES if row.inputs != ["step"] else ["small"]:
        for dtype in ("float32", "float64"):
            inputs = {name: draw(kind, size, dtype, i) for i, (name, kind) in enumerate(zip("abc", row.inputs))}
            moving = [name for name, x in inputs.items() if x.dtype == dtype]
            if dtype == "float64" and not moving and not re.search(r"\bT\b", row.setup + row.text):
                continue
            module = tensorlang.compile(source(row, size, dtype, inputs, moving))
            keys = {key.removeprefix("layer.").replace(".", "_"): key for key in module.variables}
            held = {name: np.asarray(module.variables[key]) for name, key in keys.items()}
            kind = re.search(r"(nn|train)\.[A-Z]\w+", row.setup)
            label = f"{kind[0] if kind else row.text} of {', '.join(row.inputs) or 'nothing'}: {size} {dtype}"
            tolerance = 5e-3 if dtype == "float32" else 1e-6
            ours = partial(module.f, *inputs.values())
            y, *others = arrays(ours())
            peers = {name: peer(name, code, inputs | held, size, dtype) for name, code in row.peers.items()}
            yield Case(label, {OURS: ours} | peers, tolerance, row.random)
            wrt = moving + [name for name in held if name not in STATES]
            if row.differentiable and wrt and not others and y.dtype == dtype:
                weights = np.asarray(np.random.default_rng(9).uniform(0.5, 1, y.shape), dtype)
                ours = partial(module.both, *inputs.values(), weights)
                ours()
                theirs = peer("PyTorch", row.peers["PyTorch"], inputs | held, size, dtype, wrt, weights)
                yield Case(f"{label} gradient", {OURS: ours, "PyTorch": theirs}, tolerance, row.random)


def agree(case, ours, theirs):
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return False
    pairs = [(x.astype(float), y.astype(float)) for x, y in zip(ours, theirs)]
    if case.random:
        errors = [(max(abs(x.mean() - y.mean()), abs(x.std() - y.std())), y.std() / y.size**0.5) for x, y in pairs]
        return all(error <= 8 * usual for error, usual in errors)
    return all(np.square(x - y).sum() <= case.tolerance**2 * np.square(y).sum() for x, y in pairs)
