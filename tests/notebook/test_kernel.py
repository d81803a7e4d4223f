"""The kernel, installed in a folder of its own and driven as Jupyter drives it."""

import base64
import json
import shutil
from pathlib import Path

import pytest

from tensorlang.cli import main

jupyter_client = pytest.importorskip("jupyter_client")
TOUR = Path(__file__).parents[2] / "examples" / "tour.ipynb"
PATIENCE = 120


@pytest.fixture(scope="module")
def manager(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    with pytest.raises(SystemExit, match="0"):
        main(["kernel", "install", "--prefix", str(folder)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(folder / "share" / "jupyter"))
        for name in ("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
            patch.setenv(name, str(folder / name))
        manager = jupyter_client.KernelManager(kernel_name="tensorlang", ip="127.0.0.1")
        manager.start_kernel(cwd=folder)
    yield manager
    manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def client(manager):
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(PATIENCE)
    yield client
    client.stop_channels()


def execute(client, code, seen=lambda content: None, **options):
    """The reply's status, and the cell's outputs as (kind, content)."""
    outputs = []

    def note(message):
        if message["msg_type"] not in ("status", "execute_input"):
            outputs.append((message["msg_type"], message["content"]))
            seen(message["content"])

    options = {"allow_stdin": False, "stop_on_error": False, **options}
    return client.execute_interactive(code, timeout=PATIENCE, output_hook=note, **options)["content"]["status"], outputs


def result(client, code, **options):
    status, outputs = execute(client, code, **options)
    assert status == "ok", outputs
    return outputs[-1][1]["data"]["text/plain"]


def test_cells_share_names_and_survive_errors(client):
    assert result(client, "x = [1, 2]\nx * 2") == "int32<2> = [2, 4]"
    status, [(kind, error)] = execute(client, "x = x + [1, 2, 3]")
    assert (status, kind, error["ename"]) == ("error", "error", "CompileError")
    assert " 1 | x = x + [1, 2, 3]" in error["traceback"]
    assert result(client, ":type x") == "int32<2>"
    assert execute(client, "x;") == ("ok", [])


def test_text_and_pictures_come_in_order(client):
    _, outputs = execute(client, "for i in 0..2 { print(i); plot([1, i]) }")
    texts = [content.get("text") or base64.b64decode(content["data"]["image/png"])[1:4] for _, content in outputs]
    assert "".join(text if isinstance(text, str) else text.decode() for text in texts) == "0\nPNG1\nPNG"


def test_only_a_graph_is_sent_as_markup(client):
    def kinds(code):
        return set(execute(client, code)[1][-1][1]["data"])

    execute(client, "/// <svg><text>mine</text></svg>\nfunc marked(x) { emit x * x }")
    assert kinds(":doc marked") == {"text/plain"}
    if shutil.which("dot"):
        assert kinds(":show marked --as svg") == {"text/plain", "image/svg+xml"}


def test_completion_inspection_and_completeness(client):
    def ask(request, *arguments):
        return request(*arguments, reply=True, timeout=PATIENCE)["content"]

    completed = ask(client.complete, "1 + nn.Den + 2", 10)
    assert (completed["matches"], completed["cursor_start"], completed["cursor_end"]) == (["Dense"], 7, 10)
    for code, words in [("nn.Dense[inputs: 2, ", "x @ w + b"), ("f(1).sum", "The sum"), ("local.sum(", "The sum")]:
        assert words in ask(client.inspect, code, len(code))["data"]["text/plain"]
    assert not ask(client.inspect, "absent", 3)["found"]
    for code, reply in [("func f(x) {", {"status": "incomplete", "indent": "  "}), ("1", {"status": "complete"})]:
        client.is_complete(code)
        assert client.get_shell_msg(timeout=PATIENCE)["content"] == reply


def test_an_interrupt_stops_a_compiled_loop(manager, client):
    forever = "kept = 5\nkept = for n = 0.0; n >= 0 { if n == 0 { print(0) }; emit n = sin(n) + 2 }"
    status, outputs = execute(
        client, forever, lambda shown: "\n" in shown.get("text", "") and manager.interrupt_kernel()
    )
    assert (status, outputs[-1][1]["ename"]) == ("error", "KeyboardInterrupt")
    assert result(client, "kept") == "int32<> = 5"


def test_a_breakpoint_asks_through_the_input_box(client):
    code, answers = "func f(x) { y = x + 1; breakpoint(); emit y }\nf(1)", iter(["y * 21", ":continue"])
    _, outputs = execute(client, code, allow_stdin=True, stdin_hook=lambda _: client.input(next(answers)))
    assert "int32<> = 42\n" in "".join(content.get("text", "") for _, content in outputs)
    assert result(client, "f(2)") == "y int32<> = 3"  # with nobody to ask


def test_the_tour_runs_and_gives_the_kinds_of_output_that_it_shows(client):
    cells = [cell for cell in json.loads(TOUR.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]
    assert len(cells) > 5
    for cell in cells:
        status, outputs = execute(client, "".join(cell["source"]))
        kinds = [kind for kind, _ in outputs if kind != "stream"]
        assert status == "ok", outputs
        assert kinds == [output["output_type"] for output in cell["outputs"] if output["output_type"] != "stream"]
