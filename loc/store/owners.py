"""Threads and shelves: the things that own texts."""

from typing import Any

import msgspec

from library_of_context.core.plain import Json
from library_of_context.store.database import Db

HISTORY = "history"


def find(db: Db, collection: str, kind: str, name: str) -> int | None:
    found: int | None = db.execute(
        "SELECT id FROM owners WHERE (collection, kind, name) = (?, ?, ?)", (collection, kind, name)
    ).get
    return found


def ensure(db: Db, collection: str, kind: str, name: str) -> int:
    if (found := find(db, collection, kind, name)) is not None:
        return found
    db.execute(
        "INSERT INTO owners (collection, kind, name) VALUES (?, ?, ?)", (collection, kind, name)
    )
    return db.last_insert_rowid()


def to_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def add_text(db: Db, content: str, metadata: Json | None = None, native: Json | None = None) -> int:
    db.execute(
        "INSERT INTO texts (content, metadata, native) VALUES (?, ?, ?)",
        (content, to_json(metadata) if metadata else None, to_json(native) if native else None),
    )
    return db.last_insert_rowid()
