"""What callers get of recalled text: hits for a desk or `consult`, matches and pages."""

from collections.abc import Iterable, Sequence, Set
from functools import partial

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session.history import History
from library_of_context.dialects import DIALECTS
from library_of_context.dialects.images import images_in
from library_of_context.model.books import event_record
from library_of_context.model.errors import NotFoundError
from library_of_context.model.events import Event
from library_of_context.model.parts import READABLE
from library_of_context.model.refs import OtherEvent, Place
from library_of_context.model.times import date_of
from library_of_context.model.values import Match, Page, SearchHit, ThreadKey
from library_of_context.paging.frames import Passage, day_of, location_of, page_of, short_name
from library_of_context.store.lookup import event_of_user, lookup
from library_of_context.store.store import Store
from library_of_context.text.locations import in_context
from library_of_context.text.matching import matching
from library_of_context.tokenizers import counter

_SCORE_DIGITS = 3  # a model may have to read the score, and more would tell it nothing


def as_hits(thread: ThreadKey, chosen: Iterable[Passage]) -> list[SearchHit]:
    """One for each source. A book is given whole; of a long event, the chosen passages."""
    by_source: dict[Place, list[Passage]] = {}
    for passage in chosen:
        by_source.setdefault(passage.ref.place, []).append(passage)
    hits, count = [], counter()
    for same in by_source.values():
        source, text = same[0].source, same[0].text
        if len(same) > 1:
            text = "".join(p.text for p in sorted(same, key=lambda p: p.ref))
        if isinstance(source, Event):
            record = event_record(thread, source, text, count)
        elif isinstance(source, OtherEvent):
            record = event_record(source.thread, source.event, text, count)
        else:
            record = source.record(count)
        hits.append(same[0].scores.hit(record))
    return hits


def as_match(passage: Passage, abandoned: Set[int]) -> Match:
    shown, source = passage.smaller or passage, passage.source
    match = partial(
        Match,
        event_id=shown.id,
        text=shown.text,
        offset=shown.ref.start,
        score=round(passage.scores.total, _SCORE_DIGITS),
    )
    if isinstance(source, Event):
        return match(
            sequence=source.sequence,
            role=source.role,
            name=source.name or None,
            date=date_of(source.day),
            abandoned=source.sequence in abandoned,
        )
    if isinstance(source, OtherEvent):
        return match(
            sequence=source.event.sequence,
            role=source.event.role,
            name=source.event.name or None,
            date=date_of(source.event.day),
            abandoned=False,
            session_id=source.thread.session_id,
        )
    return match(
        sequence=0,
        role="book",
        date=date_of(day_of(source)),
        abandoned=False,
        source=short_name(source.source),
        page=page_of(source),
        text=in_context(source.text, source.metadata, shown.ref.start, shown.ref.end),
        location=location_of(source, shown.ref).label or None,
    )


def _results_in(event: Event) -> list[str]:
    """A message may hold several, each in an envelope and with a structure of its own."""
    if event.role != "tool" or not (event.dialect and event.native):
        return [event.content]
    parts = DIALECTS[event.dialect].read(event.native)[1]
    texts = [p.text for p in parts if p.kind in READABLE and p.text and p.text in event.content]
    return texts or [event.content]


def _matching_page(name: str, texts: Sequence[str], pattern: str, op: ops.Read) -> Page:
    """It ends with a whole unit, unless one unit is longer than a page."""
    found = matching(texts, pattern)
    text, end = "\n".join(found.lines), op.offset + op.max_chars
    if end < len(text):
        end = text.rfind("\n", op.offset, end) + 1 or end
    page = Page.of(name, text, op.offset, end - op.offset)
    return replace(page, matches=found.found, total_units=found.total, unit=found.unit)


def _page(name: str, event: Event, op: ops.Read) -> Page:
    if op.pattern:
        return _matching_page(name, _results_in(event), op.pattern, op)
    page = Page.of(name, event.content, op.offset, op.max_chars)
    wants_images = op.with_images and not op.offset
    return replace(page, images=tuple(images_in(event))) if wants_images else page


def read(store: Store, history: History, op: ops.Read) -> Page:
    """An event of the thread or its user, or else a book that it may see."""
    if event := history.stored.find(op.event_id):
        return _page(event.event_id, event, op)
    collection, user_id = history.key.collection, history.user_id
    if user_id and (event := event_of_user(store, collection, user_id, op.event_id)):
        return _page(op.event_id, event, op)
    shelves = history.shelves(op.team_ids)
    if book := lookup(store, collection, op.event_id, shelves):
        if op.pattern:
            return _matching_page(book.id, [book.text], op.pattern, op)
        return Page.of(book.id, book.text, op.offset, op.max_chars)
    raise NotFoundError(f"The thread has no event {op.event_id!r}. Find ids with a search.")
