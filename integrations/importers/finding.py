"""Find the history that each host keeps of one project.

A session belongs to the folder that it was started in, which its own records name. The names of a
host's folders are not enough: Claude Code gives `my_app` and `my-app` the same one.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from library_of_context.integrations.hosts.project import FOLDER, repository_of
from library_of_context.integrations.importers import files, opencode
from library_of_context.integrations.importers.compression import unpacked
from library_of_context.model.errors import InputError


def is_within(folder: object, project: Path) -> bool:
    """Subfolders count only in a git repository, or a folder of many projects would get them all.

    One that is another repository does not count. Nor does one with a database of its own, which
    alone knows which of its sessions are private or erased.
    """
    if not isinstance(folder, str) or "\0" in folder or not Path(folder).is_absolute():
        return False
    started = Path(os.path.realpath(folder))
    if started == project:
        return True
    if not (started.is_relative_to(project) and repository_of(project)):
        return False
    between = [started, *started.parents][: len(started.parts) - len(project.parts)]
    # A worktree's .git is a file, so its sessions count.
    return not any((each / name).is_dir() for each in between for name in (".git", FOLDER))


def _started_in(path: Path) -> str | None:
    with suppress(InputError, OSError), unpacked(path) as file:
        for _, record in islice(files.of_lines(file, int), files.OPENING_RECORDS):
            match record:
                case {"cwd": str(folder)} | {"payload": {"cwd": str(folder)}}:
                    return folder
                case {"type": "session.start", "data": {"context": {"cwd": str(folder)}}}:
                    return folder
    return None


def _home(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual)


def _of_claude_code(project: Path) -> Iterator[Path]:
    for path in _home("CLAUDE_CONFIG_DIR", ".claude").glob("projects/*/*.jsonl"):
        if is_within(_started_in(path), project):
            yield path
            yield from path.with_suffix("").glob("subagents/**/agent-*.jsonl")


def _of_codex(project: Path) -> Iterator[Path]:
    for folder in "sessions", "archived_sessions":
        for path in _home("CODEX_HOME", ".codex").glob(f"{folder}/**/rollout-*.jsonl*"):
            if is_within(_started_in(path), project):
                yield path


def of_gemini(project: Path) -> Iterator[Path]:
    """Early versions name a project's folder by the hash of its path, and do not record that."""
    hashed = hashlib.sha256(os.fsencode(project)).hexdigest()
    for folder in _home("GEMINI_CLI_HOME", "").glob(".gemini/tmp/*"):
        root = None
        with suppress(OSError):
            root = os.fsdecode((folder / ".project_root").read_bytes()).strip()
        if folder.name == hashed or is_within(root, project):
            yield from folder.glob("chats/**/*.json")
            yield from folder.glob("chats/**/*.jsonl")


def _of_opencode(project: Path) -> Iterator[Path]:
    folder = _home("XDG_DATA_HOME", ".local/share") / "opencode"
    chosen = os.environ.get("OPENCODE_DB")
    for path in [folder / chosen] if chosen else folder.glob(opencode.DATABASES):
        try:
            folders = opencode.folders_in(path)
        except InputError:
            folders = {str(project)} if path.exists() else set()  # so that `import` says why
        if any(is_within(each, project) for each in folders):
            yield path


def _of_copilot(project: Path) -> Iterator[Path]:
    for path in _home("COPILOT_HOME", ".copilot").glob("session-state/*/events.jsonl"):
        if is_within(_started_in(path), project):
            yield path


_FINDERS: dict[str, Callable[[Path], Iterator[Path]]] = {
    "claude-code": _of_claude_code,
    "codex": _of_codex,
    "gemini": of_gemini,
    "opencode": _of_opencode,
    "copilot": _of_copilot,
}


def history_of(project: Path) -> dict[str, list[Path]]:
    """The files of the project's sessions and their subagents, for each host that has any.

    OpenCode's file is its one database, which also holds the sessions of other projects.
    """
    found = {host: sorted(find(project.resolve())) for host, find in _FINDERS.items()}
    return {host: paths for host, paths in found.items() if paths}
