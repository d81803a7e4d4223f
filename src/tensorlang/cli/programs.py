"""The programs that a path on the command line stands for."""

from __future__ import annotations

from pathlib import Path

import click


def programs(path: Path) -> list[Path]:
    """A file itself, or the programs under a folder that are not hidden."""
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.rglob("*")) if file.suffix in (".tl", ".nao") and file.is_file()]
    if visible := [file for file in files if not any(part[0] == "." for part in file.relative_to(path).parts)]:
        return visible
    raise click.UsageError(f"there are no .tl files in {path}")
