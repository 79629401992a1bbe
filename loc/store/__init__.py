"""Where everything is kept. `protocol.py` says what a store does; `sqlite` and `postgres` do it."""

from typing import TYPE_CHECKING

from library_of_context.core.errors import StorageError
from library_of_context.store.locations import Location, Server, location

if TYPE_CHECKING:  # a hook that finds a server never loads it
    from library_of_context.store.protocol import Store

__all__ = ["Location", "location", "open_store"]


def open_store(where: Location, *, read_only: bool = False) -> "Store":
    """Create or migrate the database if need be. With `read_only`, it is left as it is."""
    if not isinstance(where, Server):
        from library_of_context.store.sqlite.store import SqliteStore

        return SqliteStore(where, read_only=read_only)
    try:
        from library_of_context.store.postgres.store import PostgresStore
    except ImportError as error:
        raise StorageError(
            "PostgreSQL needs the `postgres` extra. In a clone of library-of-context, run: "
            'pip install ".[postgres]"'
        ) from error
    return PostgresStore(where, read_only=read_only)
