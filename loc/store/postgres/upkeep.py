"""Statements on the database as a whole: counts, checks, exports and vacuuming."""

from collections.abc import Iterator

from library_of_context.core.archive import BookLine, Line, UserLine
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.events import Event
from library_of_context.core.plain import Json
from library_of_context.core.values import ThreadKey
from library_of_context.store import rows, rules
from library_of_context.store.postgres import books, events, users
from library_of_context.store.postgres.corpora import digest, place
from library_of_context.store.postgres.sql import SCHEMA, Db, decoded
from library_of_context.store.values import Seen, ThreadChanges

_READ_TOGETHER = 256  # events or books


def counts(db: Db, collection: str) -> Json:
    found = db.row(
        """SELECT * FROM (SELECT count(*) FROM @books WHERE collection = $1) AS records,
            (SELECT count(*), coalesce(sum(last_key), 0)::bigint FROM @corpora
                WHERE collection = $1 AND kind = 'history' AND last_key > 0) AS threads,
            (SELECT count(*) FILTER (WHERE NOT failed), count(*) FILTER (WHERE failed) FROM @outbox
                WHERE collection = $1 AND NOT words_only) AS jobs""",
        digest(collection),
    )
    return dict(zip(rows.COUNTS, found, strict=True))


def problems(db: Db) -> list[str]:
    (gaps,) = db.row(
        """SELECT count(*) FROM @corpora c WHERE kind = 'history' AND last_key != (
            SELECT count(*) FROM @events WHERE (collection, corpus) = (c.collection, c.corpus))"""
    )
    return [f"{gaps} threads have gaps in their sequence"] if gaps else []


def _thread_lines(db: Db, key: ThreadKey) -> Iterator[Line]:
    thread = events.changes(db, key, Seen()) or ThreadChanges()

    def stored() -> Iterator[Event]:
        for first in range(1, thread.length + 1, _READ_TOGETHER):
            yield from events.by_sequence(db, key, range(first, first + _READ_TOGETHER))

    aliases, tombstones = events.aliases(db, key), events.tombstones(db, key)
    return rules.thread_lines(key, thread, stored(), aliases, tombstones)


def _user_lines(db: Db, collection: str, user_id: str) -> Iterator[Line]:
    query = "SELECT name FROM @corpora WHERE collection = $1 AND of_user = $2 ORDER BY updated_at"
    names = db.column(query, *place(CorpusKey.of_user(collection, user_id)))
    keys = [ThreadKey(collection, name) for name in decoded(names)]
    for key in keys:
        yield from _thread_lines(db, key)
    for key in keys:
        yield from map(BookLine, books.private_to(db, key) + books.copies(db, key))
    if notes := users.notes(db, collection, user_id).notes:
        yield UserLine(collection, user_id, notes)


def _book_lines(db: Db, collection: str) -> Iterator[Line]:
    after, page = 0, f"key > $2 ORDER BY key LIMIT {_READ_TOGETHER}"
    while some := books.select(db, page, digest(collection), after):
        yield from map(BookLine, some)
        after = some[-1].key


def _everything_in(db: Db, collections: list[str]) -> Iterator[Line]:
    threads = """SELECT name FROM @corpora WHERE collection = $1 AND kind = 'history'
        AND (last_key > 0 OR state != '{}' OR EXISTS (SELECT FROM @tombstones
            WHERE collection = $1 AND corpus = corpora.corpus))
        ORDER BY name"""
    noted = """SELECT name, notes FROM @corpora WHERE collection = $1 AND notes IS NOT NULL
        ORDER BY name"""
    for collection in collections:
        for name in db.column(threads, digest(collection)):
            yield from _thread_lines(db, ThreadKey(collection, name.decode()))
    for collection in collections:
        yield from _book_lines(db, collection)
    for collection in collections:
        for name, notes in db.rows(noted, digest(collection)):
            yield UserLine(collection, name.decode(), rows.decode_notes(notes))


def export(db: Db, collection: str | None, user_id: str | None) -> Iterator[Line]:
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    if collection is None:
        every = db.column("SELECT DISTINCT collection_name FROM @corpora ORDER BY 1")
        yield from _everything_in(db, decoded(every))
    elif user_id is None:
        yield from _everything_in(db, [collection])
    else:
        yield from _user_lines(db, collection, user_id)
    db.run("COMMIT")


def compact(db: Db) -> None:
    """Let the server use the room of deleted rows again. Readers and writers go on meanwhile."""
    tables = db.column("SELECT tablename::text FROM pg_tables WHERE schemaname = $1", SCHEMA)
    db.run(f"VACUUM (SKIP_LOCKED) {', '.join(f'@{table}' for table in tables)}")
