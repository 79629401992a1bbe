"""Carry the records of requests to another database, in which the same texts have other keys."""

from collections.abc import Iterable, Iterator, Mapping
from zlib import crc32

import msgspec
from msgspec.structs import replace

from library_of_context.model.books import Book
from library_of_context.model.events import EventHeader, id_fingerprint
from library_of_context.model.refs import Place, Ref, SourceKind
from library_of_context.paging.records import Request

_GONE = SourceKind.BOOK, 0  # no book has this key


def checksum_of(headers: Iterable[EventHeader]) -> int:
    return crc32(msgspec.json.encode([(h.fingerprint, bool(h.forgotten)) for h in headers]))


def identity_of(book: Book) -> int:
    return id_fingerprint(*book.shelf, book.text)


def outside_keys(request: Request) -> Iterator[int]:
    """Of books and of other threads' events, which never coincide."""
    shown = (ref for refs in request.layout.recalled.values() for ref in refs)
    refs = (*shown, *(hit.ref for hit in request.recalled + request.missed))
    return (ref.key for ref in refs if ref.kind != SourceKind.EVENT)


def rekeyed(request: Request, places: Mapping[int, Place]) -> Request:
    """`places` says where the text of each old key is now. Any other counts as erased."""

    def moved(ref: Ref) -> Ref:
        if ref.kind == SourceKind.EVENT:
            return ref
        kind, key = places.get(ref.key, _GONE)
        return ref._replace(kind=kind, key=key)

    recalled = {at: tuple(map(moved, refs)) for at, refs in request.layout.recalled.items()}
    return replace(
        request,
        layout=replace(request.layout, recalled=recalled),
        recalled=tuple(replace(hit, ref=moved(hit.ref)) for hit in request.recalled),
        missed=tuple(replace(hit, ref=moved(hit.ref)) for hit in request.missed),
    )
