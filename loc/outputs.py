"""The files that we write for users: private, whole or absent, and never one that is in use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from library_of_context.model.errors import InputError
from library_of_context.store import leaders
from library_of_context.store.locations import Location, side_path
from library_of_context.store.sqlite.locks import Bytes, LockFile

_SIDE_FILES = ("", "-wal", "-shm", "-journal", ".daemon-token")
_DRAFTS = ".library-of-context-{}.partial"
_BEING_WRITTEN = Bytes(0, 1)  # no SQLite lock is on this byte, and a backup is a database


def _in_use(database: Location) -> Iterator[Path]:
    for suffix in (
        *_SIDE_FILES,
        *(f".{name}{end}" for name in leaders.NAMES for end in ("", "-lock")),
    ):
        yield side_path(database, suffix)
    daemon = leaders.leader(database, "daemon")
    for name in (
        daemon and daemon.token_file,
        os.environ.get("LIBRARY_OF_CONTEXT_DAEMON_TOKEN_FILE"),
    ):
        if name:
            yield Path(name)


def _is_same(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def _remove_dead_drafts(folder: Path) -> None:
    """Those of commands that were killed outright. On Windows, one that is open stays."""
    for draft in folder.glob(_DRAFTS.format("*")):
        with suppress(OSError):
            lock = LockFile(draft, writable=True)
            is_dead = lock.attempt(_BEING_WRITTEN, 0, shared=False)
            lock.close()
            if is_dead:
                draft.unlink()


@contextmanager
def private_file(database: Location, target: Path) -> Iterator[Path]:
    """A file that only its owner can read, and that takes the target's place when it is whole."""
    if any(_is_same(target, own) for own in _in_use(database)):
        raise InputError("That path is the database's own, or its daemon's token. Give another.")
    if target.exists() and not target.is_file():  # such as /dev/null, which would be replaced
        raise InputError(f"{target} is not a regular file. Give the path of a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_dead_drafts(target.parent)
    draft = target.with_name(_DRAFTS.format(os.urandom(8).hex()))
    try:
        draft.touch(mode=0o600, exist_ok=False)
        lock = LockFile(draft, writable=True)
        try:
            lock.take(_BEING_WRITTEN, 1, shared=False)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
        finally:
            lock.close()
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
