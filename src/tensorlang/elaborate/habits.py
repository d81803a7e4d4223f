"""Names from Python, NumPy and PyTorch, and what Tensorlang writes in their place."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tensorlang.elaborate.values import Closure, Function, Namespace, nearest


def _table(fixes: dict[str, str]) -> dict[str, str]:
    """A fix without backquotes is the code to write."""
    return {name: fix if "`" in fix else f"write `{fix}`" for names, fix in fixes.items() for name in names.split()}


_PACKAGES = frozenset({"np", "numpy", "jnp", "jax", "lax", "torch", "F", "math", "scipy", "linalg", "optim", "plt"})
_NAMES = _table({
    "True": "true", "False": "false", "NaN": "nan", "Inf Infinity": "inf",
    "None null newaxis": "there is no such value; give an input a default, or add an axis with `x.expanded(at: 0)`",
    "len": "write `x.shape[0]` for a tensor, or `xs.count` for a list",
    "int": "int32", "long": "int64", "not": "write `!`, as in `!(x > 0)`",
    "str format": 'give `print` several values: `print("loss", loss)`',
    "type": "write `x.dtype` or `x.shape`", "list tuple": "a list is written `{a, b}`",
    "array asarray tensor": "a tensor is written `[[1, 2], [3, 4]]`",
    "enumerate": "for i, entry in list { ... }", "zip": "for i, a in xs { b = ys[i] }",
    "break continue": "a loop ends only by its condition: `for i = 0; i < n && !done { ... }`",
    "pass": "a block may be empty: `{}`", "self this": "a macro's variables are plain names: `w`, not `self.w`",
    "printf println echo": "print(...)",
    "arange": "range(n)", "dot mm bmm": "a @ b", "concatenate cat hstack vstack": "concat({a, b}, axis: 0)",
    "maximum": "max(a, b)", "minimum": "min(a, b)", "clamp": "clip(x, low, high)", "power": "x ** y",
    "zeros_like": "zeros(x.shape, x.dtype)", "ones_like": "ones(x.shape, x.dtype)", "identity": "eye(n)",
    "randn": "random.normal(<2, 3>)", "rand": "random.uniform(<2, 3>)", "randint": "random.integers(<3>, below: n)",
    "seed manual_seed": "the seed is set from outside: `tensorlang run --seed 1`",
    "inv": "inverse(a)", "det": "determinant(a)", "ln": "log(x)",
    "Linear": "nn.Dense[inputs: 784, outputs: 10]",
    "Sequential": "compose layers with `->`: `first -> nn.relu -> second`",
    "ReLU": "nn.relu", "Dropout": "nn.dropout(x, rate: 0.5)",
    "Module": "a layer is a macro: `func Layer[size] { ... }`",
    "CrossEntropyLoss cross_entropy": "nn.crossEntropy(logits, labels)",
    "MSELoss mse_loss mse": "nn.meanSquaredError(predictions, targets)",
    "jit compile": "remove it: every `func` is compiled", "value_and_grad": "valueAndGrad[f](x)",
    "jacfwd jacrev": "jacobian[f](x)", "Parameter": "declare a weight with `var`: `var w = random.normal(<2, 3>)`",
    "scan fori_loop": "for i in 0..n; h = first { emit h = next; yield h }",
    "PRNGKey default_rng RandomState": "remove it: draws take no key, and `tensorlang run --seed 1` sets the seed",
    "load": 'read a file by its format, as in `data.npy("a.npy")`, or a checkpoint with `data.restore(path)`',
    "time perf_counter": "a program has no clock: `progress(i, n)` shows a loop's speed, and the REPL has `:time`",
    "tqdm": "call `progress(i, n)` in the loop", "imshow": "image(x)",
    "__name__": "`tensorlang run` calls `func Main() { ... }`, and `import` does not",
})  # fmt: skip
_MEMBERS = _table({
    "T t transpose": "x.transposed()", "permute": "x.transposed(permutation: {0, 2, 1})",
    "reshape view": "x.reshaped(to: <2, -1>)", "flatten ravel": "x.flattened()",
    "size numel length": "write `x.scalarCount` for the number of elements, or `x.shape` for the sizes",
    "ndim dim": "x.rank", "unsqueeze expand_dims": "x.expanded(at: 0)", "squeeze": "x.squeezed()",
    "astype": "call the type: `float32(x)`", "float": "float32(x)", "double": "float64(x)",
    "long": "int64(x)", "int": "int32(x)", "pow": "x ** y", "matmul": "a @ b",
    "to": "to convert, call the type: `float32(x)`; a device is chosen outside: `tensorlang run --device gpu`",
    "device": "a tensor has no device: `tensorlang run --device gpu` moves the whole program",
    "at": "`x.updated(at: i, to: v)` and `x.adding(...)` give changed copies", "masked_fill": "where(mask, value, x)",
    "add add_ sub sub_ mul mul_ div div_": "use an operator, and bind its result: `x = x + 1`",
    "expand broadcast_to": "x.broadcasted(to: <4, 2, 3>)",
    "eval train": "remove it: `training` is true only inside a trainer's loss and `inTraining[f]`",
    "weight bias state_dict": 'write `variables[layer]` for all of its variables, or `variables[layer]["layer.w"]`',
    "std": "x.standardDeviation()", "var": "x.variance()", "prod": "x.product()", "cumsum": "x.cumulativeSum()",
    "sort": "x.sorted()", "square": "x.squared()", "flip": "x.reversed(alongAxes: 0)",
    "item numpy tolist cpu cuda copy clone contiguous": "remove it: `x` is a value, and can be used as it is",
    "detach": "stopGradient(x)", "backward grad requires_grad": "differentiate a function: `grad[f](x)`",
    "parameters": "variables[f]", "forward": "call the layer itself: `layer(x)`",
    "step zero_grad": "calling a trainer's function takes one step: `step = train.Adam[...]`, then `step(x, y)`",
    "append push": "write `xs + {x}` for a list; a loop collects values with `yield`",
})  # fmt: skip
_KEYWORDS = {
    "axis axes dim dims": ("alongAxis", "alongAxes", "axis", "at", "permutation"),
    "lr learning_rate learningRate p": ("rate",),
    "shape size newshape": ("to", "shape"),
    "in_features in_channels": ("inputs",),
    "out_features out_channels units": ("outputs",),
    "kernel_size": ("size",),
    "params parameters argnums": ("wrt",),
    "min": ("low",),
    "max": ("high",),
}
_NEEDLESS_KEYWORDS = {
    "requires_grad": "remove it: `grad[f]` differentiates by any input, and a trainer by each `var`",
    "has_aux": "remove it: the first output is differentiated, and `valueAndGrad[f]` gives the others too",
    "device": _MEMBERS["device"],
}
CALL_HINTS = _table({
    "range": "write `a + step * range(count)`, or `for i in a..b` in a loop",
    "transposed": "write `x.swappingAxes(0, 1)` for two axes, or `x.transposed(permutation: {0, 2, 1})`",
    "uniform": "write `low + (high - low) * random.uniform(<2, 3>)`, where the shape is one value",
    "normal": "write `mean + deviation * random.normal(<2, 3>)`, where the shape is one value",
})  # fmt: skip
"""For a wrong number of inputs to a library function whose namesake elsewhere takes others."""
_HOMES = (
    ("_methods", "x.{}()"),
    ("_properties", "x.{}"),
    ("nn", "nn.{}"),
    ("random", "random.{}"),
    ("train", "train.{}"),
)


def _elsewhere(library: Namespace, name: str) -> str | None:
    """Where the library keeps something of this name."""
    if name.startswith("_"):
        return None
    if name in library.names:
        return f"write `{name}{'(...)' * isinstance(library.get(name), Function)}`"
    forms = [form.format(name) for module, form in _HOMES if name in library.get(module).names]
    return f"write `{forms[0]}`" if forms else None


def name_hint(library: Namespace, name: str, own: Iterable[str], members: list[str]) -> str | None:
    """What may have been meant by an unknown name, given the user's `own` names and the `.members` after it."""
    if name in _PACKAGES:
        last = members[-1] if members else ""
        fix = _NAMES.get(last) or _elsewhere(library, last) or _MEMBERS.get(last) or nearest(last, library.names)
        return f"the library needs no prefix: {fix or 'write `exp(x)`, `zeros(<2, 3>)`, `x.sum()` or `nn.relu(x)`'}"
    close = _NAMES.get(name) or _elsewhere(library, name) or nearest(name, own)
    close = close or (len(name) > 3 and _MEMBERS.get(name)) or nearest(name, [*library.names, "training"])
    return close or f"bind it above, as in `{name} = ...`, or make it an input"


def member_hint(library: Namespace, name: str) -> str:
    """What may have been meant by `x.name`."""
    if name in _MEMBERS:
        return _MEMBERS[name]
    if name in library.names and not name.startswith("_"):
        function = library.get(name)
        inputs = function.tree.inputs or () if isinstance(function, Closure) else ()
        return f"write `{name}(x{', ...' * (len(inputs) > 1)})`"
    members = library.get("_methods").names | library.get("_properties").names
    close = _elsewhere(library, name) or _NAMES.get(name) or nearest(name, members)
    return close or "a bundle's output is read as `r:name`; docs/library.md lists the methods"


def module_hint(library: Namespace, module: Namespace, name: str) -> str:
    """What may have been meant by `module.name`."""
    habit = module.library and module.name != "tf" and (_NAMES.get(name) or _elsewhere(library, name))
    public = [f"`{known}`" for known in module.names if known.isidentifier() and not known.startswith("_")]
    listed = f"it has {', '.join(public[:8])}{', ...' * (len(public) > 8)}" if public else "it has no public names"
    return habit or nearest(name, module.names) or listed


def keyword_hint(keyword: str, known: Collection[str]) -> str | None:
    """What may have been meant by a keyword or an attribute, among those that the function has."""
    if "squeezingAxes" in known and keyword in ("axis", "axes", "dim", "dims", "keepdims", "keepdim"):
        return "write `squeezingAxes:` to drop the axis, or `alongAxes:` to keep it"
    meant = [
        name for habits, names in _KEYWORDS.items() if keyword in habits.split() for name in names if name in known
    ]
    return f"write `{meant[0]}:`" if meant else _NEEDLESS_KEYWORDS.get(keyword) or nearest(keyword, known)
