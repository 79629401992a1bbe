"""The one family of errors. Each says whose fault it is by its HTTP status."""


class LibraryError(Exception):
    """Base of every error that the library raises on purpose."""

    status = 500

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


class InputError(LibraryError, ValueError):
    """The call is wrong as it stands. Nothing was stored."""

    status = 400


class BudgetError(InputError):
    """What must be sent is larger than its budget."""


class OtherUserError(InputError):
    """The thread belongs to a user whom the call does not name."""


class NotFoundError(LibraryError, KeyError):
    status = 404


class AccessError(LibraryError, PermissionError):
    status = 403


class BusyError(LibraryError, RuntimeError):
    """Too much work is waiting, or an actor is restarting. The same call may be sent again."""

    status = 503


class StaleError(BusyError):
    """Another process has changed what this was based on. Read it again, and repeat."""


class DeadlineError(LibraryError, TimeoutError):
    """No answer came in time. A write may still complete, so retry it under the same id."""

    status = 503


class ClosedError(LibraryError, RuntimeError):
    status = 503


class StorageError(LibraryError, RuntimeError):
    """The database cannot be opened, read or written."""

    status = 507


class EmbedderError(LibraryError, RuntimeError):
    """The embedder failed. Its text never quotes what was being embedded."""


_KINDS: list[type[LibraryError]] = [
    BudgetError,
    OtherUserError,
    StaleError,
    *LibraryError.__subclasses__(),
]
BY_NAME = {kind.__name__: kind for kind in _KINDS}
ERROR_HEADER = "X-Library-Error"  # in which the daemon gives an error's name
