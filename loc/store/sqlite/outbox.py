"""Statements on the outbox, on vectors, and on the models that made them.

A job is due when `due_at` has passed. From there:

    leased      `worker` is set, and `due_at` is the end of the lease
    done        the row is deleted
    words only  done by a worker with no model, and due for one that has the current model
    put off     `due_at` is the next attempt
    failed      as put off if the embedder was down; else `due_at` is NULL until it is retried
"""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StaleError
from library_of_context.model.plain import Json
from library_of_context.model.values import ContextWatermarks, ThreadKey
from library_of_context.store import computed, rows, writes
from library_of_context.store.sqlite import corpora
from library_of_context.store.sqlite.corpora import ID_OF, names
from library_of_context.store.sqlite.sql import LISTED, Db, as_json
from library_of_context.store.values import Backlog, Job, StoredModel

_DUE = """SELECT outbox.id, corpora.collection, attempts, data, coalesce(role, ''),
        role IS NOT NULL AND events.tokens IS NULL
    FROM outbox CROSS JOIN corpora ON corpora.id = outbox.corpus
        LEFT JOIN events ON (events.corpus, sequence) = (outbox.corpus, outbox.key)
        LEFT JOIN books ON (books.corpus, books.key) = (outbox.corpus, outbox.key)
        CROSS JOIN slots ON slots.id = coalesce(events.slot, books.slot)
    WHERE due_at <= ? AND words_only IN (0, ?)"""


def add(db: Db, corpus: int, keys: Sequence[int]) -> None:
    query = "INSERT INTO outbox (corpus, key) SELECT ?, value FROM json_each(?)"
    db.execute(query, (corpus, as_json(keys)))


def drop(db: Db, corpus: CorpusKey, keys: Sequence[int]) -> None:
    texts, values = f"corpus = {ID_OF} AND key {LISTED}", (*names(corpus), as_json(keys))
    db.execute(f"DELETE FROM outbox WHERE {texts} AND words_only IN (0, 1)", values)
    db.execute(f"DELETE FROM vectors WHERE {texts}", values)


def _current_model(db: Db) -> int | None:
    model: int | None = db.execute("SELECT id FROM models WHERE current").get
    return model


def models(db: Db) -> list[StoredModel]:
    found = db.execute("SELECT id, name, probe, current FROM models ORDER BY id")
    return [
        StoredModel(number, name, probe, bool(current)) for number, name, probe, current in found
    ]


def adopt_model(db: Db, write: writes.AdoptModel) -> int:
    if db.execute("SELECT count(*) FROM models").get != write.known:
        raise StaleError("Another process has added a model.")
    if (model := write.id) is None:
        db.execute("INSERT INTO models (name, probe) VALUES (?, ?)", (write.name, write.probe))
        model = db.last_insert_rowid()
    if model != _current_model(db):
        db.execute("DELETE FROM outbox")  # what the last model failed on is due again as well
        db.execute(
            """INSERT INTO outbox (corpus, key)
            SELECT * FROM (SELECT corpus, sequence AS key FROM events WHERE NOT forgotten
                UNION ALL SELECT corpus, key FROM books) AS wanted
            WHERE NOT EXISTS (SELECT 1 FROM vectors
                WHERE (corpus, key, model) = (wanted.corpus, wanted.key, ?))""",
            (model,),
        )
        db.execute("UPDATE models SET current = (id = ?)", (model,))
    db.execute("UPDATE outbox SET words_only = 0 WHERE words_only")
    return model


def lease_jobs(db: Db, write: writes.LeaseJobs) -> list[Job] | None:
    if write.model and write.model != _current_model(db):
        return None
    now = time.time()
    values: tuple[object, ...] = now, bool(write.model)
    if write.corpus:
        due = f"{_DUE} AND outbox.corpus = {ID_OF} ORDER BY words_only, outbox.key"
        values += names(write.corpus)
    else:
        due = f"{_DUE} ORDER BY outbox.id DESC"
    jobs, room = [], write.most_chars
    with closing(db.execute(f"{due} LIMIT ?", (*values, write.most))) as found:
        for job, collection, attempts, data, role, uncounted in found:
            jobs.append(Job(job, collection, attempts, rows.content(data), role, bool(uncounted)))
            if (room := room - len(jobs[-1].content)) < 0:
                break
    db.execute(
        "UPDATE outbox SET worker = ?, due_at = ? WHERE id IN (SELECT value FROM json_each(?))",
        (write.worker, now + write.seconds, as_json([job.id for job in jobs])),
    )
    return jobs


def renew_leases(db: Db, write: writes.RenewLeases) -> None:
    held = (write.worker, time.time() + write.seconds) if write.seconds else (None, 0)
    db.execute(
        """UPDATE outbox SET worker = ?, due_at = ?
        WHERE worker = ? AND id IN (SELECT value FROM json_each(?))""",
        (*held, write.worker, as_json([job.id for job in write.jobs])),
    )


def finish_jobs(db: Db, write: writes.FinishJobs) -> None:
    current = _current_model(db)
    if write.model and write.model != current:
        ids = [(done.job.id,) for done in write.done]
        db.executemany("UPDATE outbox SET worker = NULL, due_at = 0 WHERE id = ?", ids)
        return
    settle = "DELETE FROM outbox"
    if current and not write.model:
        settle = "UPDATE outbox SET words_only = 1, worker = NULL, due_at = 0, failed = 0"
    embedded: dict[int, list[int]] = {}
    last_vector = 0
    for job, vectors, tokens in write.done:
        place = db.execute(f"{settle} WHERE id = ? RETURNING corpus, key", (job.id,)).get
        if place is None:  # erased while it was being embedded
            continue
        of_user: Any = db.execute(
            """UPDATE events SET indexed_at = ?, tokens = coalesce(tokens, ?)
            WHERE (corpus, sequence) = (?, ?) RETURNING user, user_key""",
            (write.now, tokens, *place),
        ).get or (None, None)
        if write.model:
            db.execute(
                """INSERT OR REPLACE INTO vectors (corpus, key, user, user_key, model, data)
                VALUES (?, ?, ?, ?, ?, ?)""",
                (*place, *of_user, write.model, vectors),
            )
            last_vector = db.last_insert_rowid()
            for corpus, key in place, of_user:
                if corpus:
                    embedded.setdefault(corpus, []).append(key)
    for corpus, keys in embedded.items():
        corpora.unseal(db, corpus, keys)
        db.execute("UPDATE corpora SET last_vector = ? WHERE id = ?", (last_vector, corpus))


def put_off_job(db: Db, write: writes.PutOffJob) -> None:
    due_at = None if write.seconds is None else time.time() + write.seconds
    db.execute(
        """UPDATE outbox SET attempts = attempts + 1, error = ?, due_at = ?, failed = ?,
            worker = NULL, words_only = 0 WHERE id = ?""",
        (write.error, due_at, write.failed, write.job.id),
    )


def retry_job(db: Db, write: writes.RetryJob) -> bool:
    db.execute(
        f"""UPDATE outbox SET attempts = 0, failed = 0, due_at = 0
        WHERE corpus = {ID_OF} AND (words_only, key, failed) = (0, ?, 1)""",
        (*CorpusKey.of_thread(write.key), write.sequence),
    )
    return bool(db.changes())


def resume_jobs(db: Db, _: writes.ResumeJobs) -> None:
    db.execute("UPDATE outbox SET due_at = 0 WHERE due_at > 0 AND worker IS NULL")


def next_job_in(db: Db, *, with_model: bool) -> float | None:
    jobs = "FROM outbox WHERE words_only IN (0, ?1)"
    due_at = db.execute(
        f"""SELECT coalesce((SELECT 0 {jobs} AND due_at = 0 ORDER BY id DESC LIMIT 1),
            (SELECT min(due_at) {jobs}))""",
        (with_model,),
    ).get
    return None if due_at is None else max(0.0, float(due_at) - time.time())


def backlog(db: Db, corpus: CorpusKey | None) -> Backlog:
    jobs = "SELECT 1 FROM outbox WHERE words_only = 0" + (
        f" AND corpus = {ID_OF}" if corpus else ""
    )
    values = names(corpus) if corpus else ()
    if db.execute(
        f"{jobs} AND (NOT failed OR due_at = 0 OR worker IS NOT NULL) LIMIT 1", values
    ).get:
        return Backlog(working=True, failed=False)
    return Backlog(working=False, failed=bool(db.execute(f"{jobs} LIMIT 1", values).get))


def waiting_texts(db: Db, shelf: CorpusKey, most: int) -> list[tuple[int, str]]:
    waiting = f"SELECT key FROM outbox WHERE corpus = {ID_OF} AND attempts = 0 LIMIT ?"
    keys = [key for (key,) in db.execute(waiting, (*names(shelf), most + 1))]
    if not 0 < len(keys) <= most:
        return []
    found = db.execute(
        """SELECT key, data FROM books JOIN slots ON slots.id = slot
        WHERE key IN (SELECT value FROM json_each(?))""",
        (as_json(keys),),
    )
    return [(key, rows.content(data)) for key, data in found]


def watermarks(db: Db, key: ThreadKey) -> ContextWatermarks:
    found = db.execute(
        f"""SELECT coalesce(last_key, 0), min(key), count(key), coalesce(sum(failed), 0)
        FROM corpora LEFT JOIN outbox ON (corpus, words_only) = (corpora.id, 0)
        WHERE {corpora.NAMED}""",
        CorpusKey.of_thread(key),
    ).get
    return computed.watermarks(*found)


def failures(db: Db, key: ThreadKey, most: int) -> list[Json]:
    found = db.execute(
        f"""SELECT event_id, sequence, attempts, error FROM outbox
        JOIN events ON (events.corpus, sequence) = (outbox.corpus, key)
        WHERE outbox.corpus = {ID_OF} AND failed ORDER BY key LIMIT ?""",
        (*CorpusKey.of_thread(key), most),
    )
    return [dict(zip(rows.FAILURE_COLUMNS, row, strict=True)) for row in found]
