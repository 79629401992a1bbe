"""Statements on the file as a whole: counts, checks, exports, backups and compaction."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import apsw

from library_of_context.core.archive import BookLine, Line, UserLine
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.plain import Json
from library_of_context.core.values import ThreadKey
from library_of_context.store import rows, rules
from library_of_context.store.sqlite import books, corpora, events, slots, users
from library_of_context.store.sqlite.files import explained
from library_of_context.store.sqlite.sql import Db, all_rows
from library_of_context.store.values import Seen, ThreadChanges

_WASTE = 0.1  # of the file; rewriting it for less is not worth holding up the writers
_BACKUP_PAGES = 4096  # at a time, so that a signal can stop a backup


def counts(db: Db, collection: str) -> Json:
    found = db.execute(
        """WITH mine AS (SELECT id, kind, last_key FROM corpora WHERE collection = :name)
        SELECT (SELECT count(*) FROM books WHERE collection = :name),
            (SELECT count(*) FROM mine WHERE kind = 'history' AND last_key),
            (SELECT coalesce(sum(last_key), 0) FROM mine WHERE kind = 'history'),
            count(*) FILTER (WHERE NOT failed), count(*) FILTER (WHERE failed)
        FROM outbox WHERE corpus IN (SELECT id FROM mine) AND words_only = 0""",
        {"name": collection},
    ).get
    return dict(zip(rows.COUNTS, found, strict=True))


def problems(db: Db) -> list[str]:
    found = [line for (line,) in db.execute("PRAGMA integrity_check(20)") if line != "ok"]
    checks = {
        "events or books have lost their text": """SELECT count(*) FROM
            (SELECT slot FROM events UNION ALL SELECT slot FROM books) LEFT JOIN slots ON id = slot
            WHERE substr(data, 1, 1) IS NOT cast('[' AS BLOB)""",
        "threads have gaps in their sequence": """SELECT count(*) FROM corpora
            WHERE kind = 'history'
                AND last_key != (SELECT count(*) FROM events WHERE corpus = id)""",
    }
    return found or [
        f"{n} {what}" for what, query in checks.items() if (n := db.execute(query).get)
    ]


def _thread_lines(db: Db, key: ThreadKey) -> Iterator[Line]:
    thread = events.changes(db, key, Seen()) or ThreadChanges()
    aliases, tombstones = events.aliases(db, key), events.tombstones(db, key)
    stored = events.select(db, key, "true ORDER BY sequence")
    return rules.thread_lines(key, thread, stored, aliases, tombstones)


def _user_lines(db: Db, collection: str, user_id: str) -> Iterator[Line]:
    user = corpora.find(db, CorpusKey.of_user(collection, user_id))
    query = "SELECT name FROM corpora WHERE user = ? ORDER BY id"
    keys = [ThreadKey(collection, name) for (name,) in db.execute(query, (user,))]
    for key in keys:
        yield from _thread_lines(db, key)
    for key in keys:
        yield from map(BookLine, books.private_to(db, key) + books.copies(db, key))
    if notes := users.notes(db, collection, user_id).notes:
        yield UserLine(collection, user_id, notes)


def export(db: Db, collection: str | None, user_id: str | None) -> Iterator[Line]:
    with db:
        if collection is not None and user_id is not None:
            yield from _user_lines(db, collection, user_id)
            return
        chosen = "coalesce(collection = ?1, true)"
        threads = all_rows(  # forgotten ones too, for their tombstones
            db,
            f"""SELECT collection, name FROM corpora
                WHERE kind = 'history' AND (last_key OR state != '{{}}') AND {chosen}
            UNION SELECT collection, session_id FROM tombstones
                WHERE session_id != '' AND {chosen}""",
            (collection,),
        )
        for names in threads:
            yield from _thread_lines(db, ThreadKey(*names))
        every_book = "coalesce(books.collection = ?, true) ORDER BY key"
        yield from map(BookLine, books.select(db, every_book, collection))
        noted = f"SELECT collection, id_slot FROM corpora WHERE notes_slot AND {chosen}"
        for home, id_slot in all_rows(db, noted, (collection,)):
            name = slots.get(db, id_slot)
            yield UserLine(home, name, users.notes(db, home, name).notes)


def backup(db: Db, target: Path) -> None:
    with explained(target), closing(apsw.Connection(str(target))) as copy, db:
        all_rows(db, "SELECT count(*) FROM sqlite_schema")  # fixes the moment
        copy.pragma("journal_mode", "off")  # the file is nothing until it is whole
        with copy.backup("main", db, "main") as job:
            while not job.done:
                job.step(_BACKUP_PAGES)
        copy.pragma("journal_mode", "delete")  # one self-contained file


def compact(db: Db) -> None:
    page_size = db.pragma("page_size")
    wasted = db.execute("SELECT total(size) FROM free_slots").get
    if wasted + page_size * db.pragma("freelist_count") > _WASTE * page_size * db.pragma(
        "page_count"
    ):
        with db:
            db.execute("DELETE FROM slots WHERE id IN (SELECT slot FROM free_slots)")
            db.execute("DELETE FROM free_slots")
        db.execute("VACUUM")
