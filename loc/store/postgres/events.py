"""Statements that read threads and their events."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import PLAIN_DIALECT, Event, EventHeader
from library_of_context.model.refs import OtherEvent
from library_of_context.model.thread_state import Ranges
from library_of_context.model.users import ThreadSummary, Visibility, title_of
from library_of_context.model.values import ThreadKey
from library_of_context.store import computed, rows
from library_of_context.store.postgres import corpora
from library_of_context.store.postgres.corpora import (
    AT,
    IN_USER_CORPUS,
    USER_EVENTS,
    digest,
    listed,
    place,
)
from library_of_context.store.postgres.sql import Db, as_json, decoded, each_of
from library_of_context.store.values import Seen, ThreadChanges

_FIELDS = f"data, {', '.join(rows.EVENT_COLUMNS)}"
_SESSION = "(SELECT name FROM @corpora WHERE collection = $1 AND corpus = events.corpus)"
_OLDER = "NOT forgotten AND least(occurred_at, created_at) < $3::float8"
_USER_ID = "(SELECT name FROM @corpora WHERE collection = $1 AND corpus = thread.of_user)"
_IS_NATIVE = f"coalesce(dialect <> '{PLAIN_DIALECT}', FALSE)"


def _event(row: Sequence[Any]) -> Event:
    data, sequence, event_id, *rest = row
    return rows.event((data, sequence, event_id.decode(), *rest))


def _select(db: Db, where: str, *values: Any) -> list[Event]:
    query = f"SELECT {_FIELDS} FROM @events WHERE {where} ORDER BY sequence"
    return [_event(row) for row in db.rows(query, *values)]


def changes(db: Db, key: ThreadKey, since: Seen) -> ThreadChanges | None:
    head = db.row(f"SELECT version, requests, author FROM @corpora WHERE {AT}", *place(key))
    version, requests, author = head or (0, 0, 0)
    if version < since.version:  # after a restore or a failover, all that it holds is in doubt
        return ThreadChanges(erasures=-1)
    if version == since.version and computed.knows_requests(since, requests, author):
        return None
    found = db.row(
        f"""SELECT version, erasures, last_key, state, {_USER_ID}, requests, author,
            (SELECT record FROM @requests WHERE {AT} AND number = requests),
            array(SELECT ROW({_FIELDS}) FROM @events
                WHERE collection = $1 AND corpus || '' = $2 AND protected AND NOT released)
        FROM @corpora thread WHERE {AT}""",
        *place(key),
    )
    version, erasures, length, state, user_id, requests, author, record, protected = found
    return ThreadChanges(
        version=version,
        erasures=erasures,
        length=length,
        state=rows.decode_state(state),
        user_id=user_id and user_id.decode(),
        protected=tuple(sorted(map(_event, protected), key=lambda event: event.sequence)),
        requests=requests,
        last_request=None if computed.knows_requests(since, requests, author) else record,
    )


def headers(db: Db, key: ThreadKey, first: int, last: int) -> list[EventHeader]:
    found = db.rows(
        f"""SELECT role, parent, fingerprint, {_IS_NATIVE}, forgotten, tokens
        FROM @events WHERE {AT} AND sequence BETWEEN $3 AND $4 ORDER BY sequence""",
        *(*place(key), first, last),
    )
    return [EventHeader(*row) for row in found]


def by_sequence(db: Db, key: ThreadKey, sequences: Sequence[int]) -> list[Event]:
    return _select(db, listed("events", "sequence"), *place(key), list(sequences))


def by_id(db: Db, key: ThreadKey, event_ids: Sequence[str]) -> list[Event]:
    named = "collection = $1 AND corpus || event_id = $2::bytea || wanted"
    ids = [each.encode() for each in event_ids]
    return _select(db, each_of("$3::bytea[]", "events", named), *place(key), ids)


def of_users(db: Db, collection: str, keys: Sequence[int]) -> list[OtherEvent]:
    found = db.rows(
        f"""SELECT {_SESSION}, key, {_FIELDS} FROM unnest($2::bigint[]) AS wanted, LATERAL (
            SELECT * FROM {USER_EVENTS}
            WHERE collection = $1 AND key + 0 = wanted AND {IN_USER_CORPUS} AND visibility = 0
            OFFSET 0) AS events""",
        *(digest(collection), sorted(set(keys))),
    )
    return _other_events(collection, found)


def _other_events(collection: str, found: list[Any]) -> list[OtherEvent]:
    return [
        OtherEvent(ThreadKey(collection, name.decode()), _event(row), key)
        for name, key, *row in found
    ]


def messages_of_user(
    db: Db, user: CorpusKey, visibility: Visibility, limit: int, before: tuple[float, int]
) -> list[OtherEvent]:
    found = db.rows(
        f"""SELECT {_SESSION}, key, {_FIELDS} FROM {USER_EVENTS}
        WHERE collection = $1 AND of_user || '' = $2 AND visibility = $3::smallint
            AND said_at IS NOT NULL AND (said_at, key) < ($4::float8, $5::bigint)
            AND {IN_USER_CORPUS}
        ORDER BY said_at DESC, key DESC LIMIT $6""",
        *(*place(user), int(visibility), *before, limit),
    )
    return _other_events(user.collection, found)


def holding(
    db: Db, collection: str, words: Sequence[Sequence[str]], limit: int
) -> list[tuple[str, Event]]:
    folded, number = """lower(encode({}, 'escape') COLLATE "C")""".format, count(3)
    tests = (
        " OR ".join(f"strpos({folded('data')}, {folded(f'${next(number)}::bytea')}) > 0" for _ in w)
        for w in words
    )
    found = db.rows(
        f"""SELECT {_SESSION}, {_FIELDS} FROM @events
        WHERE collection = $1 AND NOT forgotten
            AND (dialect IS NULL OR role NOT IN ('system', 'developer'))
            AND ({") AND (".join(tests)})
        ORDER BY occurred_at DESC LIMIT $2""",
        *(digest(collection), limit, *(one.encode() for spellings in words for one in spellings)),
    )
    return [(name.decode(), _event(row)) for name, *row in found]


def sessions_older(db: Db, collection: str, user_id: str | None, at: float) -> list[str]:
    found = db.column(
        f"""SELECT name FROM @corpora thread WHERE collection = $1 AND kind = 'history'
            AND {"true" if user_id is None else "of_user = $2"} AND EXISTS (SELECT FROM @events
                WHERE collection = $1 AND corpus = thread.corpus AND {_OLDER})""",
        *(*place(CorpusKey.of_user(collection, user_id or "")), at),
    )
    return decoded(found)


def older(db: Db, key: ThreadKey, at: float) -> list[int]:
    return db.column(f"SELECT sequence FROM @events WHERE {AT} AND {_OLDER}", *place(key), at)


def sessions_with_digest(db: Db, collection: str, digest: str) -> list[str]:
    query = """SELECT name FROM @corpora
        WHERE collection = $1 AND substring(sha256(name) FOR 6) = $2 AND kind = 'history'"""
    return decoded(db.column(query, corpora.digest(collection), bytes.fromhex(digest)))


def tokens(db: Db, key: ThreadKey, runs: Ranges) -> tuple[int, list[int]]:
    total, uncounted = db.row(
        f"""SELECT coalesce(sum(tokens), 0)::bigint,
            array_agg(sequence) FILTER (WHERE tokens IS NULL)
        FROM unnest($3::bigint[], $4::bigint[]) AS run (first, last), @events
        WHERE {AT} AND sequence BETWEEN first AND last""",
        *(*place(key), [first for first, _ in runs], [last for _, last in runs]),
    )
    return total, sorted(uncounted or ())


def aliases(db: Db, key: ThreadKey) -> list[tuple[int, int]]:
    query = f"SELECT fingerprint, sequence FROM @aliases WHERE {AT} ORDER BY 1, 2"
    return db.rows(query, *place(key))


def tombstones(db: Db, key: ThreadKey) -> dict[int, int]:
    return dict(db.rows(f"SELECT mark, times FROM @tombstones WHERE {AT} ORDER BY 1", *place(key)))


def _titles(db: Db, collection: bytes, abandoned: dict[bytes, Ranges]) -> dict[bytes, str]:
    """From the user's first message on each thread's branch."""
    found = db.rows(
        """SELECT thread.corpus, data
        FROM json_to_recordset($2::json) AS thread (corpus bytea, abandoned json), LATERAL (
            SELECT data FROM @events WHERE collection = $1 AND corpus = thread.corpus
                AND role = 'user' AND NOT forgotten
                AND NOT EXISTS (SELECT FROM json_array_elements(abandoned) AS run
                    WHERE sequence BETWEEN (run ->> 0)::bigint AND (run ->> 1)::bigint)
            ORDER BY sequence LIMIT 1) AS first""",
        collection,
        as_json({"corpus": corpus, "abandoned": runs} for corpus, runs in abandoned.items()),
    )
    return {corpus: title_of(rows.content(data)) for corpus, data in found}


def threads(
    db: Db, collection: str, user_id: str | None, limit: int, before: tuple[float, str] | None
) -> list[ThreadSummary]:
    at = place(CorpusKey.of_user(collection, user_id or ""))
    moment, session_id = before or (math.inf, "")
    found = db.rows(
        f"""SELECT corpus, state, name, {_USER_ID}, last_key, updated_at FROM @corpora thread
        WHERE collection = $1 AND {"true" if user_id is None else "of_user = $2"}
            AND updated_at IS NOT NULL AND (updated_at, name) < ($3::float8, $4)
        ORDER BY updated_at DESC, thread.name DESC LIMIT $5""",
        *(*at, moment, session_id.encode(), limit),
    )
    abandoned = {corpus: rows.decode_state(state).abandoned for corpus, state, *_ in found}
    titles = _titles(db, at.collection, abandoned)
    return [
        ThreadSummary(
            session_id=name.decode(),
            user_id=user and user.decode(),
            title=titles.get(corpus, ""),
            event_count=length,
            updated_at=updated_at,
        )
        for corpus, _, name, user, length, updated_at in found
    ]


def sessions(db: Db, collection: str) -> list[str]:
    found = db.column(
        """SELECT DISTINCT name FROM @corpora WHERE collection = $1 AND CASE kind
            WHEN 'history' THEN last_key > 0 OR state != '{}' OR of_user IS NOT NULL
            WHEN 'thread' THEN EXISTS (SELECT FROM @books
                WHERE collection = $1 AND corpus = corpora.corpus) END
        ORDER BY name""",
        digest(collection),
    )
    return decoded(found)
