"""Open the database at a location."""

from library_of_context.model.errors import StorageError
from library_of_context.store.locations import Location, Server
from library_of_context.store.sqlite.database import Sqlite
from library_of_context.store.store import Store


def open_store(where: Location, *, read_only: bool = False) -> Store:
    """Create or migrate the database if need be. With `read_only`, it is left as it is."""
    if not isinstance(where, Server):
        return Store(Sqlite(where, read_only=read_only))
    try:
        from library_of_context.store.postgres.database import Postgres
    except ImportError as error:
        raise StorageError(
            "PostgreSQL needs the `postgres` extra. In a clone of library-of-context, run: "
            'pip install ".[postgres]"'
        ) from error
    return Store(Postgres(where, read_only=read_only))
