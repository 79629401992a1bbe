"""Where everything is kept. `protocol.py` says what a store does; `sqlite` is one."""

import os
from pathlib import Path

from library_of_context.core.errors import InputError
from library_of_context.store.protocol import Store

Location = Path


def location(given: str | os.PathLike[str]) -> Location:
    if not isinstance(given, str | os.PathLike) or str(given).strip() in ("", ":memory:"):
        raise InputError("The database must be a file, so that events are durable. Give a path.")
    return Path(given).expanduser().resolve()


def open_store(where: Location, *, read_only: bool = False) -> Store:
    """Create or migrate the database if need be. With `read_only`, it is left as it is."""
    from library_of_context.store.sqlite.store import SqliteStore

    return SqliteStore(where, read_only=read_only)
