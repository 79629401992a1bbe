"""Statements on the outbox, on vectors, and on the models that made them.

A job lives as it does in SQLite (see sqlite/outbox.py), by the server's clock. Leases skip the rows
that another transaction holds, so indexers never wait for each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StaleError
from library_of_context.model.plain import Json
from library_of_context.model.values import ContextWatermarks, ThreadKey
from library_of_context.store import computed, rows, writes
from library_of_context.store.postgres import committing, corpora
from library_of_context.store.postgres.corpora import AT, Place, listed, place
from library_of_context.store.postgres.sql import NOW, Db, decoded, each_of
from library_of_context.store.values import Backlog, Job, StoredModel

JOB_COUNTS = "min(key), count(key), count(key) FILTER (WHERE failed)"
_CURRENT = "(SELECT id FROM @models WHERE current)"
_LEASE = f"""WITH due AS (
        SELECT id, chars, key, words_only FROM @outbox
        WHERE due_at <= {NOW} AND ($5 > 0 OR NOT words_only) AND $5 IN (0, {_CURRENT}) AND {{whose}}
        ORDER BY {{order}} LIMIT $6 FOR UPDATE SKIP LOCKED
    ), leased AS (
        UPDATE @outbox SET worker = $3, due_at = {NOW} + $4 WHERE id = ANY(array(
            SELECT id FROM (SELECT id, sum(chars) OVER (ORDER BY {{order}}) - chars AS before
                FROM due) AS sized WHERE before <= $7))
        RETURNING *
    )
    SELECT id, collection_name, attempts, text.* FROM leased, LATERAL (
        SELECT collection_name, kind FROM @corpora
        WHERE (collection, corpus) = (leased.collection, leased.corpus) OFFSET 0
    ) AS home, LATERAL (
        SELECT data, role, tokens IS NULL FROM @events
            WHERE (collection, corpus, sequence) = (leased.collection, leased.corpus, leased.key)
        UNION ALL SELECT data, '', false FROM @books
            WHERE (collection, key) = (leased.collection, leased.key) AND kind != 'history'
        OFFSET 0
    ) AS text ORDER BY {{order}}"""
_LEASE_NEWEST = _LEASE.format(whose="true", order="id DESC")
_LEASE_OF_CORPUS = _LEASE.format(whose=AT, order="words_only, key")
_SETTLED_KEYS = "array(SELECT key FROM settled)"
# For the jobs $3 of one corpus, with their tokens and vectors in the same order.
_SETTLE = f"""WITH settled AS (
        {{settle}} WHERE id = ANY($3::bigint[]) RETURNING key, array_position($3, id) AS place
    ), counted AS (
        UPDATE @events SET indexed_at = $4, tokens = coalesce(tokens,
            (SELECT ($5::bigint[])[place] FROM settled WHERE key = sequence))
        WHERE {listed("events", "sequence", _SETTLED_KEYS)}
    )"""
_DELETE = _SETTLE.format(settle="DELETE FROM @outbox")
_WORDS_ONLY = _SETTLE.format(
    settle="UPDATE @outbox SET words_only = true, worker = NULL, due_at = 0, failed = false"
)
_STORE_VECTORS = f"""{_DELETE}, stamped AS (
        UPDATE @corpora SET last_vector = {corpora.NEXT_STAMP}
        WHERE {each_of("ARRAY[$2, $8::bytea]", "corpora", "collection = $1 AND corpus = wanted")}
        RETURNING corpus, last_vector
    ), of_user AS (
        UPDATE @user_events SET stamp = (SELECT last_vector FROM stamped WHERE corpus = $8)
        WHERE {listed("user_events", "sequence", _SETTLED_KEYS)} RETURNING of_user, key
    ), unsealed AS (
        UPDATE @segments SET version = 0, data = NULL
        WHERE collection = $1 AND corpus IN ($2, $8) AND data IS NOT NULL AND EXISTS (
            SELECT FROM (SELECT $2 AS home, key FROM settled UNION ALL TABLE of_user) AS embedded
            WHERE home = corpus AND key BETWEEN first AND last)
    )
    INSERT INTO @vectors SELECT $1, $2, key, $7, last_vector, ($6::bytea[])[place]
    FROM settled, stamped WHERE corpus = $2
    ON CONFLICT (collection, corpus, key) DO UPDATE
    SET model = excluded.model, stamp = excluded.stamp, data = excluded.data"""
# Where the jobs are. Those corpora that are threads are locked, in the order of their keys.
_HOMES = f"""SELECT home.*, thread.of_user, thread.kind IS NULL, {_CURRENT} FROM (
        SELECT collection, corpus, array_agg(id) FROM @outbox WHERE id = ANY($1::bigint[])
        GROUP BY 1, 2 ORDER BY 1, 2
    ) AS home LEFT JOIN LATERAL (
        SELECT of_user, kind FROM @corpora
        WHERE (collection, corpus, kind) = (home.collection, home.corpus, 'history')
        FOR NO KEY UPDATE
    ) AS thread ON true"""


class _Home(NamedTuple):
    collection: bytes
    corpus: bytes
    jobs: list[int]
    user: bytes | None
    is_shelf: bool
    current_model: int | None


def drop(db: Db, corpus: CorpusKey, keys: Sequence[int]) -> None:
    at = place(corpus)
    for words_only in "false", "true":
        job = f"{AT} AND words_only = {words_only} AND key = wanted"
        jobs = each_of("$3::bigint[]", "outbox", job, row="id")
        db.run(f"DELETE FROM @outbox WHERE {jobs}", *at, list(keys))
    db.run(f"DELETE FROM @vectors WHERE {listed('vectors', 'key')}", *at, list(keys))


def _update_free(db: Db, change: str, where: str, *values: object) -> None:
    """A job that another transaction holds is being finished, erased or leased."""
    free = f"SELECT id FROM @outbox WHERE {where} FOR UPDATE SKIP LOCKED"
    db.run(f"UPDATE @outbox SET {change} WHERE id = ANY(array({free}))", *values)


def models(db: Db) -> list[StoredModel]:
    found = db.rows("SELECT id, name, probe, current FROM @models ORDER BY id")
    return [StoredModel(number, name.decode(), *rest) for number, name, *rest in found]


def adopt_model(db: Db, write: writes.AdoptModel) -> int:
    db.run("LOCK TABLE @models IN EXCLUSIVE MODE")  # others may still read it
    known, current = db.row(f"SELECT count(*), {_CURRENT} FROM @models")
    if known != write.known:
        raise StaleError("Another process has added a model.")
    if (model := write.id) is None:
        new = "INSERT INTO @models (name, probe) VALUES ($1, $2) RETURNING id"
        (model,) = db.row(new, write.name.encode(), write.probe)
    if model == current:
        _update_free(db, "words_only = false", "words_only")
        return model
    # Writers of texts wait for this lock, so none is missed. The jobs get new ids, so whatever is
    # being embedded with the last model is discarded.
    db.run("LOCK TABLE @outbox IN EXCLUSIVE MODE")
    db.run("DELETE FROM @outbox")
    db.run(
        """INSERT INTO @outbox (collection, corpus, key, chars)
        SELECT * FROM (SELECT collection, corpus, sequence AS key, chars FROM @events
            WHERE NOT forgotten
            UNION ALL SELECT collection, corpus, key, chars FROM @books) AS wanted
        WHERE NOT EXISTS (SELECT FROM @vectors WHERE (collection, corpus, key, model)
            = (wanted.collection, wanted.corpus, wanted.key, $1) OFFSET 0)""",
        model,
    )
    db.run("UPDATE @models SET current = (id = $1)", model)
    return model


def lease_jobs(db: Db, write: writes.LeaseJobs) -> list[Job] | None:
    found = db.rows(
        _LEASE_OF_CORPUS if write.corpus else _LEASE_NEWEST,
        *(place(write.corpus) if write.corpus else Place(b"", b"")),
        *(write.worker, float(write.seconds), write.model or 0, write.most, write.most_chars),
    )
    if not found and write.model and db.column(f"SELECT {_CURRENT}") != [write.model]:
        return None
    return [
        Job(job, collection.decode(), attempts, rows.content(data), role, uncounted)
        for job, collection, attempts, data, role, uncounted in found
    ]


def renew_leases(db: Db, write: writes.RenewLeases) -> None:
    held = "worker = $1 AND id = ANY($2::bigint[])"
    values = write.worker, [job.id for job in write.jobs]
    if write.seconds:
        _update_free(db, f"due_at = {NOW} + $3", held, *values, float(write.seconds))
    else:
        _update_free(db, "worker = NULL, due_at = 0", held, *values)


def finish_jobs(db: Db, write: writes.FinishJobs) -> None:
    done = {each.job.id: each for each in write.done}
    homes = [_Home(*row) for row in db.rows(_HOMES, list(done))]
    corpora.lock(db, [Place(home.collection, home.user) for home in homes if home.user])
    corpora.lock(db, [corpora.project_of(home.collection) for home in homes if home.is_shelf])
    for home in homes:
        tokens = [done[job].tokens for job in home.jobs]
        values = home.collection, home.corpus, home.jobs, write.now, tokens
        if not write.model:
            db.run(f"{_WORDS_ONLY if home.current_model else _DELETE} SELECT", *values)
        elif write.model == home.current_model:
            vectors = [done[job].vectors for job in home.jobs]
            db.run(_STORE_VECTORS, *values, vectors, write.model, home.user)
        else:
            _update_free(db, "worker = NULL, due_at = 0", "id = ANY($1::bigint[])", home.jobs)


def put_off_job(db: Db, write: writes.PutOffJob) -> None:
    db.run(
        f"""UPDATE @outbox SET attempts = attempts + 1, error = $2, due_at = {NOW} + $3::float8,
            failed = $4, worker = NULL, words_only = false WHERE id = $1""",
        *(write.job.id, write.error.encode(), write.seconds, write.failed),
    )


def retry_job(db: Db, write: writes.RetryJob) -> bool:
    retried = db.rows(
        f"""UPDATE @outbox SET attempts = 0, failed = false, due_at = 0
        WHERE {AT} AND NOT words_only AND key = $3 AND failed RETURNING id""",
        *(*place(write.key), write.sequence),
    )
    return bool(retried)


def resume_jobs(db: Db, _: writes.ResumeJobs) -> None:
    _update_free(db, "due_at = 0", "due_at > 0 AND worker IS NULL")
    committing.drop_old_receipts(db)  # here, as each long-lived process does this once


def next_job_in(db: Db, *, with_model: bool) -> float | None:
    jobs = "FROM @outbox WHERE ($1 OR NOT words_only)"
    (seconds,) = db.row(
        f"""SELECT coalesce((SELECT due_at {jobs} AND due_at = 0 ORDER BY id DESC LIMIT 1),
            (SELECT min(due_at) {jobs})) - {NOW}""",
        with_model,
    )
    return None if seconds is None else max(0.0, float(seconds))


def backlog(db: Db, corpus: CorpusKey | None) -> Backlog:
    jobs = f"SELECT FROM @outbox WHERE NOT words_only AND {AT if corpus else 'true'}"
    found = db.row(
        f"""SELECT working, NOT working AND EXISTS ({jobs})
        FROM (SELECT EXISTS ({jobs} AND (NOT failed OR due_at = 0 OR worker IS NOT NULL)))
            AS found (working)""",
        *(place(corpus) if corpus else ()),
    )
    return Backlog(*found)


def waiting_texts(db: Db, shelf: CorpusKey, most: int) -> list[tuple[int, str]]:
    of_jobs = each_of("array(TABLE waiting)", "books", "collection = $1 AND key = wanted")
    found = db.rows(
        f"""WITH waiting AS (
            SELECT key FROM @outbox WHERE {AT} AND attempts = 0 LIMIT $3::bigint + 1)
        SELECT key, data FROM @books WHERE {of_jobs}
            AND (SELECT count(*) FROM waiting) <= $3 ORDER BY key""",
        *(*place(shelf), most),
    )
    return [(key, rows.content(data)) for key, data in found]


def watermarks(db: Db, key: ThreadKey) -> ContextWatermarks:
    found = db.row(
        f"""SELECT coalesce((SELECT last_key FROM @corpora WHERE {AT}), 0), {JOB_COUNTS}
        FROM @outbox WHERE {AT} AND NOT words_only""",
        *place(key),
    )
    return computed.watermarks(*found)


def failures(db: Db, key: ThreadKey, most: int) -> list[Json]:
    found = db.rows(
        f"""SELECT (SELECT event_id FROM @events WHERE {AT} AND sequence = key),
            key, attempts, error
        FROM @outbox WHERE {AT} AND failed ORDER BY key LIMIT $3""",
        *(*place(key), most),
    )
    return [dict(zip(rows.FAILURE_COLUMNS, decoded(row), strict=True)) for row in found]
