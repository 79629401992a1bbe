"""Statements on corpora: finding one, its segments, and reading it for an index.

As texts are added, each full range gets a row in `segments`, with no data. The indexer builds the
data once the range has its vectors. An erasure or a new vector in the range erases that data
again, and a segment that was built before either is not saved.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from library_of_context.model.corpus import CorpusKey, Text
from library_of_context.model.events import session_digest
from library_of_context.model.plain import Json
from library_of_context.store import computed, rows
from library_of_context.store.computed import OUTLINE_SEGMENTS
from library_of_context.store.sqlite import slots, vectors
from library_of_context.store.sqlite.sql import Db, all_rows, transaction
from library_of_context.store.values import Cursor, Outline, Segment, TextRange, Unsealed
from library_of_context.store.writes import SaveSegment

NAMED = "(collection, kind, name) = (?, ?, ?)"
ID_OF = f"(SELECT id FROM corpora WHERE {NAMED})"
TAIL = "segmented, tail_texts, tail_chars"
IN_USER_CORPUS = "NOT forgotten AND NOT abandoned AND role NOT IN ('system', 'developer')"
_DAY = "cast(floor((occurred_at + utc_offset) / 86400) AS INTEGER)"
_TEXTS = {
    "history": f"""SELECT sequence, data, {_DAY}, importance, occurred_at, role, '', NULL
        FROM events JOIN slots ON slots.id = slot
        WHERE corpus = ? AND sequence BETWEEN ? AND ? AND NOT forgotten
            AND (dialect IS NULL OR role NOT IN ('system', 'developer'))
        ORDER BY sequence""",
    "user": f"""SELECT user_key, data, {_DAY}, importance, occurred_at, role, name, NULL, sequence,
            visibility > 0
        FROM events JOIN slots ON slots.id = slot JOIN corpora ON corpora.id = corpus
        WHERE events.user = ? AND user_key BETWEEN ? AND ? AND {IN_USER_CORPUS}
        ORDER BY user_key""",
    "shelf": """SELECT key, data, 0, importance, updated_at, '',
            iif(origin_sequence IS NULL, '', origin_session), expires_at
        FROM books JOIN slots ON slots.id = slot WHERE corpus = ? AND key BETWEEN ? AND ?
        ORDER BY key""",
}
_VECTORS_IN_RANGE = "vectors WHERE corpus = ? AND key BETWEEN ? AND ?"
_USER_VECTORS_IN_RANGE = """events JOIN vectors ON (vectors.corpus, key) = (events.corpus, sequence)
    WHERE events.user = ? AND events.user_key BETWEEN ? AND ?"""
_VECTORS_SINCE = f"""SELECT key, {vectors.COLUMNS} FROM vectors INDEXED BY vectors_of_corpus
    WHERE corpus = ? AND id > ? AND model = ? ORDER BY id"""
_USER_VECTORS_SINCE = f"""SELECT user_key, {vectors.COLUMNS} FROM vectors
    WHERE user = ? AND id > ? AND model = ? ORDER BY id"""


def names(key: CorpusKey) -> tuple[str, str, str]:
    """A user's id may be personal, so it is kept in a slot, and their row has its hash."""
    name = hashlib.sha256(key.name.encode()).hexdigest() if key.kind == "user" else key.name
    return key.collection, key.kind, name


def find(db: Db, key: CorpusKey) -> int | None:
    found: int | None = db.execute(f"SELECT id FROM corpora WHERE {NAMED}", names(key)).get
    return found


def ensure(db: Db, key: CorpusKey) -> int:
    if (found := find(db, key)) is not None:
        return found
    digest = session_digest(key.name) if key.kind == "history" else None
    query = "INSERT INTO corpora (collection, kind, name, digest) VALUES (?, ?, ?, ?)"
    db.execute(query, (*names(key), digest))
    return db.last_insert_rowid()


def new_keys(db: Db, count: int) -> range:
    last = db.execute("UPDATE last_key SET value = value + ? RETURNING value", (count,)).get
    return range(last - count + 1, last + 1)


def grow(db: Db, corpus: int, added: Sequence[tuple[int, int]]) -> None:
    """Take in new texts by key and size, and add a segment whenever there are enough."""
    if not added:
        return
    before = db.execute(f"SELECT {TAIL} FROM corpora WHERE id = ?", (corpus,)).get
    tail, filled = computed.fill_segments(computed.Tail(*before), added)
    for segment in filled:
        db.execute(
            "INSERT INTO segments (corpus, first, last) VALUES (?, ?, ?)", (corpus, *segment)
        )
    db.execute(
        f"UPDATE corpora SET (last_key, {TAIL}) = (?, ?, ?, ?) WHERE id = ?",
        (added[-1][0], *tail, corpus),
    )


def _erase_segments(db: Db, corpus: int, segments: Iterable[Any]) -> None:
    """Each is a first key, a last key and a slot."""
    for first, last, slot in list(segments):
        vectors.take_back(db, (corpus, first, last))
        slots.erase(db, [slot])


def unseal(db: Db, corpus: int, keys: Iterable[int]) -> None:
    """Erase the data of the segments that hold these keys."""
    covered = 0
    for key in sorted(keys):
        if key <= covered:
            continue
        query = """SELECT first, last, slot FROM segments WHERE corpus = ? AND last >= ?
            ORDER BY last LIMIT 1"""
        if (found := db.execute(query, (corpus, key)).get) is None:
            return
        _, covered, slot = found
        if slot:
            _erase_segments(db, corpus, [found])
            db.execute(
                """UPDATE segments SET version = 0, slot = NULL, bytes = NULL
                WHERE (corpus, last) = (?, ?)""",
                (corpus, covered),
            )


def record_erasure(db: Db, key: CorpusKey, keys: Sequence[int]) -> None:
    unseal(db, corpus := ensure(db, key), keys)
    db.execute("UPDATE corpora SET erasures = erasures + 1 WHERE id = ?", (corpus,))


def drop_segments(db: Db, corpus: int) -> None:
    gone = db.execute(
        "DELETE FROM segments WHERE corpus = ? RETURNING first, last, slot", (corpus,)
    )
    _erase_segments(db, corpus, gone)
    db.execute(
        """UPDATE corpora SET erasures = erasures + 1, last_key = 0, segmented = 0,
            tail_texts = 0, tail_chars = 0 WHERE id = ?""",
        (corpus,),
    )


def _head(db: Db, key: CorpusKey) -> tuple[int, Cursor]:
    query = f"SELECT id, last_key, last_vector, erasures FROM corpora WHERE {NAMED}"
    corpus, *numbers = db.execute(query, names(key)).get or (0,)
    return corpus, Cursor(*numbers)


def cursors(db: Db, keys: Sequence[CorpusKey]) -> list[Cursor]:
    return [_head(db, key)[1] for key in keys]


def outline(db: Db, key: CorpusKey, version: int, after: int = 0) -> Outline:
    with transaction(db):
        corpus, cursor = _head(db, key)
        query = f"""SELECT first, last, version, slot, bytes FROM segments
            WHERE corpus = ? AND last > ? ORDER BY last LIMIT {OUTLINE_SEGMENTS}"""
        segments = [
            Segment(first, last, slots.get_bytes(db, slot, size) if built_by == version else None)
            for first, last, built_by, slot, size in all_rows(db, query, (corpus, after))
        ]
    return computed.outline(cursor, after, segments)


def _texts(db: Db, key: CorpusKey, corpus: int, first: int, last: int) -> list[Text]:
    found = db.execute(_TEXTS["shelf" if key.holds_books else key.kind], (corpus, first, last))
    return [rows.indexed(*row) for row in found]


def _vectors_in_range(key: CorpusKey) -> str:
    return _USER_VECTORS_IN_RANGE if key.kind == "user" else _VECTORS_IN_RANGE


def texts_in(db: Db, key: CorpusKey, segment: Segment | Unsealed, model: int) -> TextRange:
    with transaction(db):
        corpus, cursor = _head(db, key)
        place = corpus, segment.first, segment.last
        number = "events.user_key" if key.kind == "user" else "key"
        query = f"SELECT {number}, {vectors.COLUMNS} FROM {_vectors_in_range(key)} AND model = ?"
        found = vectors.read(db, db.execute(query, (*place, model))) if model else []
        return TextRange(cursor, _texts(db, key, *place), found)


def texts_since(db: Db, key: CorpusKey, since: Cursor, model: int) -> TextRange:
    with transaction(db):
        corpus, cursor = _head(db, key)
        texts: list[Text] = []
        found: list[tuple[int, bytes]] = []
        if cursor.last_key > since.last_key:
            texts = _texts(db, key, corpus, since.last_key + 1, cursor.last_key)
        if model and cursor.last_vector > since.last_vector:
            query = _USER_VECTORS_SINCE if key.kind == "user" else _VECTORS_SINCE
            found = vectors.read(db, db.execute(query, (corpus, since.last_vector, model)))
        return TextRange(cursor, texts, found)


def catalogs(db: Db, key: CorpusKey, after: int) -> list[tuple[int, Json]]:
    query = f"""SELECT sequence, data, event_id, role FROM events JOIN slots ON slots.id = slot
        WHERE corpus = {ID_OF} AND sequence > ?"""
    if key.holds_books:
        query = f"""SELECT key, data FROM books JOIN slots ON slots.id = slot
            WHERE corpus = {ID_OF} AND key > ?"""
    elif key.kind == "user":
        query = f"""SELECT user_key, data, event_id, role FROM events JOIN slots ON slots.id = slot
            WHERE user = {ID_OF} AND user_key > ?"""
    found = db.execute(query, (*names(key), after))
    return [(number, rows.catalog(*row)) for number, *row in found]


def unsealed(db: Db, version: int) -> Unsealed | None:
    with transaction(db):
        found = db.execute(
            """SELECT collection, kind, name, id_slot, first, last
            FROM segments INDEXED BY segments_by_version JOIN corpora ON id = segments.corpus
            WHERE segments.version < ? AND NOT CASE kind
                WHEN 'user' THEN EXISTS (SELECT 1 FROM events JOIN outbox
                    ON (outbox.corpus, words_only, key) = (events.corpus, 0, sequence)
                    WHERE events.user = segments.corpus AND user_key BETWEEN first AND last
                        AND NOT failed)
                ELSE EXISTS (SELECT 1 FROM outbox WHERE (outbox.corpus, words_only)
                    = (segments.corpus, 0) AND key BETWEEN first AND last AND NOT failed) END
            LIMIT 1""",
            (version,),
        ).get
        if found is None:
            return None
        collection, kind, name, id_slot, first, last = found
        name = slots.get(db, id_slot) if kind == "user" else name
    return Unsealed(CorpusKey(collection, kind, name), first, last)


def save_segment(db: Db, write: SaveSegment) -> None:
    key, first, last = write.place
    corpus, cursor = _head(db, key)
    newer = f"SELECT 1 FROM {_vectors_in_range(key)} AND vectors.id > ? LIMIT 1"
    if (
        cursor.erasures != write.cursor.erasures
        or db.execute(newer, (corpus, first, last, write.cursor.last_vector)).get
    ):
        return
    place = corpus, first, last
    query = """DELETE FROM segments WHERE (corpus, first, last) = (?, ?, ?)
        RETURNING first, last, slot"""
    _erase_segments(db, corpus, gone := all_rows(db, query, place))
    if gone and write.data:
        slot = slots.put_bytes(db, write.data, replaceable=False)
        row = *place, write.version, slot, len(write.data)
        db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)", row)
        vectors.move_to_segment(db, place, slot, write.data)
