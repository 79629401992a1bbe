"""Create a file, refuse one that is not ours, and bring an earlier format up to date."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path

import apsw

from library_of_context.model.errors import StorageError
from library_of_context.model.events import session_digest
from library_of_context.store.rules import derived
from library_of_context.store.sqlite import format_1
from library_of_context.store.sqlite.connections import LOCK_SECONDS, Connections
from library_of_context.store.sqlite.files import create_private
from library_of_context.store.sqlite.locks import Bytes, LockFile
from library_of_context.store.sqlite.sql import Db, all_rows
from library_of_context.store.statements import Statements

FORMAT = 3
_APPLICATION_ID = int.from_bytes(b"LoCx")
_CREATING = Bytes(0x40000202, 1)  # beside the bytes of connections.py
_MIGRATION_SECONDS = 3600  # how long to wait while another process migrates a large file


def format_of(db: Db, path: Path) -> int:
    """0 for an empty file. One that is not ours, or too new, is refused before any write."""
    version, application, tables = db.execute(
        """SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_user_version, pragma_application_id"""
    ).get
    if application != _APPLICATION_ID and (version or tables):
        raise StorageError(
            f"{path} belongs to another program and was left alone. Give another path."
        )
    if version > FORMAT:
        raise StorageError(
            f"{path} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade library-of-context; the file was left alone."
        )
    return int(version)


def _use_wal(path: Path) -> int:
    """Returns the format. Changing the journal needs the file to itself, so it comes first."""
    with closing(LockFile(path, writable=True)) as locks:
        locks.take(_CREATING, LOCK_SECONDS, shared=False)
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)) as db:
            db.set_busy_timeout(1000 * LOCK_SECONDS)
            found = format_of(db, path)
            for name in path, Path(f"{path}-wal"), Path(f"{path}-shm"):
                with suppress(FileNotFoundError):
                    name.chmod(name.stat().st_mode & 0o700)
            db.pragma("journal_mode", "wal")
    return found


def open_current(path: Path, sql: Statements[Db]) -> Connections:
    """Many processes may do this at once. One of them migrates, in one transaction."""
    create_private(path)
    found = _use_wal(path)
    connections = Connections(path, read_only=False)
    try:
        if found < FORMAT:
            with connections.writing(seconds=_MIGRATION_SECONDS) as db:
                _migrate(db, path, sql)
    except BaseException:
        connections.close()
        raise
    return connections


def _migrate(db: Db, path: Path, sql: Statements[Db]) -> None:
    format_2, format_3 = (
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("schema.sql", "format_3.sql")
    )
    with ExitStack() as until_committed, db:
        found = format_of(db, path)
        if found == 0:
            db.execute(format_2 + format_3)
        elif found == 1:
            until_committed.enter_context(format_1.out_of_use(path))
            format_1.migrate(db, format_2 + format_3)
        elif found == 2:
            db.execute(format_3)
        if 0 < found < FORMAT:
            threads = all_rows(db, "SELECT name, id FROM corpora WHERE kind = 'history'")
            digests = [(session_digest(name), corpus) for name, corpus in threads]
            db.executemany("UPDATE corpora SET digest = ? WHERE id = ?", digests)
            derived.link_everything(sql, db)
        db.pragma("application_id", _APPLICATION_ID)
        db.pragma("user_version", FORMAT)
