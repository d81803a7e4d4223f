"""`%%tensorlang`, in Python's own kernel."""

import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

CELLS = {
    "load": "%load_ext tensorlang\nimport numpy as np\na = np.arange(3.0); n = 2; data = a; words = np.array(['x'])",
    "read": "%%tensorlang\nb = a * n * ones(<n>).rank\nvar w = 1.0\nfunc f(x) { w = w + 1; emit x * w }\nb.sum()",
    "written": "print(repr(b), w, f(3.0).numpy())",
    "changed": "a[0] = 10",
    "again": '%%tensorlang\nprint(a.sum(), w, data.exists("none"))\nn = n + 1',
    "assigned": "w = 7.0",
    "variable": "%%tensorlang\nprint(f(1.0), n)",
    "error": "%%tensorlang\nearly = 1\nb + [1, 2]",
    "no tensor": "%%tensorlang\nwords",
    "after": "print(early, w, n)",
    "stopper": "import signal\nsignal.signal(signal.SIGALRM, signal.default_int_handler); signal.alarm(2)",
    "interrupted": "%%tensorlang\nfor k = 0.0; k >= 0 { emit k = sin(k) + 2 }",
    "picture": "%%tensorlang\nplot(a, b)",
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS.values()])
    with pytest.MonkeyPatch.context() as patch:
        for name in ("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
            patch.setenv(name, str(folder / name))
        nbclient.execute(notebook, cwd=str(folder), kernel_name="python3", allow_errors=True)
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells)}


def test_names_go_both_ways(outputs):
    printed = {name: "".join(output.get("text", "") for output in cell) for name, cell in outputs.items()}
    assert printed["read"] == "float64<> = 6.0\n", outputs["read"]
    assert printed["written"] == "array([0., 2., 4.]) 1.0 6.0\n"
    assert printed["again"] == "13.0 2.0 false\n"
    assert printed["variable"] == "8.0 3\n"
    assert printed["after"] == "1 8.0 3\n"


def test_errors_show_no_python_traceback(outputs):
    assert outputs["error"][0].traceback[0].startswith("error: ") and " 2 | b + [1, 2]" in outputs["error"][0].traceback
    assert outputs["no tensor"][0].traceback[0].startswith("error: Python's `words` has the element type")
    assert outputs["interrupted"][0].traceback == ["error: interrupted"]


def test_pictures_are_inline(outputs):
    assert "image/png" in outputs["picture"][0].data
