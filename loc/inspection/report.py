"""Rebuild each kept request from its layout, with the renderer that first built it."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TypedDict

from library_of_context.core.books import Book
from library_of_context.core.counting import Counter
from library_of_context.core.dialects import DIALECTS, Dialect
from library_of_context.core.errors import NotFoundError
from library_of_context.core.events import Event, Ranges, date_of, ranges, spread
from library_of_context.core.paging import account
from library_of_context.core.paging.card import card_text
from library_of_context.core.paging.items import sent_positions
from library_of_context.core.paging.render import Fixed, Renderer, Rendering
from library_of_context.core.paging.view import View, pieces
from library_of_context.core.parts import Part
from library_of_context.core.plain import Json
from library_of_context.core.records import Found, Request, decode_request
from library_of_context.core.values import ThreadKey
from library_of_context.store.protocol import Store

CACHE_READ, CACHE_WRITE = 0.1, 1.25  # multiples of the plain input price
_CHARS = Counter("characters", len)  # the records hold the token counts already
_NO_CARD = "[release 1.0.0 sent an index card, which cannot be made again]"
_GONE = "[system text that is no longer kept]"


class Report(TypedDict):
    """Text is kept once: `texts` lists `lines` by number, and all else names `texts` by number."""

    session: str
    collection: str
    lines: list[str]
    texts: list[list[int]]
    reasons: list[str]
    events: list[Json]
    requests: list[Json]


class _Pool:
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.texts: dict[tuple[int, ...], int] = {}
        self.reasons: dict[str, int] = {}
        self._seen: dict[int, int] = {}

    def text(self, text: str) -> int:
        if (key := hash(text)) not in self._seen:
            lines = tuple(self.lines.setdefault(line, len(self.lines)) for line in text.split("\n"))
            self._seen[key] = self.texts.setdefault(lines, len(self.texts))
        return self._seen[key]

    def reason(self, reason: str) -> int:
        return self.reasons.setdefault(reason, len(self.reasons))


class _Stored:
    def __init__(self, store: Store, key: ThreadKey) -> None:
        self._store, self._key, self._books = store, key, dict[int, Book]()
        self.facts = store.facts(key, 1, store.watermarks(key).recorded_through)
        events = store.events(key, list(range(1, len(self.facts) + 1)))
        self.all = {event.sequence: event for event in events}

    def events(self, sequences: Sequence[int]) -> dict[int, Event]:
        return self.all

    def books(self, keys: Sequence[int]) -> dict[int, Book]:
        if missing := [key for key in keys if key not in self._books]:
            self._books |= {
                book.key: book for book in self._store.books(self._key.collection, missing, 0)
            }
        return self._books


def _readable(part: Part) -> str:
    return {
        "call": f"[call {part.name}, id {part.call_id}]",
        "argument": f"{part.name}: {part.text}",
        "result": f"[{'failed ' * part.failed}result of {part.call_id}]",
        "reasoning": "[reasoning, sent unchanged]",
        "media": f"[{part.name}]",
        "other": f"[{part.name}]",
    }.get(part.kind, part.text)


def _messages(dialect: Dialect, rendering: Rendering) -> Iterator[tuple[str, str]]:
    if rendering.system:
        yield "system", "\n\n".join(dialect.system_texts(rendering.system))
    for line in rendering.lines:
        role, parts = dialect.read(line.message)
        yield line.message.get("role", role), "\n".join(map(_readable, parts))


def _cost(tokens: int, cached: float) -> int:
    return round(CACHE_READ * cached + CACHE_WRITE * (tokens - cached))


class _Replay:
    def __init__(self, store: Store, key: ThreadKey) -> None:
        self.stored, self.pool = _Stored(store, key), _Pool()
        self._system = store.system_texts(key)
        self._view: View | None = None
        self._card: tuple[object, str] = None, ""  # the last card, and what it was made from
        self._sent: list[tuple[str, str]] = []
        self._history = 0

    def _found(self, found: Sequence[Found], *, missed: bool) -> list[list[object]]:
        shown = {piece.ref: piece for piece in pieces(self.stored, [one.ref for one in found])}
        return [
            [
                piece.id if piece.ref.is_book else piece.ref.key,
                self.pool.text(piece.text),
                one.total,
                self.pool.reason(one.scores.reason_missed if missed else one.scores.reason),
            ]
            for one in found
            if (piece := shown.get(one.ref))
        ]

    def _card_of(self, record: Request, view: View) -> str:
        layout = record.layout
        if record.approximate:
            return _NO_CARD if record.tokens["index_card"] else ""
        made_from = layout.cut_at, layout.card, layout.reader
        if record.cut or made_from != self._card[0]:
            self._card = made_from, card_text(view, layout)
        return self._card[1]

    def request(self, number: int, record: Request) -> Json:
        layout, dialect = record.layout, DIALECTS[record.dialect]
        path = (
            range(record.path[0][0], record.path[0][1] + 1)
            if len(record.path) == 1
            else spread(record.path)
        )
        view = View(self.stored, path, dialect, _CHARS, None, self._view)
        system = "\n\n".join(self._system.get(block, _GONE) for block in record.system) or None
        protected = [self.stored.all[sequence] for sequence in record.protected]
        render = Renderer(view, Fixed(system, [], protected), view.pieces)
        rendering, self._view = render(layout, self._card_of(record, view)), view
        messages = list(_messages(dialect, rendering))
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(self._sent, messages, strict=False))
        cached = sum(len(text) for (_, text), _ in shared) / (sum(len(t) for _, t in messages) or 1)
        tokens, tools = record.token_count, record.tokens["tools"]
        sent = sorted(path[position] for position in sent_positions(view, layout))
        recalled = {
            p.ref.key for some in rendering.pieces.values() for p in some if not p.ref.is_book
        }
        quoted = {path[quote.position] for some in layout.quotes.values() for quote in some}
        held: dict[str, Ranges] = {
            "as a message": ranges(sent),
            "as protected text": ranges(sorted(set(record.protected) - set(sent))),
            "as quoted passages": ranges(sorted(quoted)),
            "by recall": ranges(sorted(recalled)),
        }
        count = max(last for _, last in record.path)
        described = {
            "number": number,
            "at": record.at,
            "dialect": dialect.name,
            "budget": record.budget,
            "tokens": record.tokens,
            "history": record.history_tokens,
            "cut": record.cut,
            "cost": _cost(tokens, cached * (tokens - tools) + tools * bool(self._sent)),
            "wholeCost": _cost(record.history_tokens, min(self._history, record.history_tokens)),
            "messages": [[role, self.pool.text(text)] for role, text in messages],
            "held": held,
            "recalled": self._found(record.recalled, missed=False),
            "missed": self._found(record.missed, missed=True),
            "shortened": [
                [s["id"], self.pool.reason(s["reason"])] for s in account.shortenings(view, layout)
            ],
            "pagedOut": [
                [gap["first_sequence"], gap["last_sequence"], self.pool.reason(gap["reason"])]
                for gap in account.absences(count, record, view)
            ],
        }
        self._sent, self._history = messages, record.history_tokens
        return described


def gather(store: Store, key: ThreadKey) -> Report:
    records = store.requests(key)  # first, so that they name no event that is not read
    replay = _Replay(store, key)
    if not replay.stored.all:
        raise NotFoundError(
            f"There is no thread {key.session_id!r} in {key.collection!r}. `threads` lists them."
        )
    described = [replay.request(number, decode_request(record)) for number, record in records]
    listed = [
        {
            "id": e.event_id,
            "role": e.role,
            "date": date_of(e.day),
            "text": replay.pool.text(e.content),
        }
        for e in replay.stored.all.values()
    ]
    return Report(
        session=key.session_id,
        collection=key.collection,
        lines=list(replay.pool.lines),
        texts=[list(lines) for lines in replay.pool.texts],
        reasons=list(replay.pool.reasons),
        events=listed,
        requests=described,
    )
