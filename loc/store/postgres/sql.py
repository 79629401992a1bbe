"""psycopg's calls, as the statements here use them.

A statement names our tables as `@events`, because a pooler gives no way to set a search path. Its
values are `$1`, `$2` and so on. They are sent apart from it, so that a statement in the server's
log shows no one's text.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import msgspec
import psycopg

SCHEMA = "library_of_context"
NOW = "date_part('epoch', statement_timestamp())"  # machines' clocks differ, so the server's counts
Connection = psycopg.Connection[Any]


@cache
def qualified(statement: str) -> bytes:
    return statement.replace("@", f"{SCHEMA}.").encode()


def looked_up(table: str, columns: str, values: str) -> str:
    """A table to join by its key. OFFSET keeps the planner from turning the join around."""
    return f"LATERAL (SELECT * FROM @{table} WHERE ({columns}) = ({values}) OFFSET 0) AS {table}"


def each_of(keys: str, table: str, where: str, row: str = "ctid") -> str:
    """A condition for the rows of a list of keys. `where` finds the one with the key `wanted`.

    For `key = ANY(list)` the planner may read a whole thread, which it takes to be short. `ctid`
    is where a row lies, so it serves only for rows that no other transaction can be changing.
    """
    found = f"SELECT (SELECT {row} FROM @{table} WHERE {where}) FROM unnest({keys}) AS wanted"
    return f"{table}.{row} = ANY(array({found}))"


class Db:
    """A connection. In a pipeline, statements are sent off, and only `wait` takes a round trip."""

    def __init__(self, connection: Connection, pipeline: psycopg.Pipeline | None = None) -> None:
        self._connection, self._pipeline = connection, pipeline
        self.has_waited = False

    def run(self, statement: str, *values: Any) -> psycopg.RawCursor[Any]:
        cursor = psycopg.RawCursor(self._connection)
        return cursor.execute(qualified(statement), values, binary=True)

    def wait(self) -> None:
        if self._pipeline:
            self._pipeline.sync()
        self.has_waited = True

    def rows(self, statement: str, *values: Any) -> list[Any]:
        cursor = self.run(statement, *values)
        self.wait()
        return cursor.fetchall()

    def row(self, statement: str, *values: Any) -> Any:
        """The first, or None."""
        return next(iter(self.rows(statement, *values)), None)

    def column(self, statement: str, *values: Any) -> list[Any]:
        return [value for (value,) in self.rows(statement, *values)]


def as_json(records: Iterable[Mapping[str, Any]]) -> str:
    """Many rows as one value, for `json_to_recordset` and `json_populate_recordset`."""
    return msgspec.json.encode(
        [
            {name: f"\\x{v.hex()}" if isinstance(v, bytes) else v for name, v in record.items()}
            for record in records
        ]
    ).decode()


def encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def decoded(values: Iterable[Any]) -> list[Any]:
    """A row with its `bytea` columns as text."""
    return [value.decode() if isinstance(value, bytes) else value for value in values]
