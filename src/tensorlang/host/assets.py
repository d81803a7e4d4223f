"""Downloads that happen once and are verified: asset imports, and the data sets that readers fetch."""

from __future__ import annotations

import logging
import os
import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tensorlang.diagnostics import CompileError

_TIMEOUT_SECONDS = 30


def fetch(url: str, options: str) -> str:
    """The path of the cached copy of `url`. `options` is the import's second string, "asset,sha256:..."."""
    written = re.fullmatch(r"\s*asset\s*,\s*sha256:\s*([0-9a-f]{64})\s*", options.lower())
    if not written:
        hint = 'write "asset,sha256:" and the 64 hexadecimal digits that `sha256sum FILE` prints'
        raise CompileError(f'an asset needs its checksum, and "{options}" does not give one', hint=hint)
    try:
        address = urlsplit(url)
    except ValueError as error:
        raise CompileError(f"{url} is not an address: {error}") from error
    # Readers and people go by a file's name, so keep it, but let it choose no folder.
    name = re.sub(r"[^\w.-]", "_", unquote(address.path.rpartition("/")[2]), flags=re.ASCII)[-100:].lstrip(".")
    return str(download(url, written[1], _cache_folder() / written[1] / (name or "asset")))


def _cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("TENSORLANG_CACHE") or user_cache_dir("tensorlang")).absolute() / "assets"


def download(url: str, sha256: str, file: Path) -> Path:
    """Make `file` hold the content with this checksum. A download that fails or differs leaves nothing behind."""
    import pooch

    if not url.lower().startswith(("http://", "https://")):
        raise CompileError(f"cannot download {url}: an address starts with https:// or http://")

    def transfer(url: str, partial: str, registry: object) -> None:
        print(f"downloading {url}", file=sys.stderr)
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=1 << 16)(url, partial, registry)
        if (found := pooch.file_hash(partial)) != sha256:
            raise CompileError(f"{url} has the SHA-256 {found}, not {sha256}, so it was discarded")

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        pooch.retrieve(url, f"sha256:{sha256}", fname=file.name, path=file.parent, downloader=transfer)
    except (OSError, ValueError) as error:  # the errors of `requests` are among these
        raise CompileError(f"cannot download {url}: {_first_cause(error)}") from error
    finally:
        logger.setLevel(level)
    return file


def _first_cause(error: BaseException) -> BaseException:
    """HTTP libraries wrap "Connection refused" in several layers that add nothing for a reader."""
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return error
