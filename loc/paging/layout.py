"""What a request holds, in ids and numbers alone. With the events, it gives the request back.

A layout is a list of spans, each a run of events in one form. An event in no span is paged out.
Positions count along the thread's path, from 0.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from library_of_context.model.refs import Ref
from library_of_context.text.excerpts import CharRanges

# Places that are no event's: the user's earlier messages, the system text, and what else we add
# ahead of the turns.
MEMORY, HEAD, LEAD_IN = -3, -2, -1
Form = Literal["whole", "excerpt", "stub"]


class Clip(Struct, frozen=True, array_like=True):
    """What is sent of one part of a message. With no ranges, the part is a stub."""

    kept: CharRanges = ()
    outdated: bool = False  # a later step replaced some of the rest; otherwise there was no room
    unnumbered: bool = False  # a file's line numbers are given once for each range
    outlined: bool = False  # the ranges are of the part's outline, and not of its own text


Clips = dict[int, Clip]  # by index in `Item.clippable`; a part that is not listed is whole


class Quote(NamedTuple):
    """Ranges of a part that are sent apart from its message."""

    position: int
    part: int  # its index in `Item.clippable`
    kept: CharRanges
    outlined: bool = False  # as in a `Clip`


class Span(Struct, frozen=True, array_like=True):
    """The events from `start` up to `end`. A span with clips holds one event."""

    start: int
    end: int
    clips: Clips = field(default_factory=dict)

    @property
    def form(self) -> Form:
        if not self.clips:
            return "whole"
        return "excerpt" if any(clip.kept for clip in self.clips.values()) else "stub"


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The same events, with neighbouring whole spans made one."""
    result: list[Span] = []
    for span in spans:
        if result and result[-1].end == span.start and not (result[-1].clips or span.clips):
            result[-1] = Span(result[-1].start, span.end)
        elif span.end > span.start:
            result.append(span)
    return tuple(result)


def spans_of(held: Mapping[int, Clips]) -> tuple[Span, ...]:
    return joined(Span(position, position + 1, held[position]) for position in sorted(held))


class Layout(Struct, frozen=True, omit_defaults=True):
    """The instructions that open a transcript are always sent, and are in no span."""

    spans: tuple[Span, ...] = ()
    length: int = 0  # of the path
    cut_at: int = 0  # the path's length at the last cut
    reasoning_from: int = 0  # earlier events are sent without their reasoning
    card: tuple[int, ...] = ()  # how many entries of each section the index card has
    # On the card, under LEAD_IN, or after the output of the result at a position.
    quotes: dict[int, tuple[Quote, ...]] = field(default_factory=dict)
    recalled: dict[int, tuple[Ref, ...]] = field(default_factory=dict)  # by position, or MEMORY
    unseen: tuple[int, ...] = ()  # results that go to the provider's code, and are not charged
    dropped: tuple[int, ...] = ()  # items that may still be in force, but had no room
    read_tool: str = ""  # the tool that markers name for reading an event back
    settings_hash: int = 0  # of the dialect and budgets; under others the layout is not extended
    # One for each place where the request differs from the events. When one changes, signed
    # reasoning after that place is no longer valid.
    checksums: dict[int, int] = field(default_factory=dict)

    @property
    def clips(self) -> dict[int, Clips]:
        return {span.start: span.clips for span in self.spans if span.clips}

    @property
    def runs(self) -> list[range]:
        """The unbroken runs of events that are sent, in whatever form."""
        return [range(s.start, s.end) for s in joined(Span(s.start, s.end) for s in self.spans)]

    @property
    def start(self) -> int:
        """Where the window begins: the run that ends with the newest event."""
        return self.runs[-1].start if self.spans else self.length

    def positions(self) -> Iterator[int]:
        return chain.from_iterable([range(span.start, span.end) for span in self.spans])

    def extended(self, length: int) -> "Layout":
        """With the events that are new since, whole."""
        return replace(self, spans=joined([*self.spans, Span(self.length, length)]), length=length)

    def upto(self, length: int) -> "Layout":
        """What still holds when the path keeps only its first `length` events."""
        if length >= self.length:
            return self
        spans = joined(replace(span, end=min(span.end, length)) for span in self.spans)
        if length < self.cut_at or not spans:
            return replace(self, spans=spans, length=length, settings_hash=0)
        return replace(
            self,
            spans=spans,
            length=length,
            reasoning_from=min(self.reasoning_from, length),
            quotes={p: quotes for p, quotes in self.quotes.items() if p < length},
            recalled={p: refs for p, refs in self.recalled.items() if p < length},
            checksums={p: one for p, one in self.checksums.items() if p < length},
        )
