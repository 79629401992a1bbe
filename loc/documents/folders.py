"""Find the files of a folder that may be shelved."""

import os
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

Rules = list[tuple[Path, GitIgnoreSpec]]


def _rules(folder: Path) -> Rules:
    files = (folder / ".git" / "info" / "exclude", folder / ".gitignore")
    texts = (file.read_text("utf-8-sig", errors="replace") for file in files if file.is_file())
    return [(folder, GitIgnoreSpec.from_lines(text.splitlines())) for text in texts]


def _ignored(path: Path, rules: Rules) -> bool:
    for folder, spec in reversed(rules):  # the nearest file has the last word
        name = path.relative_to(folder).as_posix() + "/" * path.is_dir()
        if (verdict := spec.check_file(name).include) is not None:
            return verdict
    return False


def _walk(folder: Path, inherited: Rules) -> Iterator[Path]:
    rules = inherited + _rules(folder)
    for path in sorted(folder.iterdir()):
        if not (path.name.startswith(".") or path.is_symlink() or _ignored(path, rules)):
            if path.is_dir() and os.access(path, os.R_OK):
                yield from _walk(path, rules)
            elif path.is_file():
                yield path


def files_in(folder: Path) -> list[Path]:
    """Hidden files, links and what git ignores are left out: secrets tend to live there."""
    parents = list(folder.parents)
    top = next((i for i, path in enumerate([folder, *parents]) if (path / ".git").exists()), 0)
    return list(
        _walk(folder, [rule for parent in reversed(parents[:top]) for rule in _rules(parent)])
    )
