"""Statements on the records that are kept of prompts."""

from collections.abc import Sequence

from library_of_context.model.limits import KEPT_REQUESTS
from library_of_context.model.values import ThreadKey
from library_of_context.store import writes
from library_of_context.store.postgres.corpora import AT, place
from library_of_context.store.postgres.sql import Db

_OLDEST = f"(SELECT number - {KEPT_REQUESTS} FROM thread)"
_RECORD = f"""WITH thread AS (
        UPDATE @corpora SET requests = requests + 1, author = $3 WHERE {AT} AND erasures = $4
        RETURNING requests AS number
    ), dropped AS (
        DELETE FROM @requests WHERE {AT} AND number <= {_OLDEST}
    ), unused AS (
        DELETE FROM @system_texts
        WHERE {AT} AND last_request <= {_OLDEST} AND hash != ALL($6::bigint[])
    ), used AS (
        INSERT INTO @system_texts SELECT $1, $2, hash, number, data
        FROM thread, unnest($6::bigint[], $7::bytea[]) AS given (hash, data)
        ON CONFLICT (collection, corpus, hash) DO UPDATE SET last_request = excluded.last_request
    )
    INSERT INTO @requests SELECT $1, $2, number, $5 FROM thread"""


def add_aliases(db: Db, key: ThreadKey, pairs: writes.Pairs, erasures: int | None = None) -> None:
    """With `erasures`, only if the thread has had just so many."""
    db.run(
        f"""INSERT INTO @aliases SELECT $1, $2, * FROM unnest($3::bigint[], $4::bigint[])
        WHERE EXISTS (SELECT FROM @corpora WHERE {AT} AND erasures = coalesce($5, erasures))
        ON CONFLICT DO NOTHING""",
        *(
            *place(key),
            [alias for alias, _ in pairs],
            [sequence for _, sequence in pairs],
            erasures,
        ),
    )


def keep_system_texts(db: Db, key: ThreadKey, hashes: Sequence[int]) -> None:
    query = f"DELETE FROM @system_texts WHERE {AT} AND hash <> ALL($3::bigint[])"
    db.run(query, *place(key), list(hashes))


def record_request(db: Db, write: writes.RecordRequest) -> None:
    at, texts = place(write.key), [text.encode() for text in write.system.values()]
    db.run(_RECORD, *at, write.author, write.erasures, write.record, list(write.system), texts)
    if write.aliases:
        add_aliases(db, write.key, write.aliases, write.erasures)


def requests(db: Db, key: ThreadKey) -> list[tuple[int, bytes]]:
    return db.rows(f"SELECT number, record FROM @requests WHERE {AT} ORDER BY number", *place(key))


def system_texts(db: Db, key: ThreadKey) -> dict[int, str]:
    found = db.rows(f"SELECT hash, data FROM @system_texts WHERE {AT}", *place(key))
    return {digest: data.decode() for digest, data in found}
