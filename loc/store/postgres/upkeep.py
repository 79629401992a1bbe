"""Statements on the database as a whole: counts, checks and vacuuming."""

from library_of_context.model.plain import Json
from library_of_context.store import rows
from library_of_context.store.postgres.corpora import digest
from library_of_context.store.postgres.sql import SCHEMA, Db, decoded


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


def collections(db: Db) -> list[str]:
    return decoded(db.column("SELECT DISTINCT collection_name FROM @corpora ORDER BY 1"))


def exported_sessions(db: Db, collection: str) -> list[str]:
    query = """SELECT name FROM @corpora WHERE collection = $1 AND kind = 'history'
        AND (last_key > 0 OR state != '{}' OR of_user IS NOT NULL
            OR EXISTS (SELECT FROM @tombstones
            WHERE collection = $1 AND corpus = corpora.corpus))
        ORDER BY name"""
    return decoded(db.column(query, digest(collection)))


def compact(db: Db) -> None:
    """Let the server use the room of deleted rows again. Readers and writers go on meanwhile."""
    tables = db.column("SELECT tablename::text FROM pg_tables WHERE schemaname = $1", SCHEMA)
    db.run(f"VACUUM (SKIP_LOCKED) {', '.join(f'@{table}' for table in tables)}")
