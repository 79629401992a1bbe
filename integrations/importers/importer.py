"""Bring files of history into a library, a small batch at a time, and count what happened."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from library_of_context import ops
from library_of_context.integrations.importers import reading
from library_of_context.integrations.importers.compression import unpacked
from library_of_context.integrations.importers.files import Progress, lines
from library_of_context.integrations.importers.found import Said, Skipped
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_MESSAGE_BYTES
from library_of_context.store import archive

# One batch is one transaction, and every other thread's write waits behind it.
_BATCH_ENTRIES, _BATCH_BYTES = 200, 2**20
_WARNINGS_A_FILE = 5  # the rest are only counted, so that a bad file does not flood the screen
_EXPORT_LINE_BYTES = 3 * MAX_MESSAGE_BYTES  # an event holds its message, and its text again


@dataclass
class Tally:
    files: int = 0
    threads: int = 0
    new_events: int = 0
    duplicates: int = 0
    skipped: int = 0  # records that could not be read
    ignored: int = 0  # records that are not conversation
    skipped_files: int = 0
    new_books: int = 0  # from our own export
    new_notes: int = 0


def files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(p for p in path.rglob("*") if reading.looks_like_one(p) and p.is_file())


def _export_lines(file: BinaryIO, progress: Progress) -> Iterator[bytes]:
    for line in lines(file, progress, _EXPORT_LINE_BYTES):
        if line is None:
            raise InputError("a line is longer than any that we write. Export again")
        yield line


class Importer:
    def __init__(
        self,
        call: Callable[[ops.Op[int]], int],
        warn: Callable[[str], None],
        *,
        share: bool = False,
        session_id: str | None = None,
        keep_secrets: bool = False,
        user_id: str | None = None,
        collection: str | None = None,
    ) -> None:
        self._user_id, self._collection = user_id, collection
        self._call, self._warn = call, warn
        self._share, self._session_id, self._keep_secrets = share, session_id, keep_secrets
        self._threads: set[tuple[str | None, str]] = set()
        self.tally = Tally()

    def add(self, path: Path, progress: Progress = int) -> None:
        """A file that cannot be read is reported and counted. What it gave before that stays."""
        try:
            with unpacked(path) as file:
                if archive.is_export(file.peek(archive.HEADER_BYTES).lstrip()):
                    self._restore(file, progress)
                else:
                    self._ingest(path, progress)
            self.tally.files += 1
        except (InputError, PermissionError, FileNotFoundError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            self._warn(f"Skipped {path}: {str(reason).rstrip('.')}.")
            self.tally.skipped_files += 1

    def _stored(self, op: ops.ThreadOp[int], offered: int) -> None:
        new = self._call(op)
        self.tally.new_events += new
        self.tally.duplicates += offered - new
        if offered:
            self._threads.add((op.collection, op.session_id))
            self.tally.threads = len(self._threads)

    def _restore(self, file: BinaryIO, progress: Progress) -> None:
        if self._share or self._session_id:
            raise InputError("an export is restored as it was. Leave out --share and --session")
        archive.check_whole(_export_lines(file, int))
        file.seek(0)
        for op in archive.restoring(_export_lines(file, progress), self._collection, self._user_id):
            if isinstance(op, ops.RestoreThread):
                self._stored(op, len(op.events))
            elif isinstance(op, ops.RestoreNotes):
                self.tally.new_notes += self._call(op)
            else:
                self.tally.new_books += self._call(op)

    def _ingest(self, path: Path, progress: Progress) -> None:
        batch: list[Said] = []
        size, skipped = 0, 0
        try:
            for found in reading.read(
                path, into=self._session_id, keep_secrets=self._keep_secrets, progress=progress
            ):
                if isinstance(found, Said):
                    full = len(batch) >= _BATCH_ENTRIES or size >= _BATCH_BYTES
                    if full or (batch and batch[0].session_id != found.session_id):
                        sending, batch, size = batch, [], 0
                        self._send(sending)
                    batch.append(found)
                    size += len(msgspec.json.encode(found.entry))
                elif isinstance(found, Skipped):
                    self.tally.skipped += 1
                    if (skipped := skipped + 1) <= _WARNINGS_A_FILE:
                        self._warn(f"Skipped {found.place} of {path}: {found.reason}.")
                else:
                    self.tally.ignored += 1
        finally:
            self._send(batch)

    def _send(self, batch: list[Said]) -> None:
        if batch:
            fields = {
                "session_id": batch[0].session_id,
                "entries": [said.entry for said in batch],
                "share": self._share,
                "user_id": self._user_id,
                "collection": self._collection,
                "live": batch[0].from_host,
            }
            self._stored(ops.parse(ops.Ingest, fields), len(batch))
