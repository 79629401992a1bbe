"""Text for a host that keeps its own context, and gets ours through a hook."""

from zlib import crc32

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session.history import History
from library_of_context.actors.session.project_brief import brief_text, latest_sessions
from library_of_context.actors.session.recall import Recall
from library_of_context.dialects import DIALECTS, TEXT
from library_of_context.model.counting import Counter
from library_of_context.model.refs import SourceKind
from library_of_context.model.tags import CLOSING, defused, entry
from library_of_context.paging.card import Card
from library_of_context.paging.frames import Passage, frame
from library_of_context.paging.packing import pack
from library_of_context.paging.showable import StillTrue
from library_of_context.paging.survey import Survey
from library_of_context.paging.view import View, or_needed
from library_of_context.recall.messages import BYTES_A_TOKEN
from library_of_context.recall.subjects import Subject, subject_of
from library_of_context.store.lookup import stocked
from library_of_context.store.store import Store
from library_of_context.transcript.quotes import with_sources

_BYTES = Counter("bytes", lambda text: len(text.encode()))  # hosts limit hooks by size, not tokens
_READ_TOOL = "library_context_read"  # `setup` installs the MCP server beside the hooks
_STRONG = 0.47  # the least score; a hook's text stays in the host's context, so it must be sure
_MOST_MATCHES = 5  # for one message of the user's, for the same reason
_MOST_SOURCES = 12  # with other sessions' matches, and the answers that those bring
_SECONDS = 2  # for the project's index, as a hook gives its server four
_REMEMBERED = 500  # passages that are not given again; they are stored in the thread's state
_EVENTS_FOR_DIALECT = 20  # the newest, among which a message in the host's own form is sought
_PROTECTED = "<recalled>\nThese notes still hold.\n"
_RESERVED_BYTES = 200  # kept free for a line that names a protected text by its id
_CARD_TENTHS = 9  # of the room left; the card's entries do not quite add up to its size


def brief(store: Store, history: History, op: ops.Brief, recall: Recall) -> str:
    if op.compacted and history.headers:
        history.append(state=replace(history.state, compacted=len(history.headers), briefed=()))
    if op.is_new:
        user = None if op.proxied else recall.project.user
        sessions = latest_sessions(store, history.key, user.name) if user else ()
        return brief_text(store, user, sessions, names_sources=True) if user else ""
    if op.subject is None:
        return _protected_and_card(history, op.max_bytes)
    state, subject, room = history.state, subject_of(op.subject, ()), op.max_bytes // 2
    found = _lost_by_the_host(store, history, recall, subject)
    if recall.project.user and not op.proxied:
        query, tokens = recall.queries.make(subject), int(room / BYTES_A_TOKEN)
        found += recall.project.recalled(query, tokens, 0 if op.recent_only else _SECONDS)
    new = (p for p in found if _code(p) not in state.briefed)
    chosen = pack(new, room, _BYTES, _MOST_SOURCES).chosen
    if chosen:
        briefed = (*state.briefed, *(_code(p) for p in chosen))
        history.append(state=replace(state, briefed=briefed[-_REMEMBERED:]))
    events = [p.id for p in chosen if p.ref.kind == SourceKind.EVENT]
    books = [p.id for p in chosen if p.ref.kind != SourceKind.EVENT]
    return with_sources(frame(chosen), events, books)


def _code(passage: Passage) -> int:
    """It is stored, in `ThreadState.briefed`."""
    return crc32(repr((bool(passage.ref.kind), *passage.ref[1:3])).encode())


def _lost_by_the_host(
    store: Store, history: History, recall: Recall, subject: Subject
) -> list[Passage]:
    """Strong matches among the books, and among the thread's events before its last compaction."""
    state, shelves = history.state, history.shelves()
    if not state.compacted and not stocked(store, history.key.collection, shelves):
        return []
    held = set(range(state.compacted + 1, len(history.headers) + 1)) | set(history.protected)
    found, view = recall.best(shelves, subject, 2 * _MOST_MATCHES, None, held), _view(history)
    found = history.stored.supplying(view.loaded, _still_true, view, found)
    strong = (p for p in found if p.scores.total >= _STRONG and p.text != subject.text)
    return [p for p in strong if _code(p) not in state.briefed][:_MOST_MATCHES]


def _view(history: History) -> View:
    newest = history.stored.events(history.path[-_EVENTS_FOR_DIALECT:]).values()
    dialect = DIALECTS[next((event.dialect for event in newest if event.dialect), TEXT.name)]
    return View(history.stored.loaded(), history.path, dialect, _BYTES)


@or_needed
def _still_true(view: View, found: list[Passage]) -> list[Passage]:
    return list(filter(StillTrue(Survey(view, range(len(view)))), found))


@or_needed
def _card(view: View, room: int) -> str:
    card = Card(Survey(view, range(len(view))), (), _READ_TOOL)
    return card.text(taken) if (taken := card.sized(room * _CARD_TENTHS // 10, _BYTES)) else ""


def _protected(history: History, room: int) -> str:
    """Each text whole, or else by its id."""
    lines: dict[str, str] = {}

    def framed(lines: dict[str, str]) -> str:
        return with_sources("".join([_PROTECTED, *lines.values(), CLOSING]), lines) + "\n"

    for event in history.protected.values():
        name = event.event_id
        whole = {name: entry(f"Protected note: {event.content}")}
        named = {name: defused(f"A note too long to repeat is stored under the id {name!r}.\n")}
        if _BYTES(framed(lines | whole)) <= room - _RESERVED_BYTES:
            lines |= whole
        elif _BYTES(framed(lines | named)) <= room:
            lines |= named
    return framed(lines) if lines else ""


def _protected_and_card(history: History, room: int) -> str:
    """Protected text, then the index card."""
    protected, view = _protected(history, room), _view(history)
    if not history.path:
        return protected
    return protected + history.stored.supplying(view.loaded, _card, view, room - _BYTES(protected))
