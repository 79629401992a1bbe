"""A transcript whose messages have each been read, and given a fingerprint."""

from collections.abc import Sequence
from typing import NamedTuple

from library_of_context.dialects.messages import echoes_the_store
from library_of_context.hosts.wrappers import SUMMARY_OPENINGS
from library_of_context.model.parts import Part, fingerprint
from library_of_context.model.plain import Json
from library_of_context.transcript import splitting
from library_of_context.transcript.alignment import Incoming

DISTINCTIVE_CHARS = 80  # a longer text is unlikely to be typed twice


class Parsed(NamedTuple):
    seen: Incoming
    echoing_calls: tuple[str, ...]
    is_summary: bool  # a host's or a provider's, in place of earlier turns
    pieces: tuple[tuple[slice, "Parsed"], ...] = ()  # if it is to be cut
    quotes_the_erased: bool = False  # in a hook's text
    # Those that it quotes. They may go without the thread's hearing of it.
    books: tuple[str, ...] = ()


class Transcript(NamedTuple):
    """With joined messages in their pieces, and without a hook's quotes of what is gone."""

    messages: list[Json]
    parsed: list[Parsed]
    splits: list[splitting.SplitMessage]


def parse(role: str, parts: Sequence[Part]) -> Parsed:
    distinctive = any(part.call_id or len(part.text) > DISTINCTIVE_CHARS for part in parts)
    seen = Incoming(fingerprint(role, parts), role, distinctive)
    echoing = tuple(p.call_id for p in parts if p.kind == "call" and echoes_the_store(p.name))
    is_summary = any(
        part.text.startswith(SUMMARY_OPENINGS) if part.kind == "text" else part.name == "compaction"
        for part in parts
        if part.kind in ("text", "other")
    )
    return Parsed(seen, echoing, is_summary)
