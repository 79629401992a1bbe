"""Lay recalled passages out for a model: dated, in time order, and framed as untrusted.

A passage of a book gets a marker, such as [1], by which the model can cite it. Markers are
numbered through a whole request. Neighbouring chunks of a document overlap, and what they share
is shown once.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from msgspec import Struct

from library_of_context.dialects.said import GAP, folded, said_in, speaker_label
from library_of_context.model.books import Book
from library_of_context.model.events import Event
from library_of_context.model.refs import OtherEvent, Ref, Source, SourceKind
from library_of_context.model.scores import Scores
from library_of_context.model.tags import CLOSING, OPENING, entry
from library_of_context.model.times import DAY_SECONDS, date_of, day_at
from library_of_context.model.values import Choice, Citation, Role
from library_of_context.text.chapters import shared_length
from library_of_context.text.excerpts import quoted
from library_of_context.text.locations import Location, in_context

SAME_DAY = "# Another chat\n"  # in place of a heading that would repeat the last one
_LEAD_IN_CHARS = 200  # of a long message's opening and end, beside a passage from inside it
_ABSOLUTE_PATH = re.compile(r"[/\\]|[A-Za-z]:[/\\]")
_READ_BACK = Scores(0.0, carried=True)  # of a passage that is read by its ref, with no search


Words = tuple[str, str]  # a speaker's name, if any, and a text: equal for what is a repeat


def _number(book: Book, name: str) -> int | None:
    """A number in a book's metadata, where callers may have put anything."""
    return value if type(value := book.metadata.get(name)) is int else None


def page_of(book: Book) -> int | None:
    return _number(book, "page")


def location_of(book: Book, ref: Ref | None = None) -> Location:
    """Of a range of the book, or of all of it."""
    if book.origin:  # a message's metadata is its caller's own
        return Location(page_of(book))
    return Location.of(book.text, book.metadata, *((ref.start, ref.end) if ref else ()))


def short_name(source: str, parts: int = 1) -> str:
    """Of an absolute path, only its end: the rest tells a model nothing but our disk's layout."""
    if not _ABSOLUTE_PATH.match(source):
        return source
    return "/".join(re.findall(r"[^/\\]+", source)[-parts:])


def day_of(book: Book) -> int:
    """A shared message keeps the day on which its author said it."""
    offset = (book.origin and _number(book, "utc_offset")) or 0
    return day_at(book.created_at, offset if abs(offset) < DAY_SECONDS else 0)


def _book_heading(book: Book, name: str) -> str:
    return entry(f"# From {quoted(name)}, {date_of(day_of(book))}")


def _with_its_lead_in(event: Event, passage: str) -> str:
    """A part of a user's message may be pasted or attached, which only its lead-in can tell."""
    own, has_attachment = said_in(event)
    if has_attachment and passage.strip() not in own:
        return f"{folded(own, _LEAD_IN_CHARS)}\n[attached] {passage.replace(own, '').strip()}"
    before, found, after = own.partition(passage.strip())
    if not found or not (before or after):
        return passage
    edge = _LEAD_IN_CHARS // 2
    before = before if len(before) <= edge else before[:edge] + GAP
    after = after if len(after) <= edge else GAP + after[-edge:]
    return before + found + after


def _text_of(ref: Ref, source: Event | Book) -> tuple[str, str, bool]:
    """The ref's text, that text as it is shown, and whether it is all of its source."""
    if isinstance(source, Event) and ref.is_message:
        text = folded(own := said_in(source).text, ref.end)
        return text, text, text == own
    whole = source.content if isinstance(source, Event) else source.text
    text = shown = whole[ref.start : ref.end]
    if isinstance(source, Event) and source.role == "user":
        shown = _with_its_lead_in(source, text)
    elif isinstance(source, Book):
        shown = in_context(whole, source.metadata, ref.start, ref.end)
    return text, shown, len(text) == len(whole)


class Passage(Struct, frozen=True, eq=False, gc=False):
    """A `Ref` with its text, and with the heading and the line that show it. Make one with `of`."""

    ref: Ref
    source: Source
    scores: Scores
    smaller: "Passage | None"  # the best part of it, for when all of it does not fit
    id: str  # of the source
    text: str
    is_whole: bool
    heading: str
    line: str
    words: Words
    context: "tuple[Passage, ...]" = ()  # without these it might mislead, and is not shown

    @classmethod
    def of(
        cls,
        ref: Ref,
        source: Source,
        scores: Scores = _READ_BACK,
        smaller: "Passage | None" = None,
    ) -> "Passage":
        label: str
        if isinstance(source, Book):
            source_id, heading = source.id, _book_heading(source, short_name(source.source))
            label = location_of(source, ref).label or "book"
            role = source.metadata.get("role")
            label = str(role) if source.origin and role in get_args(Role) else label
        elif isinstance(source, OtherEvent):
            source_id, label = source.id, speaker_label(source.event.role, source.event.name)
            heading = f"# {date_of(source.event.day)}, in another chat\n"
        else:
            source_id, label = source.event_id, speaker_label(source.role, source.name)
            heading = f"# {date_of(source.day)}\n"
        said = source.event if isinstance(source, OtherEvent) else source
        text, shown, is_whole = _text_of(ref, said)
        words = said.name if isinstance(said, Event) else "", text.strip()
        if not is_whole:
            label += f" (part of id {quoted(source_id)})"
        shown = shown.strip("\n").rstrip()
        gap = "\n" if shown[:1].isspace() else " "  # indented code starts on a line of its own
        line = entry(f"{label}:{gap}{shown}")
        return cls(ref, source, scores, smaller, source_id, text, is_whole, heading, line, words)

    @property
    def citable(self) -> Book | None:
        """Its book, unless it is something that was said in a conversation."""
        return self.source if isinstance(self.source, Book) and not self.source.origin else None

    @property
    def event(self) -> Event | None:
        source = self.source.event if isinstance(self.source, OtherEvent) else self.source
        return source if isinstance(source, Event) else None

    @property
    def section(self) -> tuple[str, str]:
        """Equal for passages that can stand under one heading."""
        source = self.source
        return self.heading, source.thread.session_id if isinstance(source, OtherEvent) else ""

    def choice(self, *, missed: bool = False) -> Choice:
        """Its entry in the account."""
        reason = self.scores.reason_missed if missed else self.scores.reason
        return {"id": self.id, "score": self.scores.total, "reason": reason}


class Frame:
    """What was recalled for one turn, or else the user's earlier messages.

    Each request until the next cut carries it, so what they need of its passages is kept here.
    """

    def __init__(self, passages: list[Passage], markers: int, opening: str = OPENING) -> None:
        """`markers` counts those of the request's earlier frames."""
        self.passages, self.markers = passages, markers
        self.text = frame(passages, markers, opening)
        self.citations = [  # what its markers stand for
            Citation(f"[{n}]", book.source, record_id=book.id, **location_of(book, ref)._asdict())
            for n, (book, ref) in enumerate(_citable(passages), markers + 1)
        ]
        # Those that can be erased without this thread's hearing of it.
        self.outside = tuple(p.ref for p in passages if p.ref.kind != SourceKind.EVENT)
        self.texts = {passage.words for passage in passages}
        self.scores = {passage.ref: passage.scores for passage in passages}
        self.source_chars = sum(len(p.event.content if p.event else p.text) for p in passages)


def _in_time_order(said: Sequence[Passage]) -> list[Passage]:
    """Later words override earlier ones, whichever chat they are in. A chat keeps its own order."""
    latest: dict[str, float] = {}
    timed: list[tuple[float, float, int, Passage]] = []
    for passage in said:
        event, chat = passage.event, passage.section[1]
        assert event
        latest[chat] = max(event.occurred_at, latest.get(chat, event.occurred_at))
        timed.append((latest[chat], event.created_at, len(timed), passage))
    return [passage for *_, passage in sorted(timed)]


def _in_reading_order(passages: Iterable[Passage]) -> list[Passage]:
    """Books come first, with each document's chunks together, and then the conversation."""
    documents: dict[object, list[Passage]] = {}
    said = []
    for passage in sorted(passages, key=lambda passage: passage.ref):
        if isinstance(book := passage.source, Book):
            documents.setdefault((book.shelf, book.source), []).append(passage)
        else:
            said.append(passage)
    books = [p for some in documents.values() for p in sorted(some, key=_chunk_index)]
    return books + _in_time_order(said)


def _chunk_index(passage: Passage) -> int:
    index = _number(book, "chunk_index") if (book := passage.citable) else None
    return -1 if index is None else index


def _joined(passages: Iterable[Passage]) -> list[Passage]:
    """The passages as they are shown: those that touch are one, and no overlap comes twice."""
    joined: list[Passage] = []
    for passage in _in_reading_order(passages):
        last = joined[-1].ref if joined else None
        touches = last and last.place == passage.ref.place and last.end >= passage.ref.start
        if last and touches and not (last.is_message or passage.ref.is_message):
            joined[-1] = Passage.of(
                last._replace(end=max(last.end, passage.ref.end)), passage.source
            )
        else:
            joined.append(passage)
    return _without_overlaps(joined)


def _without_overlaps(passages: Iterable[Passage]) -> list[Passage]:
    shown: list[Passage] = []
    last = None  # all of it is shown, by itself or by those before it
    for passage in passages:
        start, end = _place_in(passage, last) if last else (0, 0)
        if start <= passage.ref.start < end:
            if (rest := Passage.of(passage.ref._replace(start=end), passage.source)).text.strip():
                shown.append(rest)
                last = passage
            continue
        if passage.ref.start < start < end <= passage.ref.end and shown[-1] is last:
            shown.pop()
        shown.append(last := passage)
    return shown


def _place_in(passage: Passage, earlier: Passage) -> tuple[int, int]:
    """Where an earlier passage starts and ends, counted from the start of this one's chunk."""
    a, b = earlier.citable, passage.citable
    if not (a and b and 0 <= _chunk_index(earlier) < _chunk_index(passage)):
        return 0, 0
    if _section_of(a) != _section_of(b):
        return 0, 0
    lead_in = _number(b, "lead_in_chars") or 0  # which is no part of the overlap
    shift = len(a.text) - shared_length(a.text, b.text[lead_in:]) - lead_in
    start, end = earlier.ref.start - shift, earlier.ref.end - shift
    return (start if start > lead_in else 0, end) if end > lead_in else (0, 0)


def _section_of(book: Book) -> object:
    return book.shelf, book.source, page_of(book), book.metadata.get("sheet")


def _citable(passages: Iterable[Passage]) -> list[tuple[Book, Ref]]:
    if not (of_books := [passage for passage in passages if passage.citable]):
        return []
    return [(book, passage.ref) for passage in _joined(of_books) if (book := passage.citable)]


def frame(passages: Iterable[Passage], markers: int = 0, opening: str = OPENING) -> str:
    """Its markers go on from that many."""
    lines = _dated_lines(_joined(passages), markers)
    return "".join([opening, *lines, CLOSING]) if lines else ""


def _dated_lines(passages: Sequence[Passage], markers: int) -> list[str]:
    sources = {book.source for passage in passages if (book := passage.citable)}
    names = Counter(map(short_name, sources))
    lines, section = [], ("", "")
    for passage in passages:
        heading, marker = passage.heading, ""
        if book := passage.citable:
            markers += 1
            marker = f"[{markers}] "
            if names[short_name(book.source)] > 1:  # such as two README files
                heading = _book_heading(book, short_name(book.source, 2))
        if (heading, passage.section[1]) != section:
            lines.append(SAME_DAY if heading == section[0] else heading)
            section = heading, passage.section[1]
        lines.append(marker + passage.line)
    return lines
