"""The language server as a subprocess, driven by pygls's client. In a text, `|` marks the cursor."""

import asyncio
import sys
from collections import defaultdict
from itertools import count
from pathlib import Path

import pytest

pytest.importorskip("pygls", reason="needs the extra `lsp`")

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

MODEL = """\
/// Projects rows.
func project(x, w) {
  y = x @ w
  emit total = y.sum()
  emit rows = y
}
x = zeros(<2, 3>)
r = project(x, ones(<3, 4>))
"""


class Editor:
    def __init__(self, folder, *options, encodings=None):
        self.folder, self.loop, self.versions = folder, asyncio.new_event_loop(), count(1)
        self.client, self.published, self.opened = LanguageClient("test", "1"), defaultdict(asyncio.Queue), set()
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: self.published[p.uri].put_nowait(p))
        self.wait(self.client.start_io(sys.executable, "-m", "tensorlang", "lsp", *options, cwd=folder))
        general = types.GeneralClientCapabilities(position_encodings=encodings)
        self.wait(self.client.initialize_async(types.InitializeParams(types.ClientCapabilities(general=general))))

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, 60))

    def close(self):
        self.wait(self.client.shutdown_async(None))
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()
        assert self.client._server.returncode == 0

    def write(self, text, name="a é.tl"):
        self.uri, self.version = (self.folder / name).as_uri(), next(self.versions)
        self.id = types.TextDocumentIdentifier(self.uri)
        if self.uri in self.opened:
            changes = [types.TextDocumentContentChangeWholeDocument(text)]
            identifier = types.VersionedTextDocumentIdentifier(self.version, self.uri)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, changes))
        else:
            item = types.TextDocumentItem(self.uri, "tensorlang", self.version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.opened.add(self.uri)

    def next_published(self, uri):
        return self.wait(self.published[uri].get())

    def diagnostics(self, text, *name):
        self.write(text, *name)
        while (published := self.next_published(self.uri)).version != self.version:
            pass
        return list(published.diagnostics)

    def at(self, text):
        lines = text.partition("|")[0].split("\n")
        self.write(text.replace("|", ""))
        return self.id, types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)

    def hover(self, text):
        found = self.wait(self.client.text_document_hover_async(types.HoverParams(*self.at(text))))
        return found and found.contents.value

    def definition(self, text):
        return self.wait(self.client.text_document_definition_async(types.DefinitionParams(*self.at(text))))

    def complete(self, text):
        items = self.wait(self.client.text_document_completion_async(types.CompletionParams(*self.at(text))))
        return {item.label: item for item in items}

    def hints(self, text, lines=(0, 1000)):
        self.write(text)
        params = types.InlayHintParams(self.id, types.Range(*(types.Position(line, 0) for line in lines)))
        found = self.wait(self.client.text_document_inlay_hint_async(params))
        return [(hint.position.line, hint.position.character, hint.label) for hint in found]

    def format(self, text):
        self.write(text)
        params = types.DocumentFormattingParams(self.id, types.FormattingOptions(2, True))
        return list(self.wait(self.client.text_document_formatting_async(params)))


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    editor = Editor(tmp_path_factory.mktemp("project").resolve())
    yield editor
    editor.close()


def place(found):
    return found.range.start.line, found.range.start.character, found.range.end.character


def spelt(location):
    line, start, end = place(location)
    return Path(to_fs_path(location.uri)).read_text("utf-8").split("\n")[line][start:end]


def test_diagnostics_follow_the_text_and_show_the_call(editor):
    (error,) = editor.diagnostics(MODEL.replace("<3, 4>", "<5, 4>"))
    assert (place(error), error.severity) == ((2, 6, 11), types.DiagnosticSeverity.Error)
    assert "3 is not 5" in error.message
    assert [(call.location.uri, place(call.location)) for call in error.related_information] == [
        (editor.uri, (7, 4, 28))
    ]
    assert editor.diagnostics(MODEL) == []


def test_every_independent_fault_is_shown(editor):
    syntax, name, unused = editor.diagnostics("a = )\nb = zeroes(<2>)\nfunc f(x) {\n  x * 2\n}")
    assert [place(found)[0] for found in (syntax, name, unused)] == [0, 1, 3]
    assert "`zeros`" in name.message and unused.severity == types.DiagnosticSeverity.Warning


def test_only_the_last_of_quick_edits_is_reported_last(editor):
    for typed in ("x", "x =", "x = y"):
        editor.write(typed)
    assert editor.diagnostics("x = 1") == []
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(editor.id))
    editor.opened.remove(editor.uri)
    cleared = editor.next_published(editor.uri)
    assert (cleared.version, list(cleared.diagnostics)) == (None, [])


def test_an_endless_check_gives_way_to_the_next_version(editor):
    editor.write("for i in indices(9999) { for j in indices(9999) { for k in indices(9999) { _a = k } } }")
    editor.wait(asyncio.sleep(0.5))
    assert "unknown name" in editor.diagnostics("x = y")[0].message


def test_positions_count_utf16_units_and_only_real_line_ends(editor):
    (error,) = editor.diagnostics('\ufeff// \u2028 \x0c\r\nprint("😀😀", nope)\r\n')
    assert place(error) == (1, 14, 18)
    assert "int32<2>" in editor.hover('v = range(2)\r\nprint("😀😀😀", |v, 1)')


def test_roots_and_a_client_that_counts_bytes(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/far.tl").write_text("one = 1")
    editor = Editor(tmp_path, "--stdio", "--root", "lib", encodings=["utf-8"])
    found = editor.diagnostics('import "far"\nprint("😀é", nope, far.one)')
    editor.close()
    assert [place(error) for error in found] == [(1, 16, 20)]


def test_a_fault_in_an_import_is_shown_at_the_call_until_it_is_saved_mended(editor):
    library = editor.folder / "parts.tl"
    library.write_text("func twice(x) { emit x + ones(<7>) }")
    (error,) = editor.diagnostics('import "parts"\nprint(parts.twice(ones(<2>)))', "user.tl")
    assert place(error) == (1, 6, 28)
    assert spelt(error.related_information[0].location) == "x + ones(<7>)"
    library.write_text("func twice(x) { emit x + x }")
    editor.client.text_document_did_save(
        types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(library.as_uri()))
    )
    assert not editor.next_published(editor.uri).diagnostics


def test_nothing_runs(editor):
    (editor.folder / "noisy.py").write_text("open('ran', 'w')")
    assert editor.diagnostics('import "noisy"\nvar w = 1.0\nprint("hello")\ndata.save("ran")') == []
    assert not (editor.folder / "ran").exists()


def test_hover(editor):
    assert editor.hover(MODEL.replace("y = x", "|y = x")) == "```tensorlang\ny: float32<2, 4>\n```"
    assert editor.hover(MODEL + "proj|ect(x, x)") == "```tensorlang\nproject(x, w)\n```\n\nProjects rows."
    assert "(total: float32<>, rows: float32<2, 4>)" in editor.hover(MODEL + "print(r|)")
    assert "x.sum(alongAxes" in editor.hover(MODEL.replace("sum", "s|um"))
    assert "nn.relu(x)" in editor.hover("nn.re|lu(1.0)")
    assert "float32<3, n>" in editor.hover("func f(x float32<n, 3>) { emit |t = x.transposed() }")
    assert editor.hover('|s = "```"').startswith("``````tensorlang")
    assert editor.hover("// a com|ment") is None
    assert editor.hover("/// Gives <n>, or `<b>`.\nfunc f(x) { emit x }\n|f(1)").endswith("Gives &lt;n>, or `<b>`.")


def test_inlay_hints(editor):
    assert editor.hints(MODEL + "let z float32<2, 3> = x\nz.sum() -- s\nn = 3") == [
        (1, 14, "float32<2, 3>"), (1, 17, "float32<3, 4>"), (2, 3, "float32<2, 4>"), (3, 12, "float32<>"),
        (4, 11, "float32<2, 4>"), (6, 1, "float32<2, 3>"), (9, 12, "float32<>"),
    ]  # fmt: skip
    assert editor.hints(MODEL + "project(ones(<5, 3>), ones(<3, 4>))", (2, 3)) == [
        (2, 3, "float32<2, 4> | float32<5, 4>")
    ]


def test_definition(editor):
    assert place(editor.definition(MODEL.replace("x @", "|x @"))) == (1, 13, 14)
    (editor.folder / "shapes.tl").write_text("// é\r\n  func area(x) { emit x * x }", "utf-8", newline="")
    for text, file, name in [
        ('import "shapes"\nshapes.ar|ea(2)', "shapes.tl", "area"),
        ("ones(<2>).resh|aped(to: <2>)", "views.tl", "reshaped"),
        ("nn.rel|u(1.0)", "activations.tl", "relu"),
    ]:
        found = editor.definition(text)
        assert found.uri.endswith(file) and spelt(found) == name
    library = Path(to_fs_path(found.uri))
    assert editor.diagnostics(library.read_text("utf-8"), library) == []
    assert editor.definition("x = |1") is None


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        (MODEL + "print(r:|", "rows", "project"),
        (MODEL + "nn.|\nz = 1", "relu", "sum"),
        (MODEL + "project(x, |", "w:", "y"),
        (MODEL.replace("y.sum()", "y.|"), "sum", "matching"),
        (MODEL.replace("y.sum()", "exp(|"), "y", "rows"),
        (MODEL + "func g(a) {\n  inner = project(a, a.transposed())\n  inner:|\n}\ng(x)", "total", "inner"),
        ("func f(alpha) {\n  for index in 0..3 { print(| }\n  later = 1\n}", "index", "later"),
        ("func f(alpha) {\n  emit al|", "alpha", "abs"),
    ],
)
def test_completion_in_a_half_typed_line(editor, text, wanted, unwanted):
    found = editor.complete(text)
    assert wanted in found and unwanted not in found


def test_a_completion_replaces_the_word_and_says_what_it_is(editor):
    item = editor.complete(MODEL + 'print("😀", pro|)')["project"]
    assert (place(item.text_edit), item.text_edit.new_text) == ((8, 12, 15), "project")
    assert (item.detail, item.documentation.value) == ("project(x, w)", "Projects rows.")


def test_formatting(editor):
    (edit,) = editor.format('x=1\r\ny="😀"')
    assert edit == types.TextEdit(types.Range(types.Position(0, 0), types.Position(1, 6)), 'x = 1\r\ny = "😀"\r\n')
    assert editor.format("x = 1\n") == editor.format("x=(") == []
