"""The store's methods, each as one function of a connection."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from library_of_context import forking
from library_of_context.core.archive import Line
from library_of_context.store import writes
from library_of_context.store.protocol import NoLibraryError
from library_of_context.store.sqlite import (
    books,
    corpora,
    events,
    formats,
    outbox,
    requests,
    threads,
    upkeep,
    users,
)
from library_of_context.store.sqlite.connections import Connections
from library_of_context.store.sqlite.files import explained
from library_of_context.store.sqlite.sql import Db, transaction

P = ParamSpec("P")
R = TypeVar("R")

_WRITES: dict[type, Callable[[Db, Any], Any]] = {
    writes.ChangeThread: threads.change_thread,
    writes.EraseThread: threads.erase_thread,
    writes.RecordRequest: requests.record_request,
    writes.ShelveBooks: books.shelve_books,
    writes.DeleteBooks: books.delete_books,
    writes.DeleteExpired: books.delete_expired,
    writes.SetNotes: users.set_notes,
    writes.EraseUser: users.erase_user,
    writes.EraseCollection: users.erase_collection,
    writes.AdoptModel: outbox.adopt_model,
    writes.LeaseJobs: outbox.lease_jobs,
    writes.RenewLeases: outbox.renew_leases,
    writes.FinishJobs: outbox.finish_jobs,
    writes.PutOffJob: outbox.put_off_job,
    writes.RetryJob: outbox.retry_job,
    writes.ResumeJobs: outbox.resume_jobs,
    writes.SaveSegment: corpora.save_segment,
}


class SqliteStore:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.name, self._path, self._cleanup = str(path), path, ExitStack()
        with forking.working, explained(path):
            self._connections = self._as_it_is() if read_only else formats.open_current(path)
        read = self._reading
        self.changes = read(events.changes)
        self.facts = read(events.facts)
        self.events = read(events.by_sequence)
        self.events_by_id = read(events.by_id)
        self.user_events = read(events.of_users)
        self.results_holding = read(events.results_holding)
        self.tokens = read(events.tokens)
        self.aliases = read(events.aliases)
        self.tombstones = read(events.tombstones)
        self.requests = read(requests.requests)
        self.system_texts = read(requests.system_texts)
        self.threads = read(events.threads)
        self.sessions = read(events.sessions)
        self.notes = read(users.notes)
        self.book = read(books.book)
        self.books = read(books.by_key)
        self.book_keys = read(books.keys_on)
        self.catalogs = read(corpora.catalogs)
        self.sources = read(books.sources)
        self.books_of_source = read(books.of_source)
        self.cursors = read(corpora.cursors)
        self.outline = read(corpora.outline)
        self.stretch = read(corpora.stretch)
        self.stretch_since = read(corpora.stretch_since)
        self.unsealed = read(corpora.unsealed)
        self.models = read(outbox.models)
        self.next_job_in = read(outbox.next_job_in)
        self.backlog = read(outbox.backlog)
        self.waiting_texts = read(outbox.waiting_texts)
        self.watermarks = read(outbox.watermarks)
        self.failures = read(outbox.failures)
        self.counts = read(upkeep.counts)
        self.problems = read(upkeep.problems)
        self.backup = read(upkeep.backup)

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
                import tempfile  # slow to import

                copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "copy")
                upkeep.backup(db, copy)
        return formats.open_current(copy)

    def _reading(self, statement: Callable[Concatenate[Db, P], R]) -> Callable[P, R]:
        connections = self._connections

        def read(*args: P.args, **kwargs: P.kwargs) -> R:
            with connections.reading() as db:
                return statement(db, *args, **kwargs)

        return read

    def commit(
        self,
        writes: Sequence[writes.Write[Any]],
        *,
        durable: bool,
        on_wait: Callable[[], None] = lambda: None,
    ) -> list[Any]:
        with self._connections.writing(durable=durable) as db, transaction(db):
            outcomes = [self._attempt(db, write) for write in writes]
            on_wait()
            return outcomes

    def _attempt(self, db: Db, write: writes.Write[Any]) -> Any:
        """One write in a savepoint, so that its failure spares the others."""
        db.execute("SAVEPOINT write")
        try:
            with explained(self._path):
                outcome = _WRITES[type(write)](db, write)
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

    def export(self, collection: str | None, user_id: str | None) -> Generator[Line, None, None]:
        with self._connections.reading() as db:
            yield from upkeep.export(db, collection, user_id)

    def close(self) -> None:
        self._connections.close()
        self._cleanup.close()
