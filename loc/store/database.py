"""Open the SQLite file, migrate it, lend connections, and say what went wrong in plain words."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from library_of_context.core.errors import BusyError, InputError, LibraryError, StorageError

Db = apsw.Connection
APPLICATION_ID = int.from_bytes(b"LoCx")
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
_BUSY_MILLISECONDS = 5000
_IDLE_READERS = 8
_WAL_BYTES = 8 * 2**20  # the WAL is cut back to this after each checkpoint
_RESTORE = "Restore a backup, or give another path. `library-of-context doctor` tells more."
_ADVICE: dict[type[Exception], str] = {
    apsw.FullError: "The disk is full. Free some space and try again; nothing stored is lost.",
    apsw.IOError: "The disk refused a read or write. Check its free space and try again.",
    apsw.CorruptError: f"The file is damaged. {_RESTORE}",
    apsw.NotADBError: f"The file is damaged, or is not a SQLite database. {_RESTORE}",
}


def database_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or str(path).strip() in ("", ":memory:"):
        raise InputError("The database must be a file, so that events are durable. Give a path.")
    return Path(path).expanduser().resolve()


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except apsw.BusyError:
        raise BusyError(f"Another program has locked {path}. Close it, or try again.") from None
    except (LibraryError, apsw.ConstraintError, apsw.SQLError, apsw.MisuseError):
        raise  # not the file's fault
    except (apsw.Error, OSError) as error:
        advice = _ADVICE.get(type(error), "Check that the file and its folder can be written.")
        raise StorageError(f"Cannot use {path} ({error}). {advice}") from None


def create_private(path: Path) -> None:
    """Never open a file that exists: closing it would drop this process's locks on it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)


def _connect(path: Path) -> Db:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
    db.set_busy_timeout(_BUSY_MILLISECONDS)
    return db


def _format_of(db: Db, path: Path, newest: int) -> int:
    """0 for an empty file. One that is not ours, or too new, is refused before any write."""
    version = int(db.pragma("user_version"))
    empty = not db.execute("SELECT count(*) FROM sqlite_schema").get
    if db.pragma("application_id") != APPLICATION_ID and (version or not empty):
        raise StorageError(
            f"{path} belongs to another program and was left alone. Give another path."
        )
    if version > newest:
        raise StorageError(
            f"{path} has format {version}, and this release reads up to {newest}. "
            "Upgrade library-of-context; the file was left alone."
        )
    return version


def open_for_writing(path: Path, migrations: Sequence[Path] = MIGRATIONS) -> Db:
    """Create or migrate the file. Only its owner may call this."""
    with explained(path):
        create_private(path)
        db = _connect(path)
        try:
            version = _format_of(db, path, len(migrations))
            for name in (path, f"{path}-wal", f"{path}-shm"):
                with suppress(FileNotFoundError):
                    Path(name).chmod(Path(name).stat().st_mode & 0o700)
            db.pragma("journal_mode", "wal")
            db.pragma("synchronous", "full")
            db.pragma("secure_delete", True)
            db.pragma("journal_size_limit", _WAL_BYTES)
            db.transaction_mode = "IMMEDIATE"
            with db:
                for number, script in enumerate(migrations[version:], version + 1):
                    db.execute(script.read_text(encoding="utf-8"))
                    db.pragma("application_id", APPLICATION_ID)
                    db.pragma("user_version", number)
        except BaseException:
            db.close()
            raise
        return db


def truncate_wal(db: Db) -> bool:
    """Move the WAL into the file and empty it. False if a reader is in the way."""
    db.set_busy_timeout(50)
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    finally:
        db.set_busy_timeout(_BUSY_MILLISECONDS)


class Readers:
    """A few connections that all actors share, so that open files do not grow with threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[Db] | None = []
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self) -> Iterator[Db]:
        with explained(self.path):
            with self._lock:
                db = self._idle.pop() if self._idle else None
            if db is None:
                db = _connect(self.path)
                db.pragma("query_only", True)
            try:
                yield db
            except BaseException:
                db.close(force=True)  # a cursor left open would pin its snapshot
                raise
            with self._lock:
                if self._idle is not None and len(self._idle) < _IDLE_READERS:
                    self._idle.append(db)
                    return
            db.close()

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, None
        for db in idle or ():
            db.close()


@contextmanager
def snapshot(path: Path) -> Iterator[Db]:
    """A steady view of the file for a reader that need not own it."""
    if not path.is_file():
        raise StorageError(f"There is no database at {path}. Check `--db`.")
    readers = Readers(path)
    try:
        with readers() as db, db:
            if _format_of(db, path, len(MIGRATIONS)) < len(MIGRATIONS):
                raise StorageError(
                    f"{path} needs upgrading. Run `library-of-context doctor` on it."
                )
            yield db
    finally:
        readers.close()
