"""How writes become transactions, beside the writers of other machines.

**Locks.** Whatever belongs to a thread or a user is changed under the lock of its row in `corpora`.
The books of a collection share one lock: the row of its project's shelf. A write takes threads
first, then users, then books, each in the order of their keys, so two writes do not deadlock. A
batch of writes has no such order, so it waits only briefly. If it fails, for that or any other
reason, each of its writes is committed by itself.

**A lost answer.** Every transaction puts its number in this process's row of `receipts`, and has
its results before it sends COMMIT. If the connection breaks after that, the row tells whether it
was committed. The server holds back that answer until the transaction has ended either way.
"""

import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from psycopg import errors

from library_of_context.model.errors import DeadlineError, LibraryError
from library_of_context.store.postgres.connections import ConnectionLostError, Connections
from library_of_context.store.postgres.sql import Connection, Db

Work = Callable[[Db], Any]  # one write

_BATCH_LOCK_MILLISECONDS = 100  # many commits long, and well under the server's deadlock check
_LOCK_MILLISECONDS = 30_000  # for one write by itself; then the caller is told to try again
_DEADLOCKS = 5  # a writer that is not ours, or a change of model, can still cause one
_SILENT_MILLISECONDS = 15_000  # then the server ends the transaction of a frozen or cut-off client
_RECEIPT_DAYS = 1  # one is needed for the seconds in which its writer reconnects

# A server that waits for its replicas goes on doing so. One that waits for nothing must flush.
_BEGIN = f"""WITH receipt AS (
        INSERT INTO @receipts (writer, number) VALUES ($1, $2)
        ON CONFLICT (writer) DO UPDATE SET number = $2, at = now())
    SELECT set_config('lock_timeout', $3, true),
        set_config('idle_in_transaction_session_timeout', '{_SILENT_MILLISECONDS}', true),
        set_config('synchronous_commit', CASE WHEN NOT $4 THEN 'off'
            ELSE replace(current_setting('synchronous_commit'), 'off', 'on') END, true)"""
_LAST_COMMITTED = """INSERT INTO @receipts (writer, number) VALUES ($1, 0)
    ON CONFLICT (writer) DO UPDATE SET at = now() RETURNING number"""
_READ_COMMITTED = "BEGIN ISOLATION LEVEL READ COMMITTED"  # whatever the database's default is


def drop_old_receipts(db: Db) -> None:
    db.run(
        f"""DELETE FROM @receipts WHERE writer IN (SELECT writer FROM @receipts
            WHERE at < now() - interval '{_RECEIPT_DAYS} days' FOR UPDATE SKIP LOCKED)"""
    )


class Committer:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._process = self._writer = self._number = 0
        self._in_doubt: list[Any] | None = None  # the results of a COMMIT that got no answer

    def commit(self, writes: Sequence[Work], *, durable: bool) -> list[Any]:
        if self._process != os.getpid():  # a forked child is another writer
            self._process, self._writer = os.getpid(), secrets.randbits(63)
        with self._connections.explained():
            return self._commit(writes, durable)

    def _commit(self, writes: Sequence[Work], durable: bool) -> list[Any]:
        self._in_doubt = None
        try:
            return self._connections.persisting(partial(self._attempt, writes, durable))
        except Exception as error:
            if self._in_doubt is not None:
                raise DeadlineError(
                    "The connection to the database broke during a commit, and has not come back. "
                    "The write may have been stored. Repeat it under the same id."
                ) from None
            if isinstance(error, ConnectionLostError):
                raise
            if len(writes) == 1:
                return [self._explained(error)]
        return self._one_by_one(writes, durable)

    def _one_by_one(self, writes: Sequence[Work], durable: bool) -> list[Any]:
        outcomes: list[Any] = []
        try:
            for write in writes:
                outcomes += self.commit([write], durable=durable)
        except LibraryError as error:  # the server is gone, and the earlier ones stand
            outcomes += [error] * (len(writes) - len(outcomes))
        return outcomes

    def _explained(self, error: Exception) -> Exception:
        try:
            with self._connections.explained():
                raise error
        except Exception as explained:
            return explained

    def _attempt(self, writes: Sequence[Work], durable: bool, connection: Connection) -> list[Any]:
        if self._in_doubt is not None:
            db = Db(connection)
            db.run(_READ_COMMITTED)
            (last,) = db.row(_LAST_COMMITTED, self._writer)
            db.run("COMMIT")
            results, self._in_doubt = self._in_doubt, None
            if last == self._number:
                return results
        for _ in range(_DEADLOCKS):
            with suppress(errors.DeadlockDetected):
                return self._transaction(writes, durable, connection)
        return self._transaction(writes, durable, connection)

    def _transaction(
        self, writes: Sequence[Work], durable: bool, connection: Connection
    ) -> list[Any]:
        self._number += 1
        patience = _LOCK_MILLISECONDS if len(writes) == 1 else _BATCH_LOCK_MILLISECONDS
        try:
            with connection.pipeline() as pipeline:
                db = Db(connection, pipeline)
                db.run(_READ_COMMITTED)
                db.run(_BEGIN, self._writer, self._number, str(patience), durable)
                results = [write(db) for write in writes]
                if not db.has_waited:  # the receipt must be locked before COMMIT can be in doubt
                    db.wait()
                self._in_doubt = results
                db.run("COMMIT")
        except Exception:
            # A server may commit and then report an error as it shuts down. If it still answers,
            # the error was a refusal.
            with suppress(psycopg.Error):
                connection.execute("ROLLBACK")
                self._in_doubt = None
            raise
        self._in_doubt = None
        return results
