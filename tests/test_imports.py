"""Imports point one way: down `LAYERS`. Lazy imports and modules that are named in strings count too."""

import ast
from fnmatch import filter as matching
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    "diagnostics",
    "syntax ir",
    "formatting host transforms",
    "elaborate backends",
    "backends.native backends.onnx backends.reference backends.tensorflow backends.xla",
    "interop cluster",
    "api",
    "algebra editors views",
    "repl",
    "notebook",
    "cli",
    "__init__ __main__",
]
"""Lowest first. The packages of one layer do not import each other."""
PLUG_INS = {
    "backends.__init__": "backends.*",
    "elaborate.models": "interop.*.models",
    "elaborate.library": "interop.tensorflow.namespace",
    "api.modules": "repl.debugger",
}
"""What a module may load from a higher layer, by name and on first use."""

HEIGHT = {package: height for height, layer in enumerate(LAYERS) for package in layer.split()}
SOURCES = {
    ".".join(file.relative_to(ROOT / "src/tensorlang").with_suffix("").parts): file.read_text("utf-8")
    for file in sorted((ROOT / "src/tensorlang").rglob("*.py"))
}
MODULES = [module.removesuffix(".__init__") for module in SOURCES]


def package_of(module):
    parts = module.split(".")
    return ".".join(parts[:2]) if ".".join(parts[:2]) in HEIGHT else parts[0]


def pattern_of(node, module):
    """A string, with `*` for what only a run would know."""
    if isinstance(node, ast.JoinedStr):
        return "".join(pattern_of(part, module) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return f"tensorlang.{module.removesuffix('.__init__')}" if ast.unparse(node.value) == "__name__" else "*"
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def imports(module, source):
    """Each of our modules that a source refers to, and whether it does so by a name in a string."""
    nodes = list(ast.walk(ast.parse(source)))
    pieces = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = ["tensorlang", *module.split(".")][: -node.level] if getattr(node, "level", 0) else []
            for alias in node.names:
                top, *rest = ".".join(filter(None, [*base, getattr(node, "module", ""), alias.name])).split(".")
                if top == "tensorlang" and rest != ["__version__"]:
                    yield ".".join(rest) if rest and rest[0] in MODULES else "__init__", False
        elif node not in pieces and (pattern := pattern_of(node, module)).startswith("tensorlang."):
            yield from ((found, True) for found in matching(MODULES, pattern.removeprefix("tensorlang.")))


def upward(module, source, plug_ins=PLUG_INS):
    own = package_of(module)
    return {
        package_of(target)
        for target, by_name in imports(module, source)
        if package_of(target) != own and HEIGHT[package_of(target)] >= HEIGHT[own]
        if not (by_name and matching([target], plug_ins.get(module, "")))
    }


def test_every_package_has_a_layer():
    back_ends = {f"backends.{file.parent.name}" for file in ROOT.glob("src/tensorlang/backends/*/__init__.py")}
    assert {module.partition(".")[0] for module in SOURCES} | back_ends == set(HEIGHT)


def test_imports_point_down():
    assert {module: found for module, source in SOURCES.items() if (found := upward(module, source))} == {}


@pytest.mark.parametrize("module", PLUG_INS)
def test_each_exception_is_needed(module):
    assert upward(module, SOURCES[module], plug_ins={})


@pytest.mark.parametrize(
    ("module", "source", "expected"),
    [
        ("ir.node", "from tensorlang.diagnostics import Error\nfrom tensorlang import __version__", set()),
        ("ir.node", "import tensorlang.api.tensor", {"api"}),
        ("ir.node", "from tensorlang import api, syntax", {"api", "syntax"}),
        ("ir.node", "from tensorlang import load", {"__init__"}),
        ("ir.node", "def f():\n    from ..host import files", {"host"}),
        ("ir.node", "import_module('tensorlang.cli.running')", {"cli"}),
        ("ir.node", "TABLE = {'a': 'tensorlang.repl.loop'}", {"repl"}),
        ("host.files", "import_module(f'tensorlang.interop.{name}.models')", {"interop"}),
        ("backends.onnx.files", "from tensorlang.backends import Options, xla", {"backends.xla"}),
        ("api.modules", "from tensorlang.repl.debugger import pause", {"repl"}),
    ],
)
def test_an_import_that_does_not_point_down_is_found(module, source, expected):
    assert upward(module, source) == expected


def test_the_docs_give_the_same_layers():
    section = (ROOT / "docs/architecture.md").read_text("utf-8").split("## Layers")[1].split("\n## ")[0]
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert [row.replace("/", ".").replace(",", "").replace("`", "").strip() for row in rows] == LAYERS[::-1]
