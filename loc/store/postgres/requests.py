"""Statements on the records that are kept of prompts, and of what they cost."""

from collections.abc import Sequence

from library_of_context.billing.charges import Charge, Totals, columns_of, decode_charge
from library_of_context.model.limits import KEPT_REQUESTS
from library_of_context.model.values import ThreadKey
from library_of_context.store import writes
from library_of_context.store.postgres.corpora import AT, digest, place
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


def record_charge(db: Db, write: writes.RecordCharge) -> None:
    """The lock on the thread's row keeps an erasure from passing the new row by."""
    db.run(
        f"""INSERT INTO @charges
            (collection, corpus, request, is_turn, paid, unmanaged, shadow, record)
        SELECT $1, $2, requests, $3, $4::float8, $5::float8, $6::float8, $7 FROM @corpora
        WHERE {AT} AND updated_at IS NOT NULL FOR UPDATE""",
        *(*place(write.key), *columns_of(write.charge)),
    )


def charges(db: Db, key: ThreadKey) -> list[tuple[int, Charge]]:
    found = db.rows(f"SELECT request, record FROM @charges WHERE {AT} ORDER BY number", *place(key))
    return [(number, decode_charge(record)) for number, record in found]


def charges_since_last_turn(db: Db, key: ThreadKey) -> list[Charge]:
    found = db.column(
        f"""SELECT record FROM @charges WHERE {AT} AND number >= (
            SELECT number FROM @charges WHERE {AT} AND is_turn ORDER BY number DESC LIMIT 1
        ) ORDER BY number""",
        *place(key),
    )
    return [*map(decode_charge, found)]


def totals(db: Db, collection: str) -> dict[str, Totals]:
    found = db.rows(
        """SELECT name, count(*), count(*) - count(paid), coalesce(sum(paid), 0),
            coalesce(sum(unmanaged), 0), coalesce(sum(coalesce(shadow, paid)), 0), count(shadow)
        FROM @corpora JOIN @charges USING (collection, corpus) WHERE collection = $1
        GROUP BY name""",
        digest(collection),
    )
    return {name.decode(): Totals(*sums) for name, *sums in found}
