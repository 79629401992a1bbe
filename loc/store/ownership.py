"""One owner for each database. The system drops the lock when its process dies."""

import os
import time
from pathlib import Path
from typing import Literal

import apsw
import msgspec

from library_of_context.core.errors import OwnedError
from library_of_context.store.database import create_private, explained

Kind = Literal["library", "daemon", "MCP server", "command", "hook"]
_WAIT_SECONDS = 10  # for an owner that will be gone in a moment


class Owner(msgspec.Struct, frozen=True):
    kind: Kind
    pid: int
    url: str | None = None  # where it can be joined
    token: str | None = None


def owner_of(database: Path) -> Owner | None:
    """What the last owner wrote down. Only the lock proves that it still lives."""
    try:
        return msgspec.json.decode(Path(f"{database}.owner").read_bytes(), type=Owner)
    except (OSError, ValueError):
        return None


def refusal(database: Path) -> OwnedError:
    owner = owner_of(database)
    who = f"a {owner.kind} (process {owner.pid})" if owner else "another process"
    way = f"call it at {owner.url}, " if owner and owner.url and owner.kind == "daemon" else ""
    return OwnedError(
        f"{database} is owned by {who}. Close that owner, {way}or use another database. "
        "To share one, run `library-of-context serve` and let the others call it."
    )


class Ownership:
    """A write lock on a side file, taken through SQLite so that it works on every system."""

    def __init__(self, database: Path, kind: Kind, lock: apsw.Connection) -> None:
        self.database, self._kind, self._lock = database, kind, lock
        self._note = Path(f"{database}.owner")
        self._held = True
        self.announce()

    @classmethod
    def attempt(cls, database: Path, kind: Kind) -> "Ownership | None":
        with explained(database):
            create_private(path := Path(f"{database}.lock"))
            lock = apsw.Connection(str(path))
            try:
                lock.execute("PRAGMA journal_mode=OFF; BEGIN IMMEDIATE").fetchall()
                return cls(database, kind, lock)
            except BaseException as error:
                lock.close()
                if isinstance(error, apsw.BusyError):
                    return None
                raise

    @classmethod
    def take(cls, database: Path, kind: Kind) -> "Ownership":
        deadline = time.monotonic() + _WAIT_SECONDS
        while (ownership := cls.attempt(database, kind)) is None:
            owner = owner_of(database)
            if (owner and owner.kind not in ("command", "hook")) or time.monotonic() > deadline:
                raise refusal(database)
            time.sleep(0.05)
        return ownership

    def announce(self, url: str | None = None, token: str | None = None) -> None:
        create_private(self._note)
        self._note.write_bytes(msgspec.json.encode(Owner(self._kind, os.getpid(), url, token)))

    def release(self) -> None:
        if self._held:
            self._held = False
            self._note.unlink(missing_ok=True)
            self._lock.close()
