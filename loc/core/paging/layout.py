"""What a request holds, in ids and numbers alone. With the events, it gives the request back."""

import math

from msgspec import Struct, field
from msgspec.structs import replace

from library_of_context.core.events import Ranges
from library_of_context.core.excerpts import Spans
from library_of_context.core.frames import Candidate, Ref, Scores

HEAD, LEAD_IN = -2, -1  # the places of the system text and of a user message that we add
Clips = dict[int, dict[int, Spans]]  # by position, then by clippable part


class Layout(Struct, frozen=True, omit_defaults=True):
    """Positions count along the thread's path."""

    key: int = 0  # stands for the dialect and budgets; under others the layout is void
    length: int = 0
    cut_at: int = 0  # the path's length at the last cut
    start: int = 0  # of the window
    kept: tuple[int, ...] = ()  # earlier user messages that are still sent
    rules: tuple[int, ...] = ()  # earlier instructions, moved into the system text
    reasoning_from: int = 0
    clips: Clips = field(default_factory=dict)
    card: tuple[int, ...] = ()  # how many entries of each section
    desks: dict[int, tuple[Ref, ...]] = field(
        default_factory=dict
    )  # by the message that carries each
    marks: dict[int, int] = field(default_factory=dict)  # a checksum of each thing that we changed

    def sent(self, first: int, end: int) -> tuple[int, ...]:
        """The positions that it shows, of a thread whose turns run from `first` to `end`."""
        return (*range(first), *self.rules, *self.kept, *range(self.start, end))

    def upto(self, length: int) -> "Layout":
        """What still holds when the path keeps only its first `length` events."""
        if length >= self.length:
            return self
        if length < self.cut_at or length <= self.start:
            return replace(self, key=0, length=length)
        return replace(
            self,
            length=length,
            reasoning_from=min(self.reasoning_from, length),
            clips={p: clip for p, clip in self.clips.items() if p < length},
            desks={p: desk for p, desk in self.desks.items() if p < length},
            marks={p: mark for p, mark in self.marks.items() if p < length},
        )


class Found(Struct, frozen=True, array_like=True, gc=False):
    """A passage with its scores, in percent."""

    ref: Ref
    total: int
    vector: int
    lexical: int
    weak: bool

    @classmethod
    def of(cls, candidate: Candidate) -> "Found":
        s = candidate.scores
        return cls(
            candidate.piece.ref,
            round(100 * s.total),
            int(100 * s.vector),
            math.ceil(100 * s.lexical),
            s.weak,
        )

    @property
    def scores(self) -> Scores:
        return Scores(self.total / 100, self.vector / 100, self.lexical / 100, weak=self.weak)


class Request(Struct, frozen=True, omit_defaults=True):
    """The record that is kept of each prompt."""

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
    recalled: tuple[Found, ...] = ()  # newly, for this request
    missed: tuple[Found, ...] = ()
