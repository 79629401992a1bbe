"""One process's connections to the file, and the locks that keep them safe from each other's.

SQLite's own locks can vanish at any moment (see locks.py), so each has a twin that cannot:

- While a connection is open, the database and its WAL index are held in use.
- A writer holds _WRITING alone.
- Readers share _READING. A checkpoint holds it alone, so it never overwrites what one reads.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from library_of_context import forking
from library_of_context.model.errors import ClosedError, StorageError
from library_of_context.store.sqlite.files import explained
from library_of_context.store.sqlite.locks import DATABASE_IN_USE, WAL_INDEX_IN_USE, Bytes, LockFile
from library_of_context.store.sqlite.sql import Db

_WRITING, _READING = Bytes(0x40000200, 1), Bytes(0x40000201, 1)  # just past SQLite's own
LOCK_SECONDS = 30  # the longest write of ours, a purge, takes about this for 3 GB
_FOREIGN_LOCK_MILLISECONDS = 5000  # for a program that takes SQLite's locks but not ours
_IDLE_READERS = 8  # connections that are kept open; each holds a page cache
_CHECKPOINT_PAGES = 1000  # SQLite's own default
_CHECKPOINT_SECONDS = 0.05  # how long a checkpoint waits for readers, while writers wait for it
_WAL_BYTES = 8 * 2**20  # the WAL is cut back to this after each checkpoint


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


class Connections:
    """Everything is opened when it is first needed, and again after a fork."""

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self.path, self._wal = path, Path(f"{path}-wal")
        self._on_read_only_disk = read_only and not is_writable(path)
        self._identity = _identity(path)
        self._closed = False
        self._forget_all()
        forking.holders.add(self)

    def _forget_all(self) -> None:
        self._lock = threading.RLock()
        self._in_use: list[LockFile] = []  # the first also holds the readers' lock
        self._wal_identity: tuple[int, int] | None = None
        self._idle: list[Db] = []
        self._readers = 0
        self._writer: Db | None = None
        self._writer_locks: LockFile | None = None
        self._writing = False
        self._durable = True
        self._wal_pages, self._checkpoint_at = 0, _CHECKPOINT_PAGES

    def _connect(self) -> Db:
        if self._closed:
            raise ClosedError("The library is closed. Open it again.")
        self.check_still_there()
        if self._on_read_only_disk:
            # With no WAL, SQLite would try to make one, unless told that nothing can change.
            mode = "mode=ro" if self._wal.exists() else "immutable=1"
            flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
            db = apsw.Connection(f"{self.path.as_uri()}?{mode}", flags=flags)
        else:
            db = apsw.Connection(str(self.path), flags=apsw.SQLITE_OPEN_READWRITE)
        db.set_busy_timeout(_FOREIGN_LOCK_MILLISECONDS)
        return db

    def _hold_in_use(self) -> LockFile:
        with self._lock:
            if not self._in_use:
                db = self._connect()
                held = [LockFile(self.path)]
                try:
                    held[0].take(DATABASE_IN_USE, LOCK_SECONDS, shared=True)
                    db.execute("SELECT count(*) FROM sqlite_schema").fetchall()  # opens the WAL
                    with suppress(FileNotFoundError):
                        held.append(LockFile(Path(f"{self.path}-shm")))
                        held[1].take(WAL_INDEX_IN_USE, LOCK_SECONDS, shared=True)
                except BaseException:
                    for file in held:
                        file.close()
                    db.close()
                    raise
                self._in_use, self._wal_identity = held, _identity(self._wal)
                self._idle.append(db)
            return self._in_use[0]

    def check_still_there(self) -> None:
        """A commit to a file that has lost its name would be acknowledged, and then lost."""
        if _identity(self.path) != self._identity:
            raise StorageError(
                f"{self.path} was deleted, moved or replaced while it was open, so nothing more "
                "can be stored. Close the library, put the file back, and open it again."
            )
        if self._in_use and _identity(self._wal) != self._wal_identity:
            raise StorageError(
                f"{self._wal} was deleted or replaced while it was open, so nothing more can be "
                "stored. Close every program that uses the database, which saves what it held."
            )

    @contextmanager
    def reading(self) -> Iterator[Db]:
        """A connection from a few that all actors share. Wait for no other thread meanwhile."""
        with forking.working, explained(self.path):
            with self._lock:
                locks = self._hold_in_use()
                db = self._idle.pop() if self._idle else self._connect()
                if not self._readers:
                    locks.take(_READING, LOCK_SECONDS, shared=True)
                self._readers += 1
            reusable = False  # after an error, a cursor left open would pin its snapshot
            try:
                yield db
                reusable = True
            finally:
                with self._lock:
                    if reusable and not self._closed and len(self._idle) < _IDLE_READERS:
                        self._idle.append(db)
                    else:
                        db.close(force=True)
                    self._readers -= 1
                    if not self._readers:
                        locks.release(_READING)
                        if self._closed:
                            self._close_all()

    def _open_writer(self) -> tuple[Db, LockFile]:
        if not (self._writer and self._writer_locks):
            self._hold_in_use()
            db = self._connect()
            db.pragma("synchronous", "full")
            db.pragma("fullfsync", True)  # on macOS, a plain fsync leaves data in the disk's cache
            db.pragma("secure_delete", True)
            db.pragma("journal_size_limit", _WAL_BYTES)
            db.set_wal_hook(self._count_wal_pages)  # this also turns SQLite's own checkpoints off
            db.transaction_mode = "IMMEDIATE"
            self._writer, self._durable = db, True
            self._writer_locks = LockFile(self.path, writable=True)
        return self._writer, self._writer_locks

    def _count_wal_pages(self, _db: Db, _name: str, pages: int) -> int:
        if pages < self._wal_pages:  # it has started again from its beginning
            self._checkpoint_at = _CHECKPOINT_PAGES
        self._wal_pages = pages
        return apsw.SQLITE_OK

    @contextmanager
    def writing(self, *, durable: bool = True, seconds: float = LOCK_SECONDS) -> Iterator[Db]:
        """The one connection that writes, with no transaction begun."""
        with forking.working, explained(self.path):
            db, locks = self._open_writer()
            if durable != self._durable:
                db.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}", can_cache=False)
                self._durable = durable
            locks.take(_WRITING, seconds, shared=False)
            self._writing = True
            try:
                yield db
                self.check_still_there()
                if self._wal_pages >= self._checkpoint_at:
                    self._checkpoint_at = self._wal_pages + _CHECKPOINT_PAGES
                    with suppress(apsw.Error):  # the commit stands, whatever becomes of this
                        self._checkpoint(db, locks, "PASSIVE")
            finally:
                self._writing = False
                locks.release(_WRITING)

    def _checkpoint(self, db: Db, locks: LockFile, mode: str) -> bool:
        if not locks.attempt(_READING, _CHECKPOINT_SECONDS, shared=False):
            return False
        db.set_busy_timeout(int(1000 * _CHECKPOINT_SECONDS))
        try:
            return not db.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()[0][0]
        finally:
            db.set_busy_timeout(_FOREIGN_LOCK_MILLISECONDS)
            locks.release(_READING)

    def empty_wal(self) -> bool:
        """Move the WAL into the file. False if a reader is in the way."""
        with self.writing():
            self._wal_pages, self._checkpoint_at = 0, _CHECKPOINT_PAGES
            return self._checkpoint(*self._open_writer(), "TRUNCATE")

    def _close_locks(self) -> None:
        for file in filter(None, (*self._in_use, self._writer_locks)):
            file.close()
        self._in_use, self._writer_locks = [], None

    def _close_all(self) -> None:
        """The locks go first, so that the last connection of all can remove the WAL."""
        self._close_locks()
        for db in filter(None, (*self._idle, self._writer)):
            db.close(force=True)
        self._idle, self._writer = [], None

    def before_fork(self) -> None:
        with self._lock:
            if not self._readers and not self._writing:
                self._close_all()

    def in_child(self) -> None:
        """An inherited handle would keep the parent's locks after the parent's death."""
        self._close_locks()
        self._forget_all()

    def close(self) -> None:
        with forking.working, self._lock:
            self._closed = True
            if not self._readers and not self._writing:
                self._close_all()
