"""Statements on the indexing queue, on vectors, and on the models that made them.

A row is waiting, then done (and deleted) or put off for another attempt. After the last
attempt it has failed: it is quarantined, or tried now and then if the embedder itself was down.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from library_of_context.core.plain import Json
from library_of_context.core.values import ContextWatermarks
from library_of_context.store.database import Db


class Job(NamedTuple):
    text: int
    owner: int
    key: int
    attempts: int
    content: str
    is_book: bool
    uncounted: bool


def add(db: Db, text: int, owner: int, key: int) -> None:
    db.execute("INSERT INTO outbox (text, owner, key) VALUES (?, ?, ?)", (text, owner, key))


def due(db: Db, now: float, owner: int | None, most: int, most_chars: int) -> list[Job]:
    """One owner's oldest work, or else the newest of all, so that a backlog delays no live turn."""
    order = "ORDER BY text DESC" if owner is None else "AND outbox.owner = :owner ORDER BY key"
    rows = db.execute(
        f"""SELECT text, owner, key, attempts, content,
            EXISTS (SELECT 1 FROM books WHERE books.text = outbox.text),
            EXISTS (SELECT 1 FROM events
                WHERE (events.owner, sequence) = (outbox.owner, key) AND tokens IS NULL)
        FROM outbox JOIN texts ON texts.id = text WHERE due_at <= :now {order} LIMIT :most""",
        {"now": now, "owner": owner, "most": most},
    )
    jobs = []
    for row in rows:
        jobs.append(Job(*row))
        if (most_chars := most_chars - len(jobs[-1].content)) < 0:
            break
    rows.close()
    return jobs


def next_due(db: Db) -> float | None:
    at: float | None = db.execute("SELECT min(due_at) FROM outbox").get
    return at


def outlook(db: Db, owner: int | None) -> bool | None:
    """True if nothing is left, False if only failed rows are, and None while work goes on."""
    where = "true" if owner is None else "owner = :owner"
    working, any_left = db.execute(
        f"""SELECT EXISTS (SELECT 1 FROM outbox WHERE {where} AND (NOT failed OR due_at = 0)),
            EXISTS (SELECT 1 FROM outbox WHERE {where})""",
        {"owner": owner},
    ).get
    return None if working else not any_left


def finish(
    db: Db, job: Job, model: int | None, data: bytes, tokens: int | None, now: float
) -> None:
    db.execute("DELETE FROM outbox WHERE text = ?", (job.text,))
    if not db.changes():  # erased while it was being embedded
        return
    db.execute(
        """UPDATE events SET indexed_at = ?, tokens = coalesce(tokens, ?)
        WHERE (owner, sequence) = (?, ?)""",
        (now, tokens, job.owner, job.key),
    )
    if model is None:
        db.execute("UPDATE models SET complete = 0 WHERE complete")
    else:
        db.execute(
            "INSERT OR REPLACE INTO vectors (text, owner, key, model, data) VALUES (?, ?, ?, ?, ?)",
            (job.text, job.owner, job.key, model, data),
        )


def put_off(db: Db, job: Job, error: str, due_at: float | None, *, failed: bool) -> None:
    db.execute(
        """UPDATE outbox SET attempts = attempts + 1, error = ?, due_at = ?, failed = ?
        WHERE text = ?""",
        (error, due_at, failed, job.text),
    )


def resume(db: Db) -> None:
    """Make what was put off due now."""
    db.execute("UPDATE outbox SET due_at = 0 WHERE due_at > 0")


def retry(db: Db, owner: int, key: int) -> bool:
    db.execute(
        """UPDATE outbox SET attempts = 0, failed = 0, due_at = 0
        WHERE (owner, key, failed) = (?, ?, 1)""",
        (owner, key),
    )
    return bool(db.changes())


def watermarks(db: Db, owner: int, recorded: int) -> ContextWatermarks:
    first, left, failed = db.execute(
        "SELECT min(key), count(*), coalesce(sum(failed), 0) FROM outbox WHERE owner = ?", (owner,)
    ).get
    through = recorded if first is None else first - 1
    return ContextWatermarks(recorded, through, through, left - failed, failed)


def failures(db: Db, owner: int) -> list[Json]:
    rows = db.execute(
        """SELECT event_id, sequence, attempts, error FROM outbox
        JOIN events ON (events.owner, sequence) = (outbox.owner, key)
        WHERE outbox.owner = ? AND failed ORDER BY key LIMIT 100""",
        (owner,),
    )
    return [dict(zip(("event_id", "sequence", "attempts", "error"), r, strict=True)) for r in rows]


def waiting_texts(db: Db, owner: int, most: int) -> list[tuple[int, str]]:
    """The owner's texts that are not yet tried, or none if there are more than `most`."""
    query = "FROM outbox JOIN texts ON texts.id = text WHERE owner = ? AND attempts = 0 LIMIT ?"
    if db.execute(f"SELECT count(*) FROM (SELECT 1 {query})", (owner, most + 1)).get > most:
        return []
    return list(db.execute(f"SELECT key, content {query}", (owner, most)))


def vectors_after(db: Db, owner: int, model: int, seen: int) -> Iterator[tuple[Any, ...]]:
    query = "SELECT id, key, data FROM vectors WHERE owner = ? AND id > ? AND model = ? ORDER BY id"
    return db.execute(query, (owner, seen, model))


def adopt(db: Db, name: str, probe: bytes, same: Callable[[bytes], bool]) -> int:
    """The model's id. Every text that has no vectors from it is queued."""
    known: Sequence[tuple[Any, ...]] = list(
        db.execute("SELECT id, complete, probe FROM models WHERE name = ?", (name,))
    )
    model, complete = next(((i, done) for i, done, stored in known if same(stored)), (0, False))
    if not model:
        db.execute("INSERT INTO models (name, probe) VALUES (?, ?)", (name, probe))
        model = db.last_insert_rowid()
    if not complete:
        db.execute(
            """INSERT OR REPLACE INTO outbox (text, owner, key)
            SELECT * FROM (SELECT text, owner, sequence FROM events WHERE NOT forgotten
                UNION ALL SELECT text, owner, text FROM books) AS wanted
            WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE text = wanted.text AND model = ?)""",
            (model,),
        )
        db.execute("UPDATE models SET complete = (id = ?)", (model,))
    return model
