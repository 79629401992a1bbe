"""Statements on the links from sources to what was derived from them, and on their tombstones."""

from collections.abc import Sequence

from library_of_context.model.values import ThreadKey
from library_of_context.store.postgres.corpora import AT, Place, listed, place, project
from library_of_context.store.postgres.sql import Db, decoded, looked_up

_OF_SOURCES = "collection = $1 AND source = ANY($3::bigint[])"


def _columns(pairs: Sequence[tuple[int, int]]) -> tuple[list[int], list[int]]:
    return [first for first, _ in pairs], [second for _, second in pairs]


def _link(db: Db, at: Place, links: Sequence[tuple[int, int]]) -> None:
    db.run(
        """INSERT INTO @derived (collection, corpus, source, key)
        SELECT $1, $2, * FROM unnest($3::bigint[], $4::bigint[]) ON CONFLICT DO NOTHING""",
        *(*at, *_columns(links)),
    )


def link_books(db: Db, collection: str, links: Sequence[tuple[int, int]]) -> None:
    _link(db, place(project(collection)), links)


def link_events(db: Db, key: ThreadKey, links: Sequence[tuple[int, int]]) -> None:
    _link(db, place(key), links)


def unlink_events(db: Db, key: ThreadKey, sequences: Sequence[int] | None) -> None:
    db.run(
        """DELETE FROM @derived WHERE collection = $1 AND corpus || '' = $2
            AND coalesce(key = ANY($3::bigint[]), true)""",
        *(*place(key), None if sequences is None else list(sequences)),
    )


def follow(db: Db, collection: str, marks: Sequence[int]) -> list[int]:
    values = *place(project(collection)), list(marks)
    db.run(f"UPDATE @derived SET due = true WHERE {_OF_SOURCES} AND corpus != $2", *values)
    query = f"DELETE FROM @derived WHERE {_OF_SOURCES} AND corpus = $2 RETURNING key"
    return db.column(query, *values)


def due(db: Db, most: int) -> list[tuple[ThreadKey, int]]:
    thread = looked_up("corpora", "collection, corpus", "d.collection, d.corpus")
    query = f"SELECT collection_name, name, key FROM @derived d, {thread} WHERE due LIMIT $1"
    return [(ThreadKey(*decoded(names)), key) for *names, key in db.rows(query, most)]


def add_tombstones(db: Db, collection: str, tombstones: Sequence[tuple[int, int]]) -> None:
    db.run(
        """INSERT INTO @tombstones SELECT $1, $2, * FROM unnest($3::bigint[], $4::bigint[])
        ON CONFLICT (collection, corpus, mark)
        DO UPDATE SET times = greatest(tombstones.times, excluded.times)""",
        *(*place(project(collection)), *_columns([*dict(tombstones).items()])),
    )


def remove_tombstones(db: Db, collection: str, marks: Sequence[int]) -> None:
    query = f"DELETE FROM @tombstones WHERE {listed('tombstones', 'mark')}"
    db.run(query, *place(project(collection)), list(marks))


def tombstones_among(db: Db, collection: str, marks: Sequence[int]) -> dict[int, int]:
    query = f"SELECT mark, times FROM @tombstones WHERE {listed('tombstones', 'mark')}"
    return dict(db.rows(query, *place(project(collection)), list(marks)))


def tombstones(db: Db, collection: str) -> list[tuple[int, int]]:
    query = f"SELECT mark, times FROM @tombstones WHERE {AT} ORDER BY mark"
    return db.rows(query, *place(project(collection)))
