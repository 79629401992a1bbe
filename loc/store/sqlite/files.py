"""Make a file that only its owner can read, and explain a file's errors."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from library_of_context.model.errors import BusyError, LibraryError, StorageError

_RESTORE = "Restore a backup, or give another path. `library-of-context doctor` tells more."
_ADVICE: dict[type[Exception], str] = {
    apsw.FullError: "The disk is full. Free some space and try again; nothing stored is lost.",
    apsw.IOError: "The disk refused a read or write. Check its free space and try again.",
    apsw.CorruptError: f"The file is damaged. {_RESTORE}",
    apsw.NotADBError: f"The file is damaged, or is not a SQLite database. {_RESTORE}",
}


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
        cause = type(error).__name__ if str(error) == "not an error" else error  # as in a backup
        raise StorageError(f"Cannot use {path} ({cause}). {advice}") from None


def create_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
