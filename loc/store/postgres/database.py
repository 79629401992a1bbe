"""One PostgreSQL database, as a `Database`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from library_of_context import forking
from library_of_context.model.errors import InputError
from library_of_context.store.locations import Server
from library_of_context.store.postgres import (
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
from library_of_context.store.postgres.committing import Committer
from library_of_context.store.postgres.connections import Connections
from library_of_context.store.postgres.sql import SCHEMA, Db
from library_of_context.store.statements import Statements

R = TypeVar("R")


class Postgres:
    statements = Statements[Db](
        events, threads, requests, users, books, links, corpora, outbox, upkeep
    )

    def __init__(self, server: Server, *, read_only: bool = False) -> None:
        self.name = server.name
        self._connections = connections = Connections(server)
        with forking.working, connections.explained(), closing(connections.connect()) as first:
            formats.bring_up_to_date(first, server, self.statements, read_only=read_only)
        self._committer = Committer(connections)

    def read(self, work: Callable[[Db], R]) -> R:
        with self._connections.explained():
            return self._connections.persisting(lambda connection: work(Db(connection)))

    @contextmanager
    def snapshot(self) -> Iterator[Db]:
        """On a connection of its own, as it may take long, and its reader may call the store."""
        connections = self._connections
        with connections.explained(), closing(connections.connect()) as connection:
            (db := Db(connection)).run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield db
            db.run("COMMIT")

    def commit(self, works: Sequence[Callable[[Db], Any]], *, durable: bool) -> list[Any]:
        return self._committer.commit(works, durable=durable)

    def scrub(self) -> bool:
        """No client can clear the server's logs. docs/deployment.md says what they keep."""
        return True

    def compact(self) -> None:
        self.read(upkeep.compact)

    def backup(self, target: Path) -> None:
        raise InputError(
            "PostgreSQL has its own tool for backups. Run: pg_dump --format=custom "
            f"--schema={SCHEMA} --file=FILE '{self.name}'. Or use `export`."
        )

    def close(self) -> None:
        self._connections.close()
