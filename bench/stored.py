"""Read a database that nobody owns, without going through the product."""

from contextlib import closing
from pathlib import Path
from typing import Any

import apsw

from bench.places import DATABASE


def select(folder: Path, query: str) -> list[Any]:
    """Read-only, so that a crash's WAL is left for the product to recover."""
    with closing(apsw.Connection(str(folder / DATABASE), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        return db.execute(query).fetchall()


def event_ids(folder: Path) -> list[str]:
    return [name for (name,) in select(folder, "SELECT event_id FROM events")]
