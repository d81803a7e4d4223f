"""Times the language server from an edit to its diagnostics, on 500 lines of models: python benchmarks/editing.py"""

import argparse
import asyncio
import re
import statistics
import sys
import time
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from tables import publish, table

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MODELS = ("transformer", "resnet", "gan", "ode", "hmc", "mnist")
LINES = 500
THINKING_SECONDS = 0.3


def program():
    """The examples one after another, again until there are enough lines, each with top-level names of its own."""
    text = ""
    for copy, model in enumerate(MODELS * 3):
        if text.count("\n") < LINES:
            part = (EXAMPLES / f"{model}.tl").read_text("utf-8")
            names = "|".join(re.findall(r"(?m)^func ([A-Z]\w*)", part))
            text += re.sub(rf"(?<![.\w])({names})\b", rf"\g<1>{copy}", part) + "\n"
    return text


async def measure(text, rounds):
    """The seconds to the first diagnostics after opening, and after each edit. They include the server's pause."""
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "tensorlang", "lsp", cwd=EXAMPLES.parent)
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    uri, seconds = (EXAMPLES / "edited.tl").as_uri(), []
    try:
        for version in range(rounds + 1):
            edited = f"{text}print(ones(<{version + 2}>) + ones(<1000>))\n"
            await asyncio.sleep(THINKING_SECONDS)
            start = time.perf_counter()
            if version:
                changes = [types.TextDocumentContentChangeWholeDocument(edited)]
                identifier = types.VersionedTextDocumentIdentifier(version, uri)
                client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, changes))
            else:
                item = types.TextDocumentItem(uri, "tensorlang", version, edited)
                client.text_document_did_open(types.DidOpenTextDocumentParams(item))
            found = (await published.get()).diagnostics
            seconds.append(time.perf_counter() - start)
            # Any other error would cut the check short.
            assert [error.range.start.line for error in found] == [text.count("\n")], found
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds, rows = parser.parse_args().rounds, []
    one = (EXAMPLES / "transformer.tl").read_text("utf-8")
    for title, text in (("the examples, joined", program()), ("transformer.tl", one)):
        first, *edits = asyncio.run(measure(text, rounds))
        times = (first, statistics.median(edits), max(edits))
        rows.append([title, str(text.count("\n")), *(f"{seconds:.3f}" for seconds in times)])
    print(text := table(["file", "lines", "opening, s", "median edit, s", "slowest edit, s"], rows))
    if rounds == parser.get_default("rounds"):
        publish("editors.md", "editing", text)


if __name__ == "__main__":
    main()
