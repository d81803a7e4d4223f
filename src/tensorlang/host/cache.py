"""Compiled code, and whatever else is slow to make, kept on disk between runs.

Whatever goes wrong here is a miss or a warning, never an error.
An entry is one file: a checksum, then the payload. Its time of modification is that of its last use.
"""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress

from tensorlang.diagnostics import CompileWarning
from tensorlang.host.failures import report

MOST_BYTES = 512 << 20
MOST_ENTRIES = 2000

_CHECKSUM_BYTES = 32
# The folder may be one of the user's, so only entries and their unfinished drafts are ever removed.
_OURS = r"[0-9a-f]{64}\.tlc(\.[0-9a-f]{16})?"
_warned = False


def fingerprint(package: str) -> str:
    """Changes whenever a source file under `package` does, without reading any."""
    files = []
    for parent, folders, names in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (os.path.join(parent, name) for name in names if name.endswith((".py", ".tl"))):
            with suppress(OSError):
                status = os.stat(path)
                files.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hashlib.sha256(ascii(sorted(files)).encode()).hexdigest()


# Taken on import, so that it describes the code that is running even if the files are edited later.
_COMPILER = fingerprint(os.path.dirname(os.path.dirname(__file__)))


def folder() -> str:
    """Where the entries are."""
    if chosen := os.environ.get("TENSORLANG_CACHE"):
        return os.path.expanduser(chosen)
    import platformdirs

    return os.path.join(platformdirs.user_cache_dir("tensorlang", appauthor=False), "code")


def fetch(key: str) -> bytes | None:
    """What this compiler stored under `key`, if it is still there and whole."""
    name = _name(key)
    path = os.path.join(folder(), name)
    try:
        with open(path, "rb") as file:
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None  # entries are run, so another user's are not to be trusted
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(name, payload):
        return None
    with suppress(OSError):
        os.utime(path)
    return payload


def store(key: str, payload: bytes) -> None:
    """Keep `payload` if that can be done. Readers see the old entry or the new one, never a part."""
    if _CHECKSUM_BYTES + len(payload) > MOST_BYTES:
        return
    name, parent = _name(key), folder()
    path = os.path.join(parent, name)
    draft = f"{path}.{os.urandom(8).hex()}"
    try:
        os.makedirs(parent, mode=0o700, exist_ok=True)
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_checksum(name, payload) + payload)
        os.replace(draft, path)
        _evict(parent)
    except OSError as error:
        _warn_once(parent, error)
    finally:
        with suppress(OSError):
            os.remove(draft)


def _warn_once(parent: str, error: OSError) -> None:
    global _warned
    if not _warned:
        _warned = True
        hint = "each run will compile again; set TENSORLANG_CACHE to a folder that can be written"
        report(CompileWarning(f"cannot keep compiled code in {parent}: {error.strerror or error}", hint=hint))


def _name(key: str) -> str:
    return hashlib.sha256(ascii((_COMPILER, key)).encode()).hexdigest() + ".tlc"


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _evict(parent: str) -> None:
    entries = []
    for name in filter(re.compile(_OURS).fullmatch, os.listdir(parent)):
        with suppress(OSError):  # another process may be evicting too
            status = os.stat(path := os.path.join(parent, name))
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for newer, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        total += size
        if total > MOST_BYTES or newer >= MOST_ENTRIES:
            with suppress(OSError):
                os.remove(path)
