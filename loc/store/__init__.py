"""Where everything is kept. `protocol.py` says what a store does; `sqlite` and `postgres` do it."""

from library_of_context.core.errors import StorageError
from library_of_context.store.locations import Location, Server, location
from library_of_context.store.protocol import Store

__all__ = ["Location", "location", "open_store"]


def open_store(where: Location, *, read_only: bool = False) -> Store:
    """Create or migrate the database if need be. With `read_only`, it is left as it is."""
    if not isinstance(where, Server):
        from library_of_context.store.sqlite.store import SqliteStore

        return SqliteStore(where, read_only=read_only)
    try:
        from library_of_context.store.postgres.store import PostgresStore
    except ImportError as error:
        raise StorageError(
            "PostgreSQL needs its driver. Install the `postgres` extra of library-of-context."
        ) from error
    return PostgresStore(where, read_only=read_only)
