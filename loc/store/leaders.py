"""Which process serves a database on this machine: the daemon or MCP server that hooks may call.

This is a leader election between processes. The leader has a lock on a side file, which the system
drops when it dies, and writes its address in a second file.
The lock is taken through SQLite, so that it works on every system.
"""

import json
import os
from pathlib import Path
from typing import Literal, NamedTuple

import apsw

from library_of_context.store.locations import Location, side_path
from library_of_context.store.sqlite.files import create_private, explained

Name = Literal["daemon", "mcp"]
NAMES: tuple[Name, ...] = ("daemon", "mcp")
_PROBE_MILLISECONDS = 100  # someone who only looks holds the lock for far less


class Leader(NamedTuple):
    pid: int
    url: str | None = None
    token: str | None = None
    token_file: str | None = None


def _lock(database: Location, name: Name, statement: str, wait: int) -> apsw.Connection | None:
    with explained(side_path(database)):
        create_private(path := side_path(database, f".{name}-lock"))
        lock = apsw.Connection(str(path))
        lock.set_busy_timeout(wait)
        try:
            lock.execute(statement).fetchall()
        except apsw.BusyError:
            lock.close()
            return None
        return lock


def leader(database: Location, name: Name) -> Leader | None:
    """None unless it is alive: its port may be anyone's by now."""
    try:
        announcement = Leader(**json.loads(side_path(database, f".{name}").read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    if free := _lock(database, name, "SELECT count(*) FROM sqlite_schema", 0):
        free.close()
        return None
    return announcement


class LeaderLock:
    def __init__(self, announcement: Path, lock: apsw.Connection) -> None:
        self._announcement, self._lock = announcement, lock
        self.announce()

    @classmethod
    def attempt(cls, database: Location, name: Name) -> "LeaderLock | None":
        statement = "PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE"
        lock = _lock(database, name, statement, _PROBE_MILLISECONDS)
        return cls(side_path(database, f".{name}"), lock) if lock else None

    def announce(
        self, url: str | None = None, token: str | None = None, token_file: Path | None = None
    ) -> None:
        announcement = Leader(
            os.getpid(), url, token, str(token_file.resolve()) if token_file else None
        )
        create_private(self._announcement)
        self._announcement.write_bytes(json.dumps(announcement._asdict()).encode())

    def release(self) -> None:
        self._announcement.unlink(missing_ok=True)
        self._lock.close()
