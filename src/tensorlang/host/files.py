"""Reading and writing files so that a failure is a clear error and loses nothing."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tensorlang.diagnostics import CompileError, Error, RunError

_NAME_IT = 'save it as UTF-8, or name its encoding, as in encoding: "cp1252" or encoding: "utf-16"'


def as_path(path: object, kind: type[Error] = CompileError) -> Path:
    """A path as a program gives it: relative to the working folder, with `~` for the home folder."""
    if not isinstance(path, str | Path) or not str(path) or "\0" in str(path):
        raise kind(f"expected the path of a file, as a string, not {path!r}")
    return Path(os.path.expanduser(path))


@contextmanager
def reading(path: str | Path, kind: type[Error] = CompileError) -> Iterator[Path]:
    """Gives the file's path, and turns the system's refusals into errors that name it."""
    file = as_path(path, kind)
    if file.is_dir():
        raise kind(f"cannot read {path}: it is a folder")
    try:
        yield file
    except FileNotFoundError as error:
        raise kind(f"cannot read {path}: there is no such file", hint=_where_to_look(file)) from error
    except OSError as error:
        raise kind(f"cannot read {path}: {error.strerror or error}") from error


def _where_to_look(file: Path) -> str | None:
    from difflib import get_close_matches

    with suppress(OSError):
        for name in get_close_matches(file.name, os.listdir(file.parent), n=1, cutoff=0.8):
            return f"did you mean {file.with_name(name)}?"
    return None if file.is_absolute() else f"a relative path starts at the working folder, {Path.cwd()}"


def read_text(path: str | Path, encoding: str, hint: str = _NAME_IT) -> str:
    """A file's text, with every kind of line ending as "\\n" and without a byte order mark."""
    with reading(path) as file:
        try:
            text = file.read_text(encoding)
        except LookupError:
            raise CompileError(f'there is no text encoding named "{encoding}"') from None
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise _not_text(path, before.count(b"\n") + 1, encoding, hint) from error
    if "\0" in text:
        raise _not_text(path, text.count("\n", 0, text.index("\0")) + 1, encoding, hint)
    return text.removeprefix("\ufeff")


def _not_text(path: str | Path, line: int, encoding: str, hint: str) -> CompileError:
    return CompileError(f"{path}, line {line}: this is not {encoding} text", hint=hint)


def replace_atomically(path: str | Path, content: bytes) -> None:
    """Give a file new content. Whatever interrupts this, even a power cut, the file is the old one or the new one."""
    replace_together({path: content})


def replace_together(contents: Mapping[Any, bytes]) -> None:
    """Write every file aside before any takes its place, so that a full disk leaves no mix of old and new."""
    partials: dict[str | Path, tuple[Path, Path]] = {}
    try:
        for path, content in contents.items():
            file = Path(os.path.realpath(as_path(path, RunError)))  # write through a link, not over it
            partial = file.with_name(f".{file.name[:64]}.{os.urandom(4).hex()}.partial")
            partials[path] = partial, file
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.exists() and not file.is_file():
                raise RunError(f"cannot write {path}: it is {'a folder' if file.is_dir() else 'not a regular file'}")
            with open(partial, "xb") as stream:
                if file.exists():
                    shutil.copymode(file, partial)
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
        for path in partials:
            os.replace(*partials[path])
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        for partial, _ in partials.values():
            with suppress(OSError):
                partial.unlink()
    for parent in {file.parent for _, file in partials.values()}:
        with suppress(OSError):  # Windows and some network file systems cannot sync a folder
            folder = os.open(parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
