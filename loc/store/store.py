"""The store as the actors see it: reads that any thread may make, and writes as values."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from library_of_context.model.books import Book
from library_of_context.store import writes
from library_of_context.store.archive import Line
from library_of_context.store.rules import books, derived, export, threads, users
from library_of_context.store.statements import Database

P = ParamSpec("P")
R = TypeVar("R")


class Store:
    """`statements.py` describes each read, and `writes.py` each write."""

    def __init__(self, database: Database[Any]) -> None:
        self._database, self.name = database, database.name
        self.scrub, self.compact = database.scrub, database.compact
        self.backup, self.close = database.backup, database.close

        sql, read = database.statements, self._reading
        self.changes = read(sql.events.changes)
        self.headers = read(sql.events.headers)
        self.events = read(sql.events.by_sequence)
        self.events_by_id = read(sql.events.by_id)
        self.user_events = read(sql.events.of_users)
        self.events_holding = read(sql.events.holding)
        self.sessions_with_digest = read(sql.events.sessions_with_digest)
        self.messages_of_user = read(sql.events.messages_of_user)
        self.sessions_older = read(sql.events.sessions_older)
        self.older = read(sql.events.older)
        self.tokens = read(sql.events.tokens)
        self.aliases = read(sql.events.aliases)
        self.tombstones = read(sql.events.tombstones)
        self.threads = read(sql.events.threads)
        self.sessions = read(sql.events.sessions)
        self.requests = read(sql.requests.requests)
        self.system_texts = read(sql.requests.system_texts)
        self.charges = read(sql.requests.charges)
        self.charges_since_last_turn = read(sql.requests.charges_since_last_turn)
        self.totals = read(sql.requests.totals)
        self.user_keys = read(sql.users.keys_of)
        self.notes = read(sql.users.notes)
        self.books_with_ids = read(sql.books.with_ids)
        self.books = read(sql.books.by_key)
        self.book_keys = read(sql.books.keys_on)
        self.sources = read(sql.books.sources)
        self.books_of_source = read(sql.books.of_source)
        self.due_for_erasure = read(sql.lineage.due)
        self.erased_since = read(partial(derived.erased_since, sql))
        self.has_erased_source = read(partial(derived.has_erased_source, sql))
        self.catalogs = read(sql.corpora.catalogs)
        self.cursors = read(sql.corpora.cursors)
        self.outline = read(sql.corpora.outline)
        self.texts_in = read(sql.corpora.texts_in)
        self.texts_since = read(sql.corpora.texts_since)
        self.unsealed = read(sql.corpora.unsealed)
        self.models = read(sql.outbox.models)
        self.next_job_in = read(sql.outbox.next_job_in)
        self.sessions_of_user = read(sql.users.sessions)
        self.backlog = read(sql.outbox.backlog)
        self.waiting_texts = read(sql.outbox.waiting_texts)
        self.watermarks = read(sql.outbox.watermarks)
        self.failures = read(sql.outbox.failures)
        self.counts = read(sql.upkeep.counts)
        self.problems = read(sql.upkeep.problems)

        self._writes: dict[type, Callable[[Any, Any], Any]] = {
            writes.ChangeThread: partial(threads.change_thread, sql),
            writes.EraseThread: partial(threads.erase_thread, sql),
            writes.ShelveBooks: partial(books.shelve_books, sql),
            writes.ShelveInThread: partial(threads.shelve_in_thread, sql),
            writes.DeleteBooks: partial(books.delete_books, sql),
            writes.DeleteExpired: partial(books.delete_expired, sql),
            writes.SetNotes: partial(users.set_notes, sql),
            writes.EraseUser: partial(users.erase_user, sql),
            writes.EraseCollection: partial(users.erase_collection, sql),
            writes.RecordRequest: sql.requests.record_request,
            writes.RestoreRecords: partial(threads.restore_records, sql),
            writes.RecordCharge: sql.requests.record_charge,
            writes.ChangeTombstones: partial(derived.change_tombstones, sql),
            writes.AdoptModel: sql.outbox.adopt_model,
            writes.LeaseJobs: sql.outbox.lease_jobs,
            writes.RenewLeases: sql.outbox.renew_leases,
            writes.FinishJobs: sql.outbox.finish_jobs,
            writes.PutOffJob: sql.outbox.put_off_job,
            writes.RetryJob: sql.outbox.retry_job,
            writes.ResumeJobs: sql.outbox.resume_jobs,
            writes.SaveSegment: sql.corpora.save_segment,
        }

    def _reading(self, statement: Callable[Concatenate[Any, P], R]) -> Callable[P, R]:
        def read(*args: P.args, **kwargs: P.kwargs) -> R:
            return self._database.read(lambda db: statement(db, *args, **kwargs))

        return read

    def book(self, collection: str, book_id: str) -> Book | None:
        return self.books_with_ids(collection, [book_id]).get(book_id)

    def _apply(self, write: writes.Write[Any], db: Any) -> Any:
        return self._writes[type(write)](db, write)

    def commit(self, batch: Sequence[writes.Write[Any]], *, durable: bool) -> list[Any]:
        """For each write, its result or the exception that undid it alone."""
        return self._database.commit([partial(self._apply, w) for w in batch], durable=durable)

    def export(
        self, collection: str | None, user_id: str | None, *, for_the_user: bool = False
    ) -> Generator[Line, None, None]:
        """Everything, or one collection or user, as it stood at one moment."""
        with self._database.snapshot() as db:
            yield from export.lines(
                self._database.statements, db, collection, user_id, for_the_user=for_the_user
            )
