"""apsw's calls, with the types that the statements here rely on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import apsw
import msgspec

Db = apsw.Connection
LISTED = "IN (SELECT value FROM json_each(?))"  # with `as_json` of a list as its value


def all_rows(db: Db, query: str, values: Any = ()) -> list[Any]:
    return db.execute(query, values).fetchall()


@contextmanager
def transaction(db: Db) -> Iterator[None]:
    """Reads in it see one moment, and writes in it stand or fall together."""
    with db:
        yield


def as_json(value: Any) -> str:
    """For `json_each`, and for columns that hold no text of the user's."""
    return msgspec.json.encode(value).decode()
