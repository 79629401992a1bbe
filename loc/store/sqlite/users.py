"""Statements on users: their notes, and the corpus of all their threads' events."""

from collections.abc import Sequence

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.users import Note, Visibility
from library_of_context.model.values import ThreadKey
from library_of_context.store import rows
from library_of_context.store.computed import LAST_KEY
from library_of_context.store.sqlite import corpora, slots
from library_of_context.store.sqlite.corpora import ID_OF, NAMED, names
from library_of_context.store.sqlite.sql import LISTED, Db, all_rows, as_json
from library_of_context.store.values import Notes, VersionedState


def _ensure(db: Db, key: CorpusKey) -> int:
    user = corpora.ensure(db, key)
    if db.execute("SELECT id_slot FROM corpora WHERE id = ?", (user,)).get is None:
        db.execute("UPDATE corpora SET id_slot = ? WHERE id = ?", (slots.put(db, key.name), user))
    return user


def lock(db: Db, user: CorpusKey) -> None:
    """A writer has the whole file to itself."""


def bind(db: Db, user: CorpusKey, key: ThreadKey) -> None:
    query = f"UPDATE corpora SET user = ? WHERE {NAMED}"
    db.execute(query, (_ensure(db, user), *CorpusKey.of_thread(key)))
    take_events(db, user, key, 1, LAST_KEY)


def take_events(db: Db, whose: CorpusKey, key: ThreadKey, first: int, last: int, /) -> None:
    user, thread = corpora.ensure(db, whose), corpora.ensure(db, CorpusKey.of_thread(key))
    sizes = all_rows(
        db,
        """SELECT sequence, length(data) FROM events JOIN slots ON slots.id = slot
        WHERE corpus = ? AND sequence BETWEEN ? AND ? ORDER BY sequence""",
        (thread, first, last),
    )
    offset = corpora.new_keys(db, len(sizes)).start - first  # sequences have no gaps
    place = user, offset, thread, first, last
    db.execute(
        """UPDATE events SET user = ?, user_key = sequence + ?
        WHERE corpus = ? AND sequence BETWEEN ? AND ?""",
        place,
    )
    corpora.grow(db, user, [(sequence + offset, size) for sequence, size in sizes])
    db.execute(  # with new ids, so that an index of the user's sees them as new
        """INSERT OR REPLACE INTO vectors
            (corpus, key, user, user_key, model, data, slot, start, length)
        SELECT corpus, key, ?, key + ?, model, data, slot, start, length
        FROM vectors WHERE corpus = ? AND key BETWEEN ? AND ?""",
        place,
    )
    if db.changes():
        stamped = db.last_insert_rowid(), user, thread
        db.execute("UPDATE corpora SET last_vector = ? WHERE id IN (?, ?)", stamped)


def keys_of(db: Db, key: ThreadKey, sequences: Sequence[int] | None) -> list[int]:
    query, values = (
        f"SELECT user_key FROM events WHERE corpus = {ID_OF}",
        [*CorpusKey.of_thread(key)],
    )
    if sequences is not None:
        query, values = f"{query} AND sequence {LISTED}", [*values, as_json(sequences)]
    return [user_key for (user_key,) in db.execute(query, values) if user_key]


def mark_abandoned(db: Db, key: ThreadKey, abandoned: Sequence[int]) -> list[int]:
    changed = db.execute(
        f"""UPDATE events SET abandoned = NOT abandoned
        WHERE corpus = {ID_OF} AND abandoned != (sequence {LISTED}) RETURNING user_key""",
        (*CorpusKey.of_thread(key), as_json(abandoned)),
    )
    return [user_key for (user_key,) in changed if user_key]


def mark_hidden(
    db: Db, key: ThreadKey, first: int, hidden: Sequence[int], others: Visibility
) -> list[tuple[int, int]]:
    wanted = f"iif(sequence IN (SELECT value FROM json_each(?1)), {Visibility.HIDDEN:d}, ?2)"
    return all_rows(
        db,
        f"""UPDATE events SET visibility = {wanted} WHERE corpus = ?3 AND sequence >= ?4
            AND user_key AND visibility != {wanted} RETURNING sequence, user_key""",
        (as_json(hidden), int(others), corpora.find(db, CorpusKey.of_thread(key)), first),
    )


def notes(db: Db, collection: str, user_id: str) -> Notes:
    version, data = db.execute(
        f"SELECT version, data FROM corpora LEFT JOIN slots ON slots.id = notes_slot WHERE {NAMED}",
        names(CorpusKey.of_user(collection, user_id)),
    ).get or (0, None)
    return Notes(version, rows.decode_notes(data) if data else ())


def set_notes(db: Db, user: CorpusKey, version: int, notes: Sequence[Note]) -> bool:
    row = _ensure(db, user)
    stored, old = db.execute("SELECT version, notes_slot FROM corpora WHERE id = ?", (row,)).get
    if stored != version:
        return False
    slots.erase(db, [old])
    db.execute(
        "UPDATE corpora SET version = version + 1, notes_slot = ? WHERE id = ?",
        (slots.put(db, notes) if notes else None, row),
    )
    return True


def sessions(db: Db, user: CorpusKey) -> list[str]:
    query = f"SELECT name FROM corpora WHERE user = {ID_OF} ORDER BY id"
    return [name for (name,) in db.execute(query, names(user))]


def states_holding(db: Db, user: CorpusKey, json: bytes) -> list[VersionedState]:
    query = f"SELECT name, version, state FROM corpora WHERE user = {ID_OF} AND instr(state, ?)"
    found = db.execute(query, (*names(user), json.decode()))
    return [VersionedState(name, version, rows.decode_state(s)) for name, version, s in found]


def everyone(db: Db, collection: str) -> list[str]:
    query = "SELECT id_slot FROM corpora WHERE (collection, kind) = (?, 'user') AND id_slot"
    return [slots.get(db, slot) for (slot,) in all_rows(db, query, (collection,))]


def erase(db: Db, user: CorpusKey) -> None:
    if (row := corpora.find(db, user)) is None:
        return
    slots.erase(db, db.execute("SELECT id_slot, notes_slot FROM corpora WHERE id = ?", (row,)).get)
    corpora.drop_segments(db, row)
    db.execute(
        "UPDATE corpora SET version = version + 1, id_slot = NULL, notes_slot = NULL WHERE id = ?",
        (row,),
    )
