"""The language server: which feature answers each message, and when a file is checked."""

from __future__ import annotations

import asyncio
import gc
import sys
import weakref
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout, suppress
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified
from pygls.lsp.server import LanguageServer

from tensorlang import __version__
from tensorlang.diagnostics import Source
from tensorlang.editors.server import features
from tensorlang.editors.server.documents import Document
from tensorlang.editors.server.worker import Worker

_PAUSE = 0.01
"""The seconds without an edit after which a file is checked."""
_IDLE = 0.1
"""The seconds after a check at which garbage is collected."""
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
"""More than a check makes, so that it is seldom stopped for one."""
_PATIENCE = 2.0
"""The seconds for which work on a version may go on after the next has come."""


class _Server:
    def __init__(self, roots: tuple[str, ...]) -> None:
        self.lsp = LanguageServer("tensorlang", __version__, types.TextDocumentSyncKind.Full)
        self.was_shut_down = False
        self._roots, self.worker = roots, Worker()
        self._documents: dict[str, Document] = {}
        self._checks: dict[str, asyncio.Task[None]] = {}

        on = self.lsp.feature
        on(types.TEXT_DOCUMENT_DID_OPEN)(lambda params: self._renew(params.text_document.uri))
        on(types.TEXT_DOCUMENT_DID_CHANGE)(lambda params: self._renew(params.text_document.uri))
        on(types.TEXT_DOCUMENT_DID_SAVE)(lambda params: self._saved(params.text_document.uri))
        on(types.TEXT_DOCUMENT_DID_CLOSE)(lambda params: self._closed(params.text_document.uri))
        on(types.SHUTDOWN)(lambda params: setattr(self, "was_shut_down", True))
        triggers = types.CompletionOptions(trigger_characters=[".", ":"])
        on(types.TEXT_DOCUMENT_COMPLETION, triggers)(self._answering(features.completion, "position"))
        on(types.TEXT_DOCUMENT_HOVER)(self._answering(features.hover, "position"))
        on(types.TEXT_DOCUMENT_DEFINITION)(self._answering(features.definition, "position"))
        on(types.TEXT_DOCUMENT_INLAY_HINT)(self._answering(features.inlay_hints, "range"))
        on(types.TEXT_DOCUMENT_FORMATTING)(self._answering(features.formatting))

    def _answering(self, feature: Callable[..., Any], *fields: str) -> Callable[[Any], Any]:
        async def answer(params: Any) -> Any:
            document = self._documents.get(params.text_document.uri)
            return document and await self.worker.run(document, feature, *(getattr(params, f) for f in fields))

        return answer

    def _renew(self, uri: str) -> None:
        self._forget(uri)
        text = self.lsp.workspace.get_text_document(uri)
        document = Document(uri, text.version, Source(text.path, text.source), text.position_codec, self._roots)
        self._documents[uri] = document
        self._checks[uri] = asyncio.create_task(self._check(document))

    def _forget(self, uri: str) -> None:
        if document := self._documents.pop(uri, None):
            self._checks.pop(uri).cancel()
            waiting = weakref.WeakSet([document])  # or the analyses of quick edits would pile up meanwhile
            asyncio.get_running_loop().call_later(_PATIENCE, _abandon, waiting)

    async def _check(self, document: Document) -> None:
        await asyncio.sleep(_PAUSE)
        with suppress(JsonRpcContentModified):
            found = await self.worker.run(document, features.diagnostics)
            self._publish(document.uri, found, document.version)
        await asyncio.sleep(_IDLE)
        gc.collect()  # what earlier checks left, or it would pile up and hold up a later one

    def _saved(self, uri: str) -> None:
        """Imports are read from the disk, so any other open file may now mean something else."""
        for other in self._documents.keys() - {uri}:
            self._renew(other)

    def _closed(self, uri: str) -> None:
        self._forget(uri)
        self._publish(uri, [], None)

    def _publish(self, uri: str, found: list[types.Diagnostic], version: int | None) -> None:
        self.lsp.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, version))


def _abandon(documents: Iterable[Document]) -> None:
    for document in documents:
        document.abandoned = True


def serve(roots: tuple[str, ...]) -> int:
    """Talk to one client on standard input and output. Gives the exit status that the protocol asks for."""
    server = _Server(roots)
    gc.freeze()  # or each collection would go through the protocol's many classes
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # pygls closes the stream that it is given, and nothing else may write between its messages.
    with open(sys.stdout.fileno(), "wb", closefd=False) as replies, redirect_stdout(sys.stderr):
        server.lsp.start_io(sys.stdin.buffer, replies)
    server.worker.close()
    return int(not server.was_shut_down)
