"""The record that is kept of each request, and its bytes: compressed MessagePack.

A record holds ids and numbers, never text. It carries a version, and records of every earlier
version are read as the present one.
"""

import math
import zlib
from typing import Any

import msgspec
from msgspec import Struct

from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.scores import Scores
from library_of_context.model.thread_state import Ranges
from library_of_context.paging.frames import Passage
from library_of_context.paging.layout import Clip, Layout, spans_of

_VERSION = 3  # release 1.0.0 wrote records with no version
# A record has a few kilobytes. Setting up zlib's usual 256 takes longer than compressing them.
_WINDOW_BITS, _MEMORY_LEVEL = 12, 4


class RecordedHit(Struct, frozen=True, array_like=True, gc=False):
    """A hit as a record stores it: with its scores in whole percent, which take a byte each."""

    ref: Ref
    total: int
    vector: int
    lexical: int
    weak: bool
    why: str = ""

    @classmethod
    def of(cls, passage: Passage) -> "RecordedHit":
        s = passage.scores
        percents = round(100 * s.total), int(100 * s.vector), math.ceil(100 * s.lexical)
        return cls(passage.ref, *percents, s.weak, s.why)

    @property
    def scores(self) -> Scores:
        shares = self.total / 100, self.vector / 100, self.lexical / 100
        return Scores(*shares, weak=self.weak, why=self.why)


class Request(Struct, frozen=True, omit_defaults=True):
    at: float
    dialect: str
    layout: Layout
    path: Ranges
    protected: tuple[int, ...]
    system: tuple[int, ...]  # hashes of the caller's system text, block by block
    budget: int
    tokens: dict[str, int]
    history_tokens: int
    abandoned: Ranges = ()
    cut: str | None = None
    recalled: tuple[RecordedHit, ...] = ()  # newly, for this request
    missed: tuple[RecordedHit, ...] = ()
    notes: tuple[float, ...] = ()  # the `updated_at` of each of the user's notes
    # An earlier release built it. The same events are known to have been sent, but what we added
    # to them was worded otherwise.
    approximate: bool = False
    model: str | None = None
    cache_seconds: int = 0  # how long the provider keeps it cached; 0 if that is not known
    history_count: int = 0  # `history_tokens` by our own count, with no margin
    credit: float = 0.0  # see `Economy`
    shadow: bool = False  # it was only measured, and the caller sent its whole transcript

    @property
    def token_count(self) -> int:
        return sum(self.tokens.values())

    @property
    def counted(self) -> int:
        """By our own count, with no margin."""
        return self.token_count - self.tokens["margin"]


def encode_request(request: Request) -> bytes:
    packer = zlib.compressobj(1, wbits=_WINDOW_BITS, memLevel=_MEMORY_LEVEL)
    return packer.compress(msgspec.msgpack.encode((_VERSION, request))) + packer.flush()


def decode_request(record: bytes) -> Request:
    fields = msgspec.msgpack.decode(zlib.decompress(record))
    version, fields = (1, fields) if isinstance(fields, dict) else fields
    if version == 1:
        fields |= {"layout": _layout_of_version_1(fields["layout"]), "approximate": True}
    if version < _VERSION:
        fields = _from_version_2(fields)
    return msgspec.convert(fields, Request)


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """A ref began with whether it was a book's, and another thread's event counted as a book.

    Recalled text was framed otherwise, so a request that had any cannot be made again exactly.
    """

    def ref(is_book: bool, key: int, start: int, end: int, *_: bool) -> list[int]:
        return [SourceKind.BOOK if is_book else SourceKind.EVENT, key, start, end]

    recalled = {
        at: [ref(*one) for one in refs] for at, refs in old["layout"].get("recalled", {}).items()
    }
    hits = {
        name: [[ref(*hit[0]), *hit[1:]] for hit in old.get(name, ())]
        for name in ("recalled", "missed")
    }
    layout = old["layout"] | {"recalled": recalled}
    return {"approximate": bool(recalled)} | old | hits | {"layout": layout}


def _layout_of_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """It had a window, single events kept from before it, and clips as bare ranges.

    The new layout has no `settings_hash`, so that the next request is laid out afresh.
    """
    length, clips = old.get("length", 0), old.get("clips", {})
    sent = (*old.get("rules", ()), *old.get("kept", ()), *range(old.get("start", 0), length))
    held = {
        position: {
            index: Clip(tuple(map(tuple, kept))) for index, kept in clips.get(position, {}).items()
        }
        for position in sent
    }
    return {
        "spans": spans_of(held),
        "length": length,
        "cut_at": old.get("cut_at", 0),
        "reasoning_from": old.get("reasoning_from", 0),
        "recalled": old.get("desks", {}),
        "checksums": old.get("marks", {}),
    }
