"""File locks that survive a program's reading its own database.

SQLite uses POSIX locks, and closing any handle on a file drops all of a process's POSIX locks on
it (sqlite.org/howtocorrupt.html, 2.2). An agent with a file tool does just that. Another process
then believes that it is alone, deletes the WAL, and all later commits go to a file with no name.

Open-file-description locks belong to one handle, so they do not have this flaw, and they conflict
with POSIX locks as those do with each other. Windows locks belong to a handle already.
"""

import os
import struct
import sys
import time
from pathlib import Path
from typing import NamedTuple

from library_of_context.model.errors import BusyError

_FIRST_PAUSE_SECONDS = 0.0001  # a commit takes a few times this
_LONGEST_PAUSE_SECONDS = 0.002  # short enough that a waiter is not passed over for long
_BACKOFF = 1.5  # each pause is this many times the last
_MACOS_OFD_SETLK = 90  # from <sys/fcntl.h>; older Pythons do not name it


class Bytes(NamedTuple):
    start: int
    length: int


# SQLite's own places (os.h and os_unix.c). While anyone shares them, no connection deletes the
# WAL or resets its index.
DATABASE_IN_USE = Bytes(0x40000002, 510)
WAL_INDEX_IN_USE = Bytes(128, 1)


class LockFile:
    """One handle on a file, and the locks that are held through it."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._path = path
        self._handle = os.open(path, os.O_RDWR if writable else os.O_RDONLY)

    if sys.platform == "win32":

        def _set(self, kind: str, place: Bytes) -> None:
            """SQLite's own locks are enough here."""

    else:

        def _set(self, kind: str, place: Bytes) -> None:
            import fcntl

            mode = getattr(fcntl, kind)
            if sys.platform == "darwin":
                request = struct.pack("qqihh", *place, 0, mode, os.SEEK_SET)
                fcntl.fcntl(self._handle, _MACOS_OFD_SETLK, request)
            else:
                request = struct.pack("hhqqi4x", mode, os.SEEK_SET, *place, 0)
                fcntl.fcntl(self._handle, fcntl.F_OFD_SETLK, request)

    def attempt(self, place: Bytes, seconds: float, *, shared: bool) -> bool:
        """Whether the lock was taken in time. It polls, as a blocking call has no deadline."""
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
        while True:
            try:
                self._set("F_RDLCK" if shared else "F_WRLCK", place)
            except (BlockingIOError, PermissionError):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(pause)
                pause = min(_BACKOFF * pause, _LONGEST_PAUSE_SECONDS)
            else:
                return True

    def take(self, place: Bytes, seconds: float, *, shared: bool) -> None:
        if not self.attempt(place, seconds, shared=shared):
            raise BusyError(f"Another program has locked {self._path}. Close it, or try again.")

    def release(self, place: Bytes) -> None:
        self._set("F_UNLCK", place)

    def close(self) -> None:
        """This releases its locks."""
        os.close(self._handle)
