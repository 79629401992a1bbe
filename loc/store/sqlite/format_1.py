"""Migrate a file of format 1, which release 1.0.0 wrote."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw
import msgspec

from library_of_context.embedding.vectors import as_stored
from library_of_context.model.errors import StorageError
from library_of_context.store.sqlite import corpora, slots
from library_of_context.store.sqlite.sql import Db, all_rows

_TABLES = (
    *("owners", "texts", "events", "books", "outbox", "models", "vectors"),
    *("requests", "system_texts", "aliases", "tombstones"),
)
_SET_ASIDE = """
    DROP TRIGGER erase_event; DROP TRIGGER erase_book; DROP TRIGGER erase_system_text;
    DROP VIEW erasures; DROP INDEX protected_events;
"""
# A book keeps its text's id as its key, because the records of requests name it by that.
_COPY = """
    INSERT INTO corpora (id, collection, kind, name, version, state)
        SELECT id, collection, kind, name, 1, state FROM old_owners;
    UPDATE corpora SET
        updated_at = (SELECT max(min(occurred_at, created_at)) FROM old_events WHERE owner = id),
        requests = coalesce((SELECT max(number) FROM old_requests WHERE owner = id), 0),
        last_vector = coalesce((SELECT max(v.id) FROM old_vectors v WHERE owner = corpora.id), 0);
    UPDATE last_key
        SET value = coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'old_texts'), 0);
    INSERT INTO events
        SELECT owner, sequence, event_id, slot, role, fingerprint, parent, importance, protected,
            released, forgotten, dialect, tokens, occurred_at, utc_offset, created_at, indexed_at,
            NULL, NULL, 0, 0
        FROM old_events JOIN moved USING (text);
    INSERT INTO books
        SELECT text, owner, collection, old_books.id, slot, source, importance, tokens, created_at,
            updated_at, expires_at,
            coalesce(origin_session, metadata ->> 'promoted_from_owner_session_id'), origin_sequence
        FROM old_books JOIN moved USING (text) JOIN old_texts ON old_texts.id = text;
    INSERT INTO system_texts
        SELECT owner, hash, slot, last_request FROM old_system_texts JOIN moved USING (text);
    INSERT INTO models SELECT * FROM old_models;
    INSERT INTO outbox (corpus, key, attempts, failed, due_at, error)
        SELECT owner, key, attempts, failed, due_at, error FROM old_outbox ORDER BY text;
    INSERT INTO requests SELECT * FROM old_requests;
    INSERT INTO aliases SELECT * FROM old_aliases;
    INSERT INTO tombstones SELECT * FROM old_tombstones;
"""
# More of a user's message is embedded now. Its old vector serves until then.
_EMBED_AGAIN = """INSERT OR IGNORE INTO outbox (corpus, key, words_only)
    SELECT corpus, sequence, 1 FROM events
    WHERE role = 'user' AND NOT forgotten AND EXISTS (SELECT 1 FROM models WHERE current)
        AND (corpus, 0, sequence) NOT IN (SELECT corpus, words_only, key FROM outbox)"""


def _has_it_open(path: Path) -> bool:
    """Whether the process that 1.0.0 named as the owner has. Its lock may have been dropped."""
    with suppress(OSError, ValueError, LookupError):
        pid = int(json.loads(Path(f"{path}.owner").read_bytes())["pid"])
        lock = Path(f"{path}.lock")
        return any(handle.resolve() == lock for handle in Path(f"/proc/{pid}/fd").iterdir())
    return False


@contextmanager
def out_of_use(path: Path) -> Iterator[None]:
    """Release 1.0.0 holds a lock on a side file while it runs. Take it for the migration."""
    refusal = StorageError(
        f"Release 1.0.0 is running on {path}, so it cannot be upgraded. Stop that program, with "
        "its MCP servers, and try again. The file was left alone."
    )
    side_file = Path(f"{path}.lock")
    if _has_it_open(path):
        raise refusal
    side_file.touch(mode=0o600)
    with closing(apsw.Connection(str(side_file))) as lock:
        try:
            lock.execute("PRAGMA journal_mode=OFF; BEGIN IMMEDIATE").fetchall()
        except apsw.BusyError:
            raise refusal from None
        yield
    for name in side_file, Path(f"{path}.owner"):
        name.unlink(missing_ok=True)


def _copy_vectors(db: Db) -> None:
    """They were float16, as a model's probe still is."""
    old = db.execute(
        """SELECT v.id, owner, key, model, data, length(probe) / 2
        FROM old_vectors v JOIN old_models m ON m.id = model"""
    )
    db.executemany(
        "INSERT INTO vectors (id, corpus, key, model, data) VALUES (?, ?, ?, ?, ?)",
        ((*place, as_stored(data, dimensions)) for *place, data, dimensions in old),
    )


def migrate(db: Db, schema: str) -> None:
    db.execute(_SET_ASIDE)
    for table in _TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    db.execute(schema)
    db.execute("CREATE TABLE moved (text INTEGER PRIMARY KEY, slot INTEGER, chars INTEGER)")
    live = "SELECT id, content, metadata, native FROM old_texts WHERE typeof(content) = 'text'"
    for text, content, *as_json in db.execute(live):
        metadata, native = (part and msgspec.Raw(part) for part in as_json)
        slot = slots.put(db, (content, metadata, native))
        db.execute("INSERT INTO moved VALUES (?, ?, ?)", (text, slot, len(content)))
    db.execute(_COPY)
    _copy_vectors(db)
    db.execute(_EMBED_AGAIN)
    for (corpus,) in all_rows(db, "SELECT id FROM corpora"):
        sizes = all_rows(
            db,
            """SELECT sequence, chars FROM old_events JOIN moved USING (text) WHERE owner = ?1
            UNION ALL SELECT text, chars FROM old_books JOIN moved USING (text) WHERE owner = ?1
            ORDER BY 1""",
            (corpus,),
        )
        corpora.grow(db, corpus, sizes)
    for table in (*(f"old_{table}" for table in _TABLES), "moved"):
        db.execute(f"DROP TABLE {table}")
