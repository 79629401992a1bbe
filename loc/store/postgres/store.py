"""The store's methods, each as one function of a connection."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from library_of_context import forking
from library_of_context.core.archive import Line
from library_of_context.core.errors import InputError
from library_of_context.store import writes
from library_of_context.store.locations import Server
from library_of_context.store.postgres import (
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
from library_of_context.store.postgres.committing import Committer
from library_of_context.store.postgres.connections import Connections
from library_of_context.store.postgres.sql import SCHEMA, Db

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


class PostgresStore:
    def __init__(self, server: Server, *, read_only: bool = False) -> None:
        self.name = server.name
        self._connections = connections = Connections(server)
        with forking.working, connections.explained(), closing(connections.connect()) as first:
            formats.bring_up_to_date(first, server, read_only=read_only)
        self._committer = Committer(connections, lambda db, write: _WRITES[type(write)](db, write))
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
        self.compact = read(upkeep.compact)

    def _reading(self, statement: Callable[Concatenate[Db, P], R]) -> Callable[P, R]:
        connections = self._connections

        def read(*args: P.args, **kwargs: P.kwargs) -> R:
            with connections.explained():
                return connections.persisting(lambda each: statement(Db(each), *args, **kwargs))

        return read

    def commit(
        self,
        writes: Sequence[writes.Write[Any]],
        *,
        durable: bool,
        on_wait: Callable[[], None] = lambda: None,
    ) -> list[Any]:
        on_wait()
        return self._committer.commit(writes, durable=durable)

    def scrub(self) -> bool:
        """No client can clear the server's logs. docs/deployment.md says what they keep."""
        return True

    def export(self, collection: str | None, user_id: str | None) -> Generator[Line, None, None]:
        """On a connection of its own, as it may take long, and its reader may call the store."""
        connections = self._connections
        with connections.explained(), closing(connections.connect()) as connection:
            yield from upkeep.export(Db(connection), collection, user_id)

    def backup(self, target: Path) -> None:
        raise InputError(
            "PostgreSQL has its own tool for backups. Run: pg_dump --format=custom "
            f"--schema={SCHEMA} --file=FILE '{self.name}'. Or use `export`."
        )

    def close(self) -> None:
        self._connections.close()
