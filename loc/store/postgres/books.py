"""Statements on books. Those that change any are made under `lock`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.plain import Json
from library_of_context.model.values import ThreadKey
from library_of_context.store import computed, rows
from library_of_context.store.postgres import corpora
from library_of_context.store.postgres.corpora import AT, TAIL, digest, place
from library_of_context.store.postgres.sql import Db, as_json, decoded, each_of, encoded, looked_up
from library_of_context.store.values import DocumentRow

_SELECT = f"""SELECT data, collection_name, id, kind, name, source, origin_session, origin_sequence,
        importance, tokens, created_at, books.updated_at, expires_at, key
    FROM @books, {looked_up("corpora", "collection, corpus", "$1, books.corpus")}
    WHERE """
_WITH_KEYS = each_of("$2::bigint[]", "books", "collection = $1 AND key = wanted")
_WITH_IDS = each_of("$2::bytea[]", "books", "collection = $1 AND id = wanted")
_READ_TOGETHER = 256
_INSERTED_TOGETHER = 1000  # keeps a statement's one value far below the server's limit of 1 GB


def _select(db: Db, where: str, *values: Any) -> list[Book]:
    found = db.rows(_SELECT + where, *values)
    return [rows.book([data, *decoded(rest)]) for data, *rest in found]


def select(db: Db, where: str, collection: bytes, *values: Any) -> list[Book]:
    return _select(db, f"books.collection = $1 AND {where}", collection, *values)


def with_ids(db: Db, collection: str, ids: Iterable[str]) -> dict[str, Book]:
    wanted = [each.encode() for each in ids]
    return {b.id: b for b in _select(db, _WITH_IDS, digest(collection), wanted)}


def by_key(db: Db, collection: str, keys: Sequence[int], now: float) -> list[Book]:
    where = f"{_WITH_KEYS} AND coalesce(expires_at > $3, true) ORDER BY key"
    return _select(db, where, digest(collection), list(keys), now)


def keys_on(db: Db, shelf: CorpusKey) -> list[int]:
    return db.column(f"SELECT key FROM @books WHERE {AT}", *place(shelf))


def of_source(db: Db, collection: str, shelf: Shelf, source: str) -> list[Book]:
    where = "sha256(books.corpus || source) = sha256($2::bytea || $3::bytea) ORDER BY key"
    return select(db, where, *place(CorpusKey.of_shelf(collection, shelf)), source.encode())


def sources(db: Db, collection: str, shelves: Sequence[Shelf]) -> list[DocumentRow]:
    query = f"""SELECT source, count(*), max(updated_at) FROM @books WHERE {AT}
        GROUP BY source ORDER BY source"""
    return [
        DocumentRow(shelf, *decoded(row))
        for shelf in shelves
        for row in db.rows(query, *place(CorpusKey.of_shelf(collection, shelf)))
    ]


def copies(db: Db, thread: ThreadKey, sequences: Sequence[int] | None) -> list[Book]:
    origin = digest(thread.collection), thread.session_id.encode()
    if sequences is None:
        return select(db, "origin_session = $2 ORDER BY key", *origin)
    where = "origin_session = $2 AND origin_sequence = ANY($3::bigint[]) ORDER BY key"
    return select(db, where, *origin, list(sequences))


def on_shelf(db: Db, shelf: CorpusKey) -> list[Book]:
    return select(db, "books.corpus = $2 ORDER BY key", *place(shelf))


def in_collection(db: Db, collection: str) -> Iterator[Book]:
    after, page = 0, f"key > $2 ORDER BY key LIMIT {_READ_TOGETHER}"
    while some := select(db, page, digest(collection), after):
        yield from some
        after = some[-1].key


def expired(db: Db, now: float) -> list[Book]:
    query = "SELECT DISTINCT collection FROM @books WHERE expires_at <= $1 ORDER BY collection"
    found = []
    for collection in db.column(query, now):
        corpora.lock(db, [corpora.project_of(collection)])
        found += select(db, "expires_at <= $2", collection, now)
    return found


def lock(db: Db, collection: str) -> None:
    """One lock for all shelves, as ids are unique across them and an erasure reaches them all."""
    corpora.create_and_lock(db, corpora.project(collection))


def _by_shelf(some: Iterable[Book]) -> dict[CorpusKey, list[Book]]:
    shelves: dict[CorpusKey, list[Book]] = {}
    for each in some:
        shelves.setdefault(CorpusKey.of_shelf(each.collection, each.shelf), []).append(each)
    return shelves


def delete(db: Db, collection: str, keys: Sequence[int]) -> None:
    db.run(f"DELETE FROM @books WHERE {_WITH_KEYS}", digest(collection), list(keys))


def _record(new: Book) -> Json:
    session, sequence = rows.book_origin(new)
    numbers = "key", "importance", "tokens", "created_at", "updated_at", "expires_at"
    return {
        **place(CorpusKey.of_shelf(new.collection, new.shelf))._asdict(),
        **{name: getattr(new, name) for name in numbers},
        "id": new.id.encode(),
        "source": new.source.encode(),
        "origin_session": encoded(session),
        "origin_sequence": sequence,
        "chars": len(new.text),
        "data": rows.book_data(new),
    }


def insert(db: Db, new: Sequence[Book]) -> list[Book]:
    keys = corpora.new_keys(db, len(new))
    keyed = [replace(each, key=key) for each, key in zip(new, keys, strict=True)]
    for shelf, added in _by_shelf(keyed).items():
        at = corpora.create_and_lock(db, shelf)
        tail = computed.Tail(*db.row(f"SELECT {TAIL} FROM @corpora WHERE {AT}", *at))
        corpora.grow(db, at, tail, [(each.key, len(each.text)) for each in added])
    for start in range(0, len(keyed), _INSERTED_TOGETHER):
        db.run(
            """WITH added AS (
                INSERT INTO @books SELECT * FROM json_populate_recordset(NULL::@books, $1::json)
                RETURNING collection, corpus, key, chars)
            INSERT INTO @outbox (collection, corpus, key, chars) SELECT * FROM added""",
            as_json(map(_record, keyed[start : start + _INSERTED_TOGETHER])),
        )
    return keyed
