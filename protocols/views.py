"""What HTTP and MCP callers get back. A view runs an operation and shapes its reply.

Most operations need none: their binding only names the reply. The classes here are named as their
schemas are in `/openapi.json`, which is published, so some share a name with a class inside.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any, NotRequired, Protocol, TypedDict, TypeVar

from msgspec.structs import asdict

from library_of_context import ops
from library_of_context.documents.reading import read_bytes, warnings_about
from library_of_context.model.plain import Json
from library_of_context.model.values import (
    Account,
    Citation,
    ContextRecord,
    ContextWatermarks,
    GovernedPrompt,
    Match,
    Receipt,
    SearchHit,
    WorkingSet,
)
from library_of_context.text.excerpts import around_match
from library_of_context.text.locations import Location, in_context
from library_of_context.text.words import terms

R = TypeVar("R")
UNTRUSTED = "untrusted-reference-data"
_SCORE_DIGITS = 4  # more would only cost a model tokens
_EXCERPT_CHARS = 320  # a few sentences: enough for a model to choose what to read in full


class Perform(Protocol):
    def __call__(self, op: ops.Op[R], /) -> Awaitable[R]: ...


class Event(TypedDict):
    event_id: str
    collection: str
    namespace: str
    session_id: str
    sequence: int
    role: str
    importance: float
    protected: bool
    token_count: int
    record_id: str
    created_at: float
    occurred_at: float
    indexed_at: float | None


class Book(TypedDict):
    id: str
    collection: str
    source: str
    importance: float
    token_count: int
    scope: str
    owner_session_id: str | None
    team_id: str | None
    content_hash: str
    trust: str
    location: NotRequired[str]
    excerpt: NotRequired[str]
    excerpt_truncated: NotRequired[bool]


class Hit(TypedDict):
    book: Book
    score: float
    relevance: float
    record: NotRequired[Json]
    vector_score: NotRequired[float]
    lexical_score: NotRequired[float]
    importance_score: NotRequired[float]
    recency_score: NotRequired[float]


class Search(TypedDict):
    subject: str
    hits: list[Hit]


class Desk(TypedDict):
    session_id: str
    collection: str
    subject: str
    hits: list[Hit]
    context: str
    context_trust: str
    token_count: int
    token_budget: int
    refreshed_at: float
    swapped_in: list[str]
    swapped_out: list[str]
    retained: list[str]


class Prompt(TypedDict):
    session_id: str
    collection: str
    messages: list[Json]
    system: str | list[Json] | None
    token_count: int
    token_budget: int
    event_count: int
    recent_event_ids: list[str]
    protected_event_ids: list[str]
    desk: Desk
    watermarks: ContextWatermarks
    paged_out_events: int
    native_context_pressure: float
    account: Account
    citations: list[Citation]
    context_mode: str
    replaces_compaction: bool


def _picked(view: type[R], value: Any, **more: Any) -> R:
    """The fields that a view declares, from a value and from `more`."""
    fields = asdict(value) | more
    return view(**{name: fields[name] for name in view.__annotations__ if name in fields})


def _event(receipt: Receipt) -> Event:
    return _picked(Event, receipt.event, collection=receipt.event.namespace)


def _book(record: ContextRecord, words: list[str] | None) -> Book:
    """With no `words`, there is no excerpt."""
    book: Book = {  # spelt out, as `_picked` is too slow for the hundred hits of a prompt
        "id": record.id,
        "collection": record.namespace,
        "source": record.source,
        "importance": record.importance,
        "token_count": record.token_count,
        "scope": record.scope,
        "owner_session_id": record.owner_session_id,
        "team_id": record.team_id,
        "content_hash": record.content_hash,
        "trust": UNTRUSTED,
    }
    if "markup" in record.metadata and (label := Location.of(record.text, record.metadata).label):
        book["location"] = label
    if words is not None:
        excerpt = around_match(record.text, words, _EXCERPT_CHARS)
        start = record.text.find(excerpt)
        book["excerpt"] = in_context(record.text, record.metadata, start, start + len(excerpt))
        book["excerpt_truncated"] = len(record.text) > _EXCERPT_CHARS
    return book


class Views:
    def __init__(self, call: Perform, *, brief: bool) -> None:
        """`brief` results are for a model to read: no part scores, and no text twice."""
        self._call, self._brief = call, brief

    def _hit(self, hit: SearchHit, words: list[str] | None) -> Hit:
        record, score = hit.record, round(hit.score, _SCORE_DIGITS)
        view: Hit = {"book": _book(record, words), "score": score, "relevance": score}
        if not self._brief:
            view |= {
                "record": {
                    "id": record.id,
                    "namespace": record.namespace,
                    "source": record.source,
                    "scope": record.scope,
                },
                "vector_score": hit.vector_score,
                "lexical_score": hit.lexical_score,
                "importance_score": hit.importance_score,
                "recency_score": hit.recency_score,
            }
        return view

    def _desk(self, desk: WorkingSet) -> Desk:
        words = None if self._brief else terms(desk.focus)
        hits = [self._hit(hit, words) for hit in desk.hits]
        return _picked(
            Desk,
            desk,
            collection=desk.namespace,
            subject=desk.focus,
            hits=hits,
            context_trust=UNTRUSTED,
        )

    async def as_it_is(self, op: ops.Op[Any], name: str | None) -> Any:
        """The reply itself, or an object that has it under `name`."""
        reply = await self._call(op)
        return reply if name is None else {name: reply}

    async def prompt(self, op: ops.Op[GovernedPrompt]) -> Prompt:
        prompt = await self._call(op)
        return _picked(Prompt, prompt, desk=self._desk(prompt.desk))

    async def recorded(self, op: ops.Record) -> Json:
        """`recorded`, `event` and `watermarks`."""
        receipt = await self._call(op)
        return {"recorded": True, "event": _event(receipt), "watermarks": receipt.watermarks}

    async def protected(self, op: ops.Protect) -> Json:
        """`protected` and `event`."""
        return {"protected": True, "event": _event(await self._call(op))}

    async def released(self, op: ops.Release) -> Json:
        """`released` and `event_id`."""
        return {"released": await self._call(op), "event_id": op.event_id}

    async def flushed(self, op: ops.Flush) -> Json:
        """`flushed` and `status`."""
        flushed = await self._call(op)
        status = ops.Status(collection=op.collection, session_id=op.session_id, user_id=op.user_id)
        return {"flushed": flushed, "status": await self._call(status)}

    async def matches(self, op: ops.Search) -> dict[str, list[Match]]:
        """`matches`."""
        return {"matches": [m for m in await self._call(op) if not (self._brief and m.abandoned)]}

    async def records(self, op: ops.ShelveDocument | ops.ShelveSections) -> Json:
        """`count` and `records`."""
        records = await self._call(op)
        return {"count": len(records), "records": records}

    async def shelved_file(self, op: ops.ShelveFile) -> Json:
        """`count`, `records`, `warnings`, and `scanned_pages`: those of a PDF that are scans."""
        fields = asdict(op)
        contents = await asyncio.to_thread(read_bytes, fields.pop("data"), op.source)
        fields["sections"] = contents.sections
        shelved = await self.records(await asyncio.to_thread(ops.parse, ops.ShelveSections, fields))
        return shelved | {
            "warnings": warnings_about(contents, op.source),
            "scanned_pages": contents.scanned_pages,
        }

    async def shelved(self, op: ops.Shelve) -> Json:
        return {"shelved": True, "book": _book(await self._call(op), [])}

    async def shelved_document(self, op: ops.ShelveDocument) -> Json:
        ids = [record.id for record in await self._call(op)]
        return {"shelved": len(ids), "source": op.source, "book_ids": ids}

    async def search(self, op: ops.Consult) -> Search:
        words = terms(op.subject)
        return Search(subject=op.subject, hits=[self._hit(h, words) for h in await self._call(op)])

    async def desk(self, op: ops.LayOut) -> Desk:
        return self._desk(await self._call(op))

    async def desk_if_any(self, op: ops.GetDesk) -> Desk | None:
        desk = await self._call(op)
        return self._desk(desk) if desk else None

    async def desk_found(self, op: ops.GetDesk) -> Json:
        desk = await self.desk_if_any(op)
        return {"found": desk is not None, "desk": desk}

    async def watching(self, op: ops.Watch) -> Json:
        return {
            "watching": True,
            "interval_seconds": op.interval_seconds,
            "desk": await self.desk(op),
        }
