"""Statements on users: their notes, and the corpus of all their threads' events."""

from collections.abc import Sequence

from library_of_context.core.books import Book
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.errors import StaleError
from library_of_context.store import rows, writes
from library_of_context.store.sqlite import books, corpora, events, slots
from library_of_context.store.sqlite.corpora import NAMED, names
from library_of_context.store.sqlite.sql import Db, all_rows, as_json
from library_of_context.store.values import Notes


def ensure(db: Db, collection: str, user_id: str) -> int:
    user = corpora.ensure(db, CorpusKey.of_user(collection, user_id))
    if db.execute("SELECT id_slot FROM corpora WHERE id = ?", (user,)).get is None:
        db.execute("UPDATE corpora SET id_slot = ? WHERE id = ?", (slots.put(db, user_id), user))
    return user


def take_events(db: Db, user: int, thread: int, first: int) -> None:
    """Add a thread's events, from that sequence on, to the user's corpus."""
    sizes = all_rows(
        db,
        """SELECT sequence, length(data) FROM events JOIN slots ON slots.id = slot
        WHERE corpus = ? AND sequence >= ? ORDER BY sequence""",
        (thread, first),
    )
    offset = corpora.new_keys(db, len(sizes)).start - first  # sequences have no gaps
    place = user, offset, thread, first
    db.execute(
        "UPDATE events SET user = ?, user_key = sequence + ? WHERE corpus = ? AND sequence >= ?",
        place,
    )
    corpora.grow(db, user, [(sequence + offset, size) for sequence, size in sizes])
    db.execute(  # with new ids, so that an index of the user's sees them as new
        """INSERT OR REPLACE INTO vectors
            (corpus, key, user, user_key, model, data, slot, start, length)
        SELECT corpus, key, ?, key + ?, model, data, slot, start, length
        FROM vectors WHERE corpus = ? AND key >= ?""",
        place,
    )
    if db.changes():
        stamped = db.last_insert_rowid(), user, thread
        db.execute("UPDATE corpora SET last_vector = ? WHERE id IN (?, ?)", stamped)


def mark_abandoned(db: Db, user: int, thread: int, abandoned: Sequence[int]) -> None:
    changed = db.execute(
        """UPDATE events SET abandoned = NOT abandoned
        WHERE corpus = ? AND abandoned != (sequence IN (SELECT value FROM json_each(?)))
        RETURNING user_key""",
        (thread, as_json(abandoned)),
    )
    corpora.record_erasure(db, user, [key for (key,) in changed if key])


def notes(db: Db, collection: str, user_id: str) -> Notes:
    version, data = db.execute(
        f"SELECT version, data FROM corpora LEFT JOIN slots ON slots.id = notes_slot WHERE {NAMED}",
        names(CorpusKey.of_user(collection, user_id)),
    ).get or (0, None)
    return Notes(version, rows.decode_notes(data) if data else ())


def set_notes(db: Db, write: writes.SetNotes) -> None:
    user = ensure(db, write.collection, write.user_id)
    version, old = db.execute("SELECT version, notes_slot FROM corpora WHERE id = ?", (user,)).get
    if version != write.version:
        raise StaleError("Another process has changed the user's notes.")
    slots.erase(db, [old])
    db.execute(
        "UPDATE corpora SET version = version + 1, notes_slot = ? WHERE id = ?",
        (slots.put(db, write.notes) if write.notes else None, user),
    )


def _erase(db: Db, user: int) -> None:
    if db.execute("SELECT 1 FROM corpora WHERE user = ? LIMIT 1", (user,)).get:
        raise StaleError("The user has a new thread.")
    slots.erase(db, db.execute("SELECT id_slot, notes_slot FROM corpora WHERE id = ?", (user,)).get)
    corpora.drop_segments(db, user)
    db.execute(
        "UPDATE corpora SET version = version + 1, id_slot = NULL, notes_slot = NULL WHERE id = ?",
        (user,),
    )


def erase_user(db: Db, write: writes.EraseUser) -> None:
    if user := corpora.find(db, CorpusKey.of_user(write.collection, write.user_id)):
        _erase(db, user)


def erase_collection(db: Db, write: writes.EraseCollection) -> list[Book]:
    if events.sessions(db, write.collection):
        raise StaleError("The collection has a new thread.")
    everyone = "SELECT id FROM corpora WHERE (collection, kind) = (?, 'user')"
    for (user,) in all_rows(db, everyone, (write.collection,)):
        _erase(db, user)
    return books.bury(db, list(books.select(db, "books.collection = ?", write.collection)))
