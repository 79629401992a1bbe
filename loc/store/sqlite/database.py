"""One SQLite file, as a `Database`."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from library_of_context import forking
from library_of_context.store.sqlite import (
    books,
    corpora,
    events,
    formats,
    links,
    outbox,
    requests,
    threads,
    upkeep,
    users,
)
from library_of_context.store.sqlite.connections import Connections
from library_of_context.store.sqlite.files import explained
from library_of_context.store.sqlite.sql import Db, transaction
from library_of_context.store.statements import NoLibraryError, Statements

R = TypeVar("R")


class Sqlite:
    statements = Statements[Db](
        events, threads, requests, users, books, links, corpora, outbox, upkeep
    )

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.name, self._path, self._cleanup = str(path), path, ExitStack()
        with forking.working, explained(path):
            self._connections = (
                self._as_it_is() if read_only else formats.open_current(path, self.statements)
            )

    def _as_it_is(self) -> Connections:
        """A file of an earlier format is read through a migrated copy."""
        if not self._path.is_file():
            raise NoLibraryError(f"There is no database at {self._path}. Check `--db`.")
        connections = Connections(self._path, read_only=True)
        with ExitStack() as unless_current:
            unless_current.enter_context(closing(connections))
            with connections.reading() as db:
                if formats.format_of(db, self._path) == formats.FORMAT:
                    unless_current.pop_all()
                    return connections
                copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "copy")
                upkeep.backup(db, copy)
        return formats.open_current(copy, self.statements)

    def read(self, work: Callable[[Db], R]) -> R:
        with self._connections.reading() as db:
            return work(db)

    @contextmanager
    def snapshot(self) -> Iterator[Db]:
        with self._connections.reading() as db, transaction(db):
            yield db

    def commit(self, works: Sequence[Callable[[Db], Any]], *, durable: bool) -> list[Any]:
        with self._connections.writing(durable=durable) as db, transaction(db):
            return [self._attempt(db, work) for work in works]

    def _attempt(self, db: Db, work: Callable[[Db], Any]) -> Any:
        """One write in a savepoint, so that its failure spares the others."""
        db.execute("SAVEPOINT write")
        try:
            with explained(self._path):
                outcome = work(db)
        except Exception as error:
            if not db.in_transaction:  # SQLite gave up the whole transaction
                raise
            db.execute("ROLLBACK TO write")
            outcome = error
        db.execute("RELEASE write")
        return outcome

    def scrub(self) -> bool:
        return self._connections.empty_wal()

    def compact(self) -> None:
        with self._connections.writing() as db:
            upkeep.compact(db)

    def backup(self, target: Path) -> None:
        self.read(lambda db: upkeep.backup(db, target))

    def close(self) -> None:
        self._connections.close()
        self._cleanup.close()
