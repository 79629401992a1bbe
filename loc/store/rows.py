"""How events and books lie in a row of any store.

All that people wrote is in one value, `data`: a JSON array of the text, the metadata and, for an
event, the provider's own form. That form is `true` if it is only the role and the text. Otherwise,
if it holds the whole text as one string, the string is left empty, and a fourth item gives its
path. Nulls at the end may be left out. The other columns hold ids and numbers.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import Text
from library_of_context.model.events import Event, speaker_of
from library_of_context.model.parts import Path, replaced, strings
from library_of_context.model.plain import Json
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.users import Note
from library_of_context.model.values import ContextScope

EVENT_COLUMNS = (
    *("sequence", "event_id", "role", "fingerprint", "parent", "importance", "protected"),
    *("released", "forgotten", "dialect", "tokens", "occurred_at", "utc_offset", "created_at"),
    "indexed_at",
)
FAILURE_COLUMNS = ("event_id", "sequence", "attempts", "error")
COUNTS = ("records", "threads", "thread_events", "pending_embeddings", "failed_embeddings")


class _Start(msgspec.Struct, array_like=True):
    """The start of `data`. The rest of it is passed over."""

    text: str
    metadata: msgspec.Raw = msgspec.Raw(b"null")


class _EventData(msgspec.Struct, array_like=True):
    text: str
    metadata: Json | None = None
    native: Json | bool | None = None
    path: Path | None = None


_decode_event = msgspec.json.Decoder(_EventData).decode
_decode_start = msgspec.json.Decoder(_Start).decode
decode_state = msgspec.json.Decoder(ThreadState).decode
decode_notes = msgspec.json.Decoder(tuple[Note, ...]).decode


def _plain_form(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def event_data(event: Event) -> bytes:
    start, native = (event.content, event.metadata or None), event.native
    if native is None:
        return msgspec.json.encode(start if event.metadata else start[:1])
    # In that order too, as a provider's cache may go by the bytes.
    if [*native.items()] == [*_plain_form(event.role, event.content).items()]:
        return msgspec.json.encode((*start, True))
    for path, _, text in strings(native):
        if text and text == event.content:
            return msgspec.json.encode((*start, replaced(native, path, ""), path))
    return msgspec.json.encode((*start, native))


def book_data(book: Book) -> bytes:
    return msgspec.json.encode((book.text, book.metadata or None))


def content(data: bytes) -> str:
    return _decode_start(data).text


def indexed(key: int, data: bytes, *about: Any) -> Text:
    """`about` are the fields of a `Text` that follow its text."""
    stored = _decode_event(data)
    speaker = "" if isinstance(stored.native, bool) else speaker_of(stored.native)
    return Text(key, stored.text, *about)._replace(speaker=speaker)


def catalog(data: bytes, *event_id_and_role: str) -> Json:
    """The metadata that filters see. A book has no more than its `data`."""
    metadata: Json = msgspec.json.decode(_decode_start(data).metadata) or {}
    return metadata | dict(zip(("event_id", "role"), event_id_and_role, strict=False))


def event(row: Sequence[Any]) -> Event:
    """From `data` and the EVENT_COLUMNS."""
    data, *columns = row
    stored, fields = _decode_event(data), dict(zip(EVENT_COLUMNS, columns, strict=True))
    fields |= {flag: bool(fields[flag]) for flag in ("protected", "released", "forgotten")}
    text, native = stored.text, stored.native
    if isinstance(native, bool):
        native = _plain_form(fields["role"], text)
    elif stored.path:
        native = replaced(native, stored.path, text)
    return Event(content=text, metadata=stored.metadata or {}, native=native, **fields)


def book_origin(book: Book) -> tuple[str | None, int | None]:
    """The thread that it was copied from, and the event unless it copies one of its books."""
    return book.origin or (book.promoted_from, None)


def book(row: Sequence[Any]) -> Book:
    data, collection, book_id, kind, owner, source, session, sequence, *numbers = row
    importance, tokens, created_at, updated_at, expires_at, key = numbers
    text, metadata, *_ = msgspec.json.decode(data)
    return Book(
        collection=collection,
        id=book_id,
        shelf=Shelf(ContextScope(kind), owner),
        text=text,
        metadata=metadata or {},
        source=source,
        importance=importance,
        tokens=tokens,
        created_at=created_at,
        updated_at=updated_at,
        expires_at=expires_at,
        origin=None if sequence is None else (session, sequence),
        promoted_from=session if sequence is None else None,
        key=key,
    )
