"""Find the chat that a request of Gemini CLI belongs to, which the request does not say.

Gemini CLI saves each prompt in its chat's file before it sends it. So of the files that have
changed during this run, the request's own has the most of the request's texts. Its thread then has
the id by which Gemini CLI resumes it, and `import` knows that it is already stored, or private.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from library_of_context.integrations.importers import files, finding, gemini_cli
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json


class _Stamp(NamedTuple):
    changed_at: int
    size: int  # as a file system's clock may be coarse


class _Chat(NamedTuple):
    stamp: _Stamp
    session_id: str
    texts: set[int]  # their hashes


def _hashes(contents: Iterator[object]) -> set[int]:
    return {hash(text.strip()) for content in contents for text in gemini_cli.texts_in(content)}


def _read(path: Path, stamp: _Stamp) -> _Chat:
    with path.open("rb") as file:
        records = files.of_json(file, int, named_as_lines=path.suffix == ".jsonl")
        session_id, messages = gemini_cli.saved_chat(records, path)
    return _Chat(stamp, session_id, _hashes(message.get("content") for message in messages))


class GeminiChats:
    """Requests are read on several threads, so it has a lock."""

    def __init__(self, project: Path) -> None:
        self._project, self._lock = project, threading.Lock()
        self._at_the_start = dict(self._stamps())
        self._changed: dict[Path, _Chat] = {}

    def _stamps(self) -> Iterator[tuple[Path, _Stamp]]:
        for path in finding.of_gemini(self._project):
            with suppress(OSError):
                status = path.stat()
                yield path, _Stamp(status.st_mtime_ns, status.st_size)

    def _refreshed(self) -> list[_Chat]:
        with self._lock:
            for path, stamp in self._stamps():
                chat = self._changed.get(path)
                if stamp != (chat.stamp if chat else self._at_the_start.get(path)):
                    with suppress(OSError, InputError):
                        self._changed[path] = _read(path, stamp)
            return [*self._changed.values()]

    def session_of(self, messages: list[Json]) -> str | None:
        """None for a request that only adds tool results: its transcript shows its thread."""
        if not gemini_cli.texts_in(messages[-1].get("parts")):
            return None
        sent = _hashes(message.get("parts") for message in messages)
        sharing = (chat for chat in self._refreshed() if chat.session_id and sent & chat.texts)
        best = max(sharing, key=lambda chat: (len(sent & chat.texts), chat.stamp), default=None)
        return best.session_id if best else None
