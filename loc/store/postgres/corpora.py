"""Statements on corpora: their rows and locks, their segments, and reading one for an index.

In the statements of this package, `$1` is the collection and `$2` the corpus wherever there is one.
Each read is one statement, so it sees one moment.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.plain import Json
from library_of_context.model.values import ThreadKey
from library_of_context.store import computed, rows
from library_of_context.store.computed import OUTLINE_SEGMENTS
from library_of_context.store.postgres.sql import NOW, Db, decoded, each_of, looked_up
from library_of_context.store.values import Cursor, Outline, Segment, TextRange, Unsealed
from library_of_context.store.writes import SaveSegment

AT = "collection = $1 AND corpus = $2"
TAIL = "segmented, tail_texts, tail_chars"
_MINE = "mine.collection, mine.corpus, mine.sequence"
USER_EVENTS = f"""@user_events mine
    JOIN {looked_up("events", "collection, corpus, sequence", _MINE)}
    USING (collection, corpus, sequence)"""
IN_USER_CORPUS = "NOT forgotten AND NOT abandoned AND role NOT IN ('system', 'developer')"
# A server that crashes loses the newest vectors, which are not durable. Stamps follow its clock so
# that they do not then come again, when a reader has seen them already.
NEXT_STAMP = f"greatest(last_vector + 1, ({NOW} * 1e6)::bigint)"
_CURSOR = "last_key, last_vector, erasures"
_DAY = "floor((occurred_at + utc_offset) / 86400)::bigint"
_TEXTS = {  # with keys from $3 to $4
    "history": f"""SELECT sequence, data, {_DAY}, importance, occurred_at, role, NULL::bytea,
            NULL::float8, 0::bigint, false
        FROM @events WHERE {AT} AND sequence BETWEEN $3 AND $4 AND NOT forgotten
            AND (dialect IS NULL OR role NOT IN ('system', 'developer'))""",
    "user": f"""SELECT key, data, {_DAY}, importance, occurred_at, role,
            (SELECT name FROM @corpora WHERE collection = $1 AND corpus = events.corpus),
            NULL::float8, sequence, visibility > 0
        FROM {USER_EVENTS}
        WHERE collection = $1 AND of_user = $2 AND key BETWEEN $3 AND $4 AND {IN_USER_CORPUS}""",
    "shelf": f"""SELECT key, data, 0::bigint, importance, updated_at, '',
            CASE WHEN origin_sequence IS NOT NULL THEN origin_session END, expires_at, 0::bigint,
            false
        FROM @books WHERE {AT} AND key BETWEEN $3 AND $4""",
}
_USER_VECTORS = f"""SELECT mine.key, data, model, mine.stamp
    FROM @user_events mine, {looked_up("vectors", "collection, corpus, key", _MINE)}
    WHERE mine.collection = $1"""
_OWN_VECTORS = "SELECT key, data, model, stamp FROM @vectors WHERE collection = $1"
_JOB_OF_MINE = looked_up("outbox", "collection, corpus, key, words_only", f"{_MINE}, false")
_DIGEST_BYTES = 16  # stored in place of a name: 128 bits do not collide, and keep indexes small


class Place(NamedTuple):
    """The key of a corpus's rows."""

    collection: bytes
    corpus: bytes


@lru_cache(4096)
def digest(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()[:_DIGEST_BYTES]


def place(key: CorpusKey | ThreadKey) -> Place:
    key = CorpusKey.of_thread(key) if isinstance(key, ThreadKey) else key
    return Place(digest(key.collection), digest(f"{key.kind} {key.name}"))


def project(collection: str) -> CorpusKey:
    """Its row is the lock on all of a collection's books."""
    return CorpusKey(collection, "project", "")


def project_of(collection: bytes) -> Place:
    return place(project(""))._replace(collection=collection)


def listed(table: str, column: str, keys: str = "$3::bigint[]") -> str:
    """A condition for the corpus's rows with these keys."""
    return each_of(keys, table, f"{AT} AND {column} = wanted")


def create_and_lock(db: Db, key: CorpusKey) -> Place:
    db.run(
        """INSERT INTO @corpora (collection, corpus, collection_name, kind, name)
        VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (collection, corpus) DO UPDATE SET name = $5 WHERE corpora.name IS NULL""",
        *place(key),
        key.collection.encode(),
        key.kind,
        key.name.encode(),
    )
    return place(key)


def lock(db: Db, places: Iterable[Place]) -> None:
    for each in sorted(set(places)):
        db.run(f"SELECT FROM @corpora WHERE {AT} FOR NO KEY UPDATE", *each)


def new_keys(db: Db, count: int) -> list[int]:
    return sorted(db.column("SELECT nextval('@keys') FROM generate_series(1, $1::bigint)", count))


def grow(db: Db, at: Place, tail: computed.Tail, added: Sequence[tuple[int, int]]) -> None:
    """Note new texts by key and size."""
    tail, filled = computed.fill_segments(tail, added)
    for segment in filled:
        db.run("INSERT INTO @segments VALUES ($1, $2, $3, $4)", *at, *segment)
    db.run(
        f"UPDATE @corpora SET (last_key, {TAIL}) = ($3, $4, $5, $6) WHERE {AT}",
        *(*at, added[-1][0], *tail),
    )


def record_erasure(db: Db, key: CorpusKey, keys: Sequence[int]) -> None:
    at = place(key)
    db.run(f"UPDATE @corpora SET erasures = erasures + 1 WHERE {AT}", *at)
    db.run(
        f"""UPDATE @segments SET version = 0, data = NULL WHERE {AT} AND data IS NOT NULL
            AND EXISTS (SELECT FROM unnest($3::bigint[]) key WHERE key BETWEEN first AND last)""",
        *(*at, list(keys)),
    )


def drop_segments(db: Db, at: Place) -> None:
    db.run(f"DELETE FROM @segments WHERE {AT}", *at)
    db.run(
        f"""UPDATE @corpora SET (erasures, last_key, {TAIL}) = (erasures + 1, 0, 0, 0, 0)
        WHERE {AT}""",
        *at,
    )


def cursors(db: Db, keys: Sequence[CorpusKey]) -> list[Cursor]:
    places, found = [place(key) for key in keys], {}
    named = each_of("$2::bytea[]", "corpora", "collection = $1 AND corpus = wanted")
    query = f"SELECT corpus, {_CURSOR} FROM @corpora WHERE {named}"
    for collection in {each.collection for each in places}:
        wanted = [each.corpus for each in places if each.collection == collection]
        for corpus, *numbers in db.rows(query, collection, wanted):
            found[collection, corpus] = Cursor(*numbers)
    return [found.get(each, Cursor()) for each in places]


def outline(db: Db, key: CorpusKey, version: int, after: int = 0) -> Outline:
    found = db.rows(
        f"""SELECT {_CURSOR}, first, last, CASE WHEN segments.version = $3 THEN data END
        FROM @corpora LEFT JOIN (
            SELECT * FROM @segments WHERE {AT} AND last > $4 ORDER BY last LIMIT {OUTLINE_SEGMENTS}
        ) AS segments USING (collection, corpus) WHERE {AT} ORDER BY last""",
        *(*place(key), version, after),
    )
    cursor = Cursor(*found[0][:3]) if found else Cursor()
    return computed.outline(
        cursor, after, [Segment(*row[3:]) for row in found if row[3] is not None]
    )


def _vectors_in_range(key: CorpusKey) -> str:
    if key.kind == "user":
        return f"({_USER_VECTORS} AND of_user = $2 AND mine.key BETWEEN $3 AND $4) AS vectors"
    return f"({_OWN_VECTORS} AND corpus = $2 AND key BETWEEN $3 AND $4) AS vectors"


def _vectors_since(key: CorpusKey) -> str:
    if key.kind == "user":
        return f"({_USER_VECTORS} AND of_user || '' = $2 AND mine.stamp > $6) AS vectors"
    return f"({_OWN_VECTORS} AND corpus || '' = $2 AND stamp > $6) AS vectors"


def _text_range(db: Db, key: CorpusKey, vectors: str, *values: int) -> TextRange:
    """The values: the first and last key of the texts, the model, and any for `vectors`."""
    of_kind = _TEXTS["shelf" if key.holds_books else key.kind]
    found = db.rows(
        f"""SELECT 'text', *, NULL::bigint[] FROM ({of_kind}) AS texts
        UNION ALL SELECT 'vector', key, data, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
            FROM {vectors} WHERE $5 > 0 AND model = $5
        UNION ALL SELECT 'cursor', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
            ARRAY[{_CURSOR}] FROM @corpora WHERE {AT}""",
        *place(key),
        *values,
    )
    cursor, texts, embedded = Cursor(), [], []
    for part, number, data, *about, numbers in sorted(found, key=itemgetter(1)):
        if part == "text":
            day, importance, at, role, origin, *rest = about
            session = (origin or b"").decode()
            texts.append(rows.indexed(number, data, day, importance, at, role, session, *rest))
        elif part == "vector":
            embedded.append((number, data))
        else:
            cursor = Cursor(*numbers)
    return TextRange(cursor, texts, embedded)


def texts_in(db: Db, key: CorpusKey, segment: Segment | Unsealed, model: int) -> TextRange:
    return _text_range(db, key, _vectors_in_range(key), segment.first, segment.last, model)


def texts_since(db: Db, key: CorpusKey, since: Cursor, model: int) -> TextRange:
    values = since.last_key + 1, computed.LAST_KEY, model, since.last_vector
    return _text_range(db, key, _vectors_since(key), *values)


def catalogs(db: Db, key: CorpusKey, after: int) -> list[tuple[int, Json]]:
    query = f"SELECT sequence, data, event_id, role FROM @events WHERE {AT} AND sequence > $3"
    if key.holds_books:
        query = f"SELECT key, data FROM @books WHERE {AT} AND key > $3"
    elif key.kind == "user":
        query = f"""SELECT key, data, event_id, role FROM {USER_EVENTS}
            WHERE collection = $1 AND of_user = $2 AND key > $3"""
    found = db.rows(f"{query} ORDER BY 1", *place(key), after)
    return [(number, rows.catalog(data, *decoded(names))) for number, data, *names in found]


def unsealed(db: Db, version: int) -> Unsealed | None:
    found = db.row(
        f"""SELECT collection_name, kind, name, first, last
        FROM @segments s, {looked_up("corpora", "collection, corpus", "s.collection, s.corpus")}
        WHERE s.version < $1 AND NOT CASE kind
            WHEN 'user' THEN EXISTS (SELECT FROM @user_events mine, {_JOB_OF_MINE}
                WHERE (mine.collection, mine.of_user) = (s.collection, s.corpus)
                    AND mine.key BETWEEN first AND last AND NOT failed)
            ELSE EXISTS (SELECT FROM @outbox o WHERE (o.collection, o.corpus)
                = (s.collection, s.corpus) AND key BETWEEN first AND last
                AND NOT failed AND NOT words_only) END
        LIMIT 1""",
        version,
    )
    return found and Unsealed(CorpusKey(*decoded(found[:3])), *found[3:])


def save_segment(db: Db, write: SaveSegment) -> None:
    key, first, last = write.place
    lock(db, [place(project(key.collection) if key.holds_books else key)])
    unchanged = f"""{AT} AND (first, last) = ($3, $4)
        AND (SELECT erasures FROM @corpora WHERE {AT}) = $5
        AND NOT EXISTS (SELECT FROM {_vectors_in_range(key)} WHERE stamp > $6)"""
    values = *place(key), first, last, write.cursor.erasures, write.cursor.last_vector
    if write.data:
        built = f"UPDATE @segments SET version = $7, data = $8 WHERE {unchanged}"
        db.run(built, *values, write.version, write.data)
    else:
        db.run(f"DELETE FROM @segments WHERE {unchanged}", *values)
