"""Statements on the file as a whole: counts, checks, backups and compaction."""

from contextlib import closing
from pathlib import Path

import apsw

from library_of_context.model.plain import Json
from library_of_context.store import rows
from library_of_context.store.sqlite.files import explained
from library_of_context.store.sqlite.sql import Db, all_rows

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


def collections(db: Db) -> list[str]:
    query = "SELECT collection FROM corpora UNION SELECT collection FROM tombstones"
    return [name for (name,) in db.execute(query)]


def exported_sessions(db: Db, collection: str) -> list[str]:
    found = db.execute(
        """SELECT name FROM corpora
            WHERE (collection, kind) = (?1, 'history') AND (last_key OR state != '{}' OR user)
        UNION SELECT session_id FROM tombstones WHERE collection = ?1 AND '' != session_id""",
        (collection,),
    )
    return [name for (name,) in found]


def backup(db: Db, target: Path) -> None:
    with explained(target.parent), closing(apsw.Connection(str(target))) as copy, db:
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
