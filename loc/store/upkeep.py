"""Statements on the file as a whole: counts, checks, backups and compaction."""

from pathlib import Path

import apsw

from library_of_context.core.plain import Json
from library_of_context.store.database import Db, explained

_WASTE = 0.1  # of the file; rewriting it for less is not worth holding up the writer


def counts(db: Db, collection: str) -> Json:
    records, threads, events, pending, failed = db.execute(
        """WITH mine AS (SELECT id, kind FROM owners WHERE collection = :name)
        SELECT (SELECT count(*) FROM books WHERE collection = :name),
            (SELECT count(*) FROM mine WHERE kind = 'history'),
            (SELECT total((SELECT max(sequence) FROM events WHERE owner = id)) FROM mine),
            count(*) FILTER (WHERE NOT failed), count(*) FILTER (WHERE failed)
        FROM outbox WHERE owner IN (SELECT id FROM mine)""",
        {"name": collection},
    ).get
    return {
        "records": records,
        "threads": threads,
        "thread_events": int(events),
        "pending_embeddings": pending,
        "failed_embeddings": failed,
    }


def problems(db: Db) -> list[str]:
    found = [line for (line,) in db.execute("PRAGMA integrity_check(20)") if line != "ok"]
    checks = {
        "events or books have lost their text": """SELECT count(*) FROM
            (SELECT text FROM events UNION ALL SELECT text FROM books) LEFT JOIN texts ON id = text
            WHERE typeof(content) != 'text'""",
        "threads have gaps in their sequence": """SELECT count(*) FROM
            (SELECT 1 FROM events GROUP BY owner HAVING count(*) != max(sequence))""",
    }
    return found or [
        f"{n} {what}" for what, query in checks.items() if (n := db.execute(query).get)
    ]


def backup(db: Db, target: Path) -> None:
    with explained(target):
        copy = apsw.Connection(str(target))
        try:
            with copy.backup("main", db, "main") as job:
                job.step()
            copy.pragma("journal_mode", "delete")  # one self-contained file
        finally:
            copy.close()


def compact(db: Db) -> None:
    """Give the room of erased texts back to the disk."""
    erased = "FROM texts WHERE typeof(content) = 'blob'"
    wasted = db.execute(f"SELECT total(length(content)) + total(length(native)) {erased}").get
    if wasted > _WASTE * db.pragma("page_count") * db.pragma("page_size"):
        db.execute(f"DELETE {erased}; VACUUM")
