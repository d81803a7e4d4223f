"""Building a library or a program into a folder. Every file is made before any replaces what was there."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from tensorlang.backends.entries import Entry
from tensorlang.backends.native.shipping import names
from tensorlang.backends.native.shipping.header import header
from tensorlang.backends.native.shipping.library import Library
from tensorlang.backends.native.shipping.linking import Linker, find_zig
from tensorlang.backends.native.shipping.loader import loader
from tensorlang.backends.native.shipping.platforms import choose
from tensorlang.backends.native.shipping.program import add_start
from tensorlang.diagnostics import CompileError
from tensorlang.host.files import replace_together


def ship(
    entries: Mapping[str, Entry],
    folder: Path,
    stem: str,
    target: str,
    *,
    cpu: str | None = None,
    threads: int | None = None,
    executable: bool = False,
) -> list[str]:
    """Files named after `stem`. An `executable` runs the one entry, which has no inputs or outputs. Gives warnings."""
    platform, processor, threads = choose(target, cpu, threads)
    if folder.exists() and not folder.is_dir():
        raise CompileError(f"cannot write into {folder}: it is not a folder")
    find_zig()
    library = Library(entries, prefix := names.prefix_for(stem), processor, threads)
    texts = {f"{prefix}.mjs": loader(library, executable)} if processor.is_wasm else {}
    if executable:
        add_start(library)
    else:
        texts[f"{prefix}.h"] = header(library, f"{platform.name} ({processor.tuning})")
    try:
        with TemporaryDirectory() as scratch:
            linker = Linker(library, Path(scratch))
            linked = linker.program() if executable else linker.libraries()
            files = {folder / name: Path(scratch, name).read_bytes() for name in linked}
    except OSError as error:
        hint = "TMPDIR chooses the folder for temporary files"
        raise CompileError(f"cannot link in a temporary folder: {error.strerror or error}", hint=hint) from error
    replace_together(files | {folder / name: text.encode() for name, text in texts.items()})
    for path in files if executable and not processor.is_wasm else ():
        path.chmod((mode := path.stat().st_mode) | (mode & 0o444) >> 2)  # whoever may read it may run it
    return [f"{stem!r} cannot start a name in C, so the files and functions start with {prefix}"] * (prefix != stem)
