"""Statements on the links from sources to what was derived from them, and on their tombstones."""

from collections.abc import Sequence

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.values import ThreadKey
from library_of_context.store.sqlite import corpora
from library_of_context.store.sqlite.sql import LISTED, Db, all_rows, as_json

_LINK = "INSERT OR IGNORE INTO derived (collection, source, corpus, key) VALUES (?, ?, ?, ?)"
_OF_SOURCES = f"collection = ? AND source {LISTED}"
_OF_THE_COLLECTION = "(collection, session_id) = (?, '')"


def link_books(db: Db, collection: str, links: Sequence[tuple[int, int]]) -> None:
    db.executemany(_LINK, [(collection, mark, 0, key) for mark, key in links])


def link_events(db: Db, key: ThreadKey, links: Sequence[tuple[int, int]]) -> None:
    corpus = corpora.ensure(db, CorpusKey.of_thread(key))
    db.executemany(_LINK, [(key.collection, mark, corpus, sequence) for mark, sequence in links])


def unlink_events(db: Db, key: ThreadKey, sequences: Sequence[int] | None) -> None:
    query, values = f"DELETE FROM derived WHERE corpus = {corpora.ID_OF}", CorpusKey.of_thread(key)
    if sequences is None:
        db.execute(query, values)
    else:
        db.execute(f"{query} AND key {LISTED}", (*values, as_json(sequences)))


def follow(db: Db, collection: str, marks: Sequence[int]) -> list[int]:
    values = collection, as_json(marks)
    books = all_rows(
        db, f"DELETE FROM derived WHERE {_OF_SOURCES} AND NOT corpus RETURNING key", values
    )
    db.execute(f"UPDATE derived SET due = 1 WHERE {_OF_SOURCES}", values)
    return [key for (key,) in books]


def due(db: Db, most: int) -> list[tuple[ThreadKey, int]]:
    found = db.execute(
        """SELECT derived.collection, name, key FROM derived INDEXED BY derived_due
        JOIN corpora ON id = corpus WHERE due LIMIT ?""",
        (most,),
    )
    return [(ThreadKey(collection, name), sequence) for collection, name, sequence in found]


def add_tombstones(db: Db, collection: str, tombstones: Sequence[tuple[int, int]]) -> None:
    db.executemany(
        """INSERT INTO tombstones VALUES (?, '', ?, ?)
        ON CONFLICT DO UPDATE SET times = max(times, excluded.times)""",
        [(collection, *tombstone) for tombstone in tombstones],
    )


def remove_tombstones(db: Db, collection: str, marks: Sequence[int]) -> None:
    query = f"DELETE FROM tombstones WHERE {_OF_THE_COLLECTION} AND mark {LISTED}"
    db.execute(query, (collection, as_json(marks)))


def tombstones_among(db: Db, collection: str, marks: Sequence[int]) -> dict[int, int]:
    query = f"SELECT mark, times FROM tombstones WHERE {_OF_THE_COLLECTION} AND mark {LISTED}"
    return dict(db.execute(query, (collection, as_json(marks))))


def tombstones(db: Db, collection: str) -> list[tuple[int, int]]:
    query = f"SELECT mark, times FROM tombstones WHERE {_OF_THE_COLLECTION}"
    return list(db.execute(query, (collection,)))
