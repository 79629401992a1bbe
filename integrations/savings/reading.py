"""Find a host's transcripts, and read their conversations."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from library_of_context.integrations.hosts.project import root_of
from library_of_context.integrations.importers import files
from library_of_context.integrations.importers.claude_code import recognises as is_claude_codes
from library_of_context.integrations.importers.codex import recognises as is_codexs
from library_of_context.integrations.importers.compression import unpacked
from library_of_context.integrations.importers.finding import history_of
from library_of_context.integrations.importers.plain import thread_name
from library_of_context.integrations.savings import claude_code, codex
from library_of_context.integrations.savings.conversations import Conversation
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_NESTING
from library_of_context.model.plain import Json, nests_deeper, plain

_HOSTS = ("claude-code", "codex")


def transcripts_of(path: Path | None) -> list[Path]:
    """`path` is a transcript, a project's folder, or a folder of transcripts."""
    folder = path or root_of(Path.cwd())
    if not folder.is_dir():
        return [folder, *sorted(folder.with_suffix("").glob("subagents/**/agent-*.jsonl"))]
    history = history_of(folder)
    found = [each for host in _HOSTS for each in history.get(host, ())]
    if path and not found:
        found = sorted(each for each in path.rglob("*.jsonl*") if each.is_file())
    if not found:
        raise InputError(
            f"There are no sessions of Claude Code or Codex for {folder}. Run this in a project's "
            "folder, or give the path of some transcripts, such as ~/.claude/projects or "
            "~/.codex/sessions."
        )
    return found


def _conversations(records: Iterator[Json], path: Path) -> list[Conversation]:
    opening = []
    for record in islice(records, files.OPENING_RECORDS):
        opening.append(record)
        if is_claude_codes(record):
            return claude_code.read(chain(opening, records))
        if is_codexs(record):
            return codex.read(chain(opening, records), thread_name(path))
    raise InputError("it is not a transcript of Claude Code or Codex")


def conversations_in(path: Path) -> list[Conversation]:
    """A line that cannot be read is passed over, as the last one may still be being written."""
    with unpacked(path) as file:
        records = (record for _, record in files.of_lines(file, int) if isinstance(record, dict))
        sound = (plain(record) for record in records if not nests_deeper(record, MAX_NESTING))
        return _conversations(sound, path)
