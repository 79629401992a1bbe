"""One process's connections to the server, and what it does when they break.

Nothing outside a transaction depends on which server process a connection reaches, so a pooler
such as PgBouncer may stand between. Work that loses its connection is repeated on another.
"""

import logging
import os
import selectors
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self, TypeVar

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ExecStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from library_of_context import forking
from library_of_context.model.errors import BusyError, ClosedError, InputError, StorageError
from library_of_context.store.locations import Server
from library_of_context.store.postgres.sql import Connection

R = TypeVar("R")
MOST_CONNECTIONS = 4  # the writer's and three readers'; more only wait for the interpreter
OUTAGE_SECONDS = 10  # calls wait out a restart; in a longer outage they fail at once
_BUSY_SECONDS = 30  # how long a call waits for a connection that others are using
_CONNECT_SECONDS = 4  # for one attempt; libpq's own default is to wait for ever
_RETRY_SECONDS = 0.25  # between attempts while the server is away
_NAME = "library-of-context"
# The URL overrides these. Without them a silent network would hang a call for many minutes.
_DEFAULTS = {
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "tcp_user_timeout": "15000",
    "fallback_application_name": _NAME,
}
_FIXED = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
# A prepared statement keeps its plan, so it must not get one that suits an empty table. And the
# server must notice a machine that has died in a transaction, or its locks would stay for hours.
_OWN_SESSION = """SET enable_seqscan = off; SET jit = off; SET tcp_user_timeout = 15000;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5"""
_ADVICE: dict[type[Exception], str] = {
    errors.InsufficientPrivilege: "Grant the role CREATE on the database, or make it the owner of "
    "the schema library_of_context and its tables.",
    errors.DiskFull: "Free some space on the server and try again; nothing stored is lost.",
    errors.ReadOnlySqlTransaction: "Give the URL of the primary server.",
    errors.UndefinedTable: "The library's tables were dropped. Restore them, and open it again.",
}

# In an outage our pool would print each failed attempt. The caller's error gives the cause.
logging.getLogger("psycopg.pool").addFilter(lambda record: _NAME not in (record.args or ()))
# So would psycopg, as it tidies up a connection of ours that has dropped.
_is_ours = ContextVar("is_ours", default=False)
for _logger in "psycopg", "psycopg.pool":
    logging.getLogger(_logger).addFilter(lambda _: not _is_ours.get())


class ConnectionLostError(Exception):
    """What was asked may or may not have been done."""


def _settings(server: Server) -> dict[str, Any]:
    with suppress(psycopg.Error, UnicodeError):  # their text would quote the password
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or _CONNECT_SECONDS}
        return {**_DEFAULTS, **timeout, **conninfo_to_dict(server.url), **_FIXED}
    raise InputError(
        "The database URL has an unknown setting, or a `%` or a space that is not percent-encoded."
    )


def _cause(error: BaseException) -> str:
    """Only the first line: the details may quote a row."""
    return " ".join(str(error).partition("\n")[0].split())


def _await_answer(connection: Connection, seconds: float) -> None:
    """A pooler lets a client in while its server is down, and then keeps it waiting for minutes."""
    connection.pgconn.send_query(b"SELECT")
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        if not selector.select(seconds or None):
            raise errors.ConnectionTimeout("it lets us in, but no server answers behind it")
    for result in list(iter(connection.pgconn.get_result, None)):
        if result.status == ExecStatus.FATAL_ERROR:
            raise psycopg.OperationalError(result.get_error_message())


class _Answering(Connection):
    """A connection that has had an answer from the server."""

    @classmethod
    def connect(cls, *args: Any, **settings: Any) -> Self:
        connection = super().connect(*args, **settings)
        try:
            _await_answer(connection, float(settings["connect_timeout"]))
        except BaseException:
            connection.close()
            raise
        return connection


def _configure(connection: Connection) -> None:
    """Prepare statements only if the session is ours. A pooler reports a process id of its own."""
    query = "SELECT pg_backend_pid() = %s::bigint"
    if connection.execute(query, (connection.info.backend_pid,)).fetchone() == (True,):
        connection.execute(_OWN_SESSION)
        connection.prepare_threshold = 1


class Connections:
    """The pool is opened when it is first needed, and again after a fork."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._settings = _settings(server)
        self._lock = threading.Lock()
        self._pool: ConnectionPool[Connection] | None = None
        self._refusal: psycopg.Error | None = None  # why the pool's last attempt to connect failed
        self._down_since: float | None = None
        self._closed = False
        forking.holders.add(self)

    def _unreachable(self, error: BaseException) -> StorageError:
        return StorageError(
            f"Cannot reach {self._server} ({_cause(error)}). Check that the server is running, "
            "and the URL's host, port, database, user and password."
        )

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except ConnectionLostError as error:
            raise self._unreachable(error) from None
        except (errors.LockNotAvailable, errors.TransactionRollback, errors.QueryCanceled) as error:
            raise BusyError(f"{self._server} is busy ({_cause(error)}). Try again.") from None
        except psycopg.Error as error:
            advice = _ADVICE.get(type(error), "The server's log tells more.")
            raise StorageError(f"Cannot use {self._server} ({_cause(error)}). {advice}") from None

    def connect(self) -> Connection:
        """One outside the pool. It fails at once, and with the server's own reason."""
        try:
            return _Answering.connect(**self._settings)
        except psycopg.Error as error:
            refusal = self._unreachable(error)
        raise refusal  # outside the handler, as psycopg's error holds the password

    def _open_pool(self) -> ConnectionPool[Connection]:
        with self._lock:
            if self._closed:
                raise ClosedError("The library is closed. Open it again.")
            if self._pool is None:
                self._pool = ConnectionPool(
                    connection_class=self._noting_refusals(),
                    kwargs=self._settings,
                    configure=_configure,
                    name=_NAME,
                    min_size=0,
                    max_size=MOST_CONNECTIONS,
                    num_workers=1,
                    reconnect_timeout=0,  # its own pauses double, and would outlast the outage
                    open=True,
                )
            return self._pool

    def _noting_refusals(self) -> type[Connection]:
        """The pool connects on a thread of its own, and tells a caller only that it timed out."""
        connections = self

        class Noting(_Answering):
            @classmethod
            def connect(cls, *args: Any, **kwargs: Any) -> Self:
                try:
                    connection = super().connect(*args, **kwargs)
                except psycopg.Error as error:
                    connections._refusal = error
                    raise
                connections._refusal = None
                return connection

        return Noting

    def _take(self) -> tuple[ConnectionPool[Connection], Connection]:
        deadline = time.monotonic() + _BUSY_SECONDS
        while time.monotonic() < deadline:
            pool = self._open_pool()
            with suppress(PoolTimeout, PoolClosed):
                return pool, pool.getconn(_RETRY_SECONDS)
            if refusal := self._refusal:
                raise ConnectionLostError(_cause(refusal))
        raise BusyError(f"No connection to {self._server} came free. Try again.")

    @contextmanager
    def borrowed(self) -> Iterator[Connection]:
        """A pooled connection. Waiting for another thread while holding it could deadlock."""
        with forking.working:
            pool, connection = self._take()
            token = _is_ours.set(True)
            try:
                yield connection
            except BaseException as error:
                if isinstance(error, errors.ReadOnlySqlTransaction):
                    connection.close()  # after a failover, the same address leads elsewhere
                if type(error) is psycopg.OperationalError:  # its own error, and not the server's
                    connection.close()  # it may see a dead socket before libpq does
                with suppress(psycopg.Error):
                    connection.rollback()
                if connection.closed and isinstance(error, psycopg.Error):
                    raise ConnectionLostError(_cause(error)) from None
                self._down_since = None
                raise
            else:
                self._down_since = None
            finally:
                pool.putconn(connection)
                _is_ours.reset(token)

    def persisting(self, work: Callable[[Connection], R]) -> R:
        """Repeat the work until it keeps its connection, or the outage has lasted too long."""
        started, losses = time.monotonic(), 0
        while True:
            try:
                with self.borrowed() as connection:
                    return work(connection)
            except ConnectionLostError:
                self._down_since = self._down_since or time.monotonic()
                losses += 1
                # Each connection in the pool may have died, and the last refusal may be an old one.
                if losses <= (1 if self._refusal else MOST_CONNECTIONS):
                    continue
                if time.monotonic() > min(started, self._down_since or started) + OUTAGE_SECONDS:
                    raise
                time.sleep(_RETRY_SECONDS)

    def before_fork(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.close()

    def in_child(self) -> None:
        """psycopg leaves a connection that it has inherited to the process that made it."""
        self._lock, self._pool = threading.Lock(), None

    def close(self) -> None:
        self._closed = True
        with forking.working:
            self.before_fork()
