"""Bring files of history into a library, a small batch at a time, and count what happened."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.integrations.importers import reading
from library_of_context.integrations.importers.compression import unpacked
from library_of_context.integrations.importers.files import Progress, lines
from library_of_context.integrations.importers.found import Said, Skipped
from library_of_context.model.errors import InputError, OtherUserError
from library_of_context.model.limits import MAX_MESSAGE_BYTES
from library_of_context.model.projects import PROJECT_USER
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
    duplicates: int = 0  # events that were there already
    blocked: int = 0  # records of any kind that had been erased here
    conflicts: int = 0  # something else here has their id
    skipped: int = 0  # records that could not be read
    ignored: int = 0  # records that are not conversation
    skipped_files: int = 0
    new_books: int = 0  # from our own export
    new_notes: int = 0
    new_requests: int = 0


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
        call: Callable[[ops.Op[Any]], Any],
        warn: Callable[[str], None],
        *,
        project_user: str | None = None,
        private: bool = False,
        session_id: str | None = None,
        keep_secrets: bool = False,
        user_id: str | None = None,
        collection: str | None = None,
        erased_too: bool = False,
        project: Path | None = None,
    ) -> None:
        """Threads go to `user_id`, or else to `project_user`, unless they are from our export."""
        self._user_id, self._collection = user_id, collection
        self._project_user, self._is_own_database = project_user, project_user == PROJECT_USER
        self._has_joined_the_project = False
        self._call, self._warn = call, warn
        self._private, self._session_id, self._keep_secrets = private, session_id, keep_secrets
        self._threads: set[tuple[str | None, str]] = set()
        self._erased_too, self._project = erased_too, project
        self._of_others: set[tuple[str | None, str | None]] = set()  # another user's threads here
        self.tally = Tally()
        self.requests_left_out = 0
        self.is_whole = True  # all of every export is now in the database

    def add(self, path: Path, progress: Progress = int) -> None:
        """A file that cannot be read is reported and counted. What it gave before that stays."""
        try:
            with unpacked(path) as file:
                if archive.is_export(file.peek(archive.HEADER_BYTES).lstrip()):
                    was_whole, self.is_whole = self.is_whole, False
                    self.is_whole = self._restore(file, progress) and was_whole
                else:
                    self._ingest(path, progress)
            self.tally.files += 1
        except (InputError, PermissionError, FileNotFoundError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            self._warn(f"Skipped {path}: {str(reason).rstrip('.')}.")
            self.tally.skipped_files += 1

    def finish(self) -> None:
        """Index the project's words now, as embedding it all may take hours."""
        after = 0 if self._project_user and self._has_joined_the_project else None
        while after is not None:
            fields = {"user_id": self._project_user, "collection": self._collection, "after": after}
            after = self._call(ops.parse(ops.IndexWords, fields))

    def _count(self, result: ops.Imported) -> int:
        self.tally.blocked += result.blocked
        self.tally.conflicts += result.conflicts
        return result.new

    def _count_events(self, op: ops.ThreadOp[ops.Imported], result: ops.Imported) -> None:
        self.tally.new_events += self._count(result)
        self.tally.duplicates += result.duplicates
        if result.new or result.duplicates:
            self._threads.add((op.collection, op.session_id))
            self.tally.threads = len(self._threads)

    def _restore(self, file: BinaryIO, progress: Progress) -> bool:
        """Whether all of it is now in the database."""
        if self._private or self._session_id:
            raise InputError("an export is restored as it was. Leave out --private and --session")
        states, before = archive.check_whole(_export_lines(file, int)), self._left_out
        file.seek(0)
        chosen = self._collection, self._user_id
        every = _export_lines(file, progress)
        for op in archive.restoring(every, states, *chosen, erased_too=self._erased_too):
            self._restore_one(op)
        return self._left_out == before

    @property
    def _left_out(self) -> int:
        return self.tally.blocked + self.tally.conflicts

    def _restore_one(self, op: ops.Op[ops.Imported]) -> None:
        match op:
            case ops.RestoreThread():
                try:
                    self._count_events(op, self._call(op))
                except OtherUserError:
                    self._of_others.add((op.collection, op.session_id))
                    self.tally.conflicts += len(op.events) or 1
            case ops.RestoreBooks():
                ours = [b for b in op.books if (op.collection, b.session_id) not in self._of_others]
                self.tally.conflicts += len(op.books) - len(ours)
                self.tally.new_books += self._count(self._call(replace(op, books=ours)))
            case ops.RestoreNotes():
                self.tally.new_notes += self._count(self._call(op))
            case ops.RestoreRequests():
                self.tally.new_requests += (result := self._call(op)).new
                self.requests_left_out += result.conflicts
            case _:
                self._call(op)

    def _ingest(self, path: Path, progress: Progress) -> None:
        batch: list[Said] = []
        size, skipped = 0, 0
        try:
            for found in reading.read(
                path,
                into=self._session_id,
                keep_secrets=self._keep_secrets,
                progress=progress,
                project=self._project,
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
            # In a shared database, other files may be an application's own threads.
            joins = not self._user_id and (batch[0].from_host or self._is_own_database)
            self._has_joined_the_project |= joins
            fields = {
                "session_id": batch[0].session_id,
                "entries": [said.entry for said in batch],
                "origin": batch[-1].origin,
                "private": self._private,
                "user_id": self._project_user if joins else self._user_id,
                "collection": self._collection,
                "as_operator": True,
                "live": batch[0].from_host,
            }
            op = ops.parse(ops.Ingest, fields)
            self._count_events(op, self._call(op))
