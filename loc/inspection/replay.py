"""Rebuild a request from its record, with the renderer that first built it.

A record has a checksum of each thing that the pager changed or added. Rendering it again
gives new checksums, and where the two differ, the text is not what was sent: something has been
erased or replaced since. A `gone` block then says so, in that place.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from library_of_context.dialects import DIALECTS
from library_of_context.inspection import reading
from library_of_context.inspection.cards import Cards
from library_of_context.inspection.forms import why_recalled
from library_of_context.inspection.sources import Sources
from library_of_context.inspection.values import Block, Kind, ShownMessage, ShownPassage
from library_of_context.model.counting import Counter
from library_of_context.model.parts import fingerprint
from library_of_context.model.plain import Json
from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.thread_state import spread
from library_of_context.model.users import notes_text
from library_of_context.paging import markers
from library_of_context.paging.chooser import quoted_text
from library_of_context.paging.frames import Passage
from library_of_context.paging.items import Item
from library_of_context.paging.layout import LEAD_IN, MEMORY
from library_of_context.paging.records import RecordedHit, Request
from library_of_context.paging.render import Fixed, Line, Renderer
from library_of_context.paging.view import Converted, View

_CHARS = Counter("characters", len)  # the records hold the token counts already
_SYSTEM_GONE = "System text was sent here. It was erased with an event that it may have quoted."
_PROTECTED_GONE = "Protected text or an instruction that was sent here has been erased."
_EVENT_GONE = "This message has been erased since it was sent."
_OLD_CARD = "An earlier release sent an index card or a marker here, which cannot be made again."
_OTHER_CARD = "This is not exactly what was sent: an event was erased, or the wording has changed."
_OTHER_TEXT = "What was added to this message is not exactly as it was sent."
_REDACTED = "Secrets in this message were sent, but not stored, so it is not exactly as sent."
_QUOTE_GONE = "Text that was quoted here has been erased since."
_PASSAGE_GONE = {
    SourceKind.EVENT: "A passage that was recalled here has been erased since.",
    SourceKind.BOOK: "A book that was recalled here has since been deleted, replaced or erased, "
    "or has expired.",
    SourceKind.OTHER_THREAD: "Another chat's message that was recalled here has been erased or "
    "rewound since.",
}
_RECALLED_EARLIER = "Recalled by a request that is no longer kept."
_NOTE_GONE = "A note that was sent here has been changed or erased since."


@dataclass
class Rebuilt:
    """What follows the system text, and the means to rebuild that for any request of the run."""

    view: View
    head: Callable[[Request], list[ShownMessage]]
    messages: list[ShownMessage]
    places: list[int]  # for each message, the position of its event or of the next one; rising


def _is_redacted(item: Item) -> bool:
    """Such an event has the fingerprint of the message that was sent, and not its own."""
    event = item.event
    if event.forgotten or item.given is not event.native:
        return False
    read = (item.role, item.parts) if item.message is item.given else item.dialect.read(item.given)
    return fingerprint(*read) != event.fingerprint


class _View(View):
    """Many requests recall the same passage, so each is laid out once, in `known`."""

    known: dict[Ref, list[Passage]]  # none for one that is gone

    def _passages(self, refs: Sequence[Ref]) -> list[Passage]:
        for ref in refs:
            if ref not in self.known:
                self.known[ref] = super()._passages([ref])
        return [passage for ref in refs for passage in self.known[ref]]


class Replay:
    """Give it the records in order: it carries over what a request shares with the last."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.scored: dict[Ref, tuple[RecordedHit, int]] = {}  # by the last request to recall it
        self._passages: dict[Ref, list[Passage]] = {}
        self._converted: Converted | None = None
        self._card: tuple[object, str] = None, ""  # what it was made from, and its text
        self._cards = Cards()
        self._plain: dict[tuple[str, int], ShownMessage] = {}

    def __call__(self, first: int, records: Sequence[Request]) -> Rebuilt:
        """Rebuild the last of `records`, which begin at request `first`."""
        for index, each in reversed(list(enumerate(records, first))):
            self.scored |= {found.ref: (found, index) for found in each.recalled}
        record = records[-1]
        runs = record.path
        path = range(runs[0][0], runs[0][1] + 1) if len(runs) == 1 else spread(runs)
        dialect = DIALECTS[record.dialect]
        view = _View(self.sources.loaded, path, dialect, _CHARS, None, self._converted)
        view.known, self._converted, layout = self._passages, view.converted, record.layout
        for position in view.converted.frames.keys() - layout.recalled.keys():
            del view.converted.frames[position]
        made_from = record.dialect, layout.cut_at, layout.card, layout.read_tool
        if records[0].cut or made_from != self._card[0]:
            self._card = made_from, self._cards(view, layout)
        return _Request(self, first, record, view, self._card[1]).rebuilt()

    def plain(self, view: View, position: int) -> ShownMessage:
        """An event that was sent as it is stored."""
        item = view[position]
        key = view.dialect.name, item.event.sequence
        if key not in self._plain:
            texts = reading.labelled(item.given, item.parts)
            blocks = tuple(Block("own", label, self.sources.text(text)) for label, text in texts)
            if _is_redacted(item):
                blocks += (self.sources.gone(_REDACTED),)
            self._plain[key] = ShownMessage(item.role, item.event.sequence - 1, blocks)
        return self._plain[key]


class _Request:
    def __init__(self, replay: Replay, index: int, record: Request, view: View, card: str) -> None:
        self._replay, self._sources, self._index = replay, replay.sources, index
        self._record, self._layout, self._view = record, record.layout, view
        self._clips = record.layout.clips
        self._protected = [self._sources.all[sequence] for sequence in record.protected]
        self._notes = [note for note in self._sources.notes if note.updated_at in record.notes]
        self._notes_text = self._sources.brief(record.budget) + notes_text(self._notes)
        render = Renderer(view, Fixed(None, [], self._protected, self._notes_text))
        self._rendering = render(record.layout, card)
        self._frames = {position: frame.text for position, frame in self._rendering.frames.items()}
        self._heads: dict[tuple[int, ...], list[ShownMessage]] = {}

    def _differs(self, place: int) -> bool:
        if self._record.approximate:  # its checksums were made in another way
            return False
        return self._rendering.checksums.get(place) != self._layout.checksums.get(place)

    def _block(self, kind: Kind, text: str, label: str = "") -> Block:
        return Block(kind, label, self._sources.text(text))

    def _notice(self, role: str, what: str, source: int | None = None) -> ShownMessage:
        return ShownMessage(role, source, (self._sources.gone(what),))

    def rebuilt(self) -> Rebuilt:
        notices, body = [], self._rendering.body
        if self._record.approximate and self._record.tokens["index_card"] and not self._layout.card:
            notices.append(self._notice("user", _OLD_CARD))
        roles = (self._view.dialect.read(line.message)[0] for line in body)
        opener = None  # the line that has the user's notes and earlier messages
        if self._record.notes or self._notes_text or MEMORY in self._layout.recalled:
            opener = next((at for at, role in enumerate(roles) if role == "user"), None)
            if opener is None:
                notices.append(self._notice("user", _NOTE_GONE))
        messages = [self._message(line, is_opener=at == opener) for at, line in enumerate(body)]
        places, following = [], self._layout.length - 1
        for line in reversed(body):
            places.append(following := following if line.position is None else line.position)
        rebuilt = Rebuilt(
            self._view, self._head, notices + messages, [-1] * len(notices) + places[::-1]
        )
        self._add_vanished(rebuilt)
        return rebuilt

    def _add_vanished(self, rebuilt: Rebuilt) -> None:
        """Nothing is left to render of some erased events, such as an item of reasoning."""
        shown = {line.position for line in self._rendering.body}
        for position in sorted(self._rendering.checksums.keys() - shown):
            if position >= 0 and self._erased_since(position):
                event, at = self._view[position].event, bisect_left(rebuilt.places, position)
                notice = self._notice(event.role, _EVENT_GONE, event.sequence - 1)
                rebuilt.messages.insert(at, notice)
                rebuilt.places.insert(at, position)

    def _erased_since(self, position: int) -> bool:
        forgotten = self._view[position].event.forgotten
        return forgotten and (self._record.approximate or self._differs(position))

    def _head(self, record: Request) -> list[ShownMessage]:
        if record.system not in self._heads:
            self._heads[record.system] = list(self._system_messages(record.system))
        return self._heads[record.system]

    def _system_messages(self, hashes: Sequence[int]) -> Iterator[ShownMessage]:
        view, dialect, kept = self._view, self._view.dialect, self._sources.system
        system = "\n\n".join(kept[block] for block in hashes if block in kept) or None
        lines = self._rendering.body if self._protected else ()
        sent = {view.path[line.position] for line in lines if line.position is not None}
        protected = [event for event in self._protected if event.sequence not in sent]
        render = Renderer(view, Fixed(system, [], protected))
        rendering = render.without_conversation()
        if not all(block in kept for block in hashes):
            yield self._notice("system", _SYSTEM_GONE)
        if texts := dialect.system_texts(rendering.system):
            yield ShownMessage("system", None, tuple(self._block("system", text) for text in texts))
        for line in rendering.head:
            role, parts = dialect.read(line.message)
            source = None if line.position is None else self._view.path[line.position] - 1
            found = reading.labelled(line.message, parts)
            yield ShownMessage(
                role, source, tuple(self._block("system", t, name) for name, t in found)
            )
        opening = (self._view[position].event for position in range(render.first))
        if any(event.forgotten for event in (*opening, *self._protected)):
            yield self._notice("system", _PROTECTED_GONE)

    def _message(self, line: Line, *, is_opener: bool) -> ShownMessage:
        position, layout = line.position, self._layout
        if position is None:
            return self._made_up(line.message, is_opener=is_opener)
        item = self._view[position]
        changed = is_opener or position in layout.checksums or position in layout.recalled
        if line.message is item.given and not (changed or item.event.forgotten):
            return self._replay.plain(self._view, position)
        role, parts = self._view.dialect.read(line.message)
        texts = reading.labelled(line.message, parts)
        before, passages = self._take_front(texts, [position], is_opener=is_opener)
        after = self._take_quotes(texts, position)
        if item.event.role == "user":  # whose own words come last
            before, after = [*before, *after], []
        kind: Kind = "shortened" if position in self._clips else "own"
        own = [self._block(kind, text, label) for label, text in texts if label or text]
        if self._erased_since(position):
            own = [self._sources.gone(_EVENT_GONE)]
        blocks = [*before, *own, *after]
        if _is_redacted(item):
            blocks.append(self._sources.gone(_REDACTED))
        if self._differs(position) and not any(block.kind == "gone" for block in blocks):
            blocks.append(self._sources.gone(_OTHER_TEXT))
        passages += self._quoted(position)
        return ShownMessage(role, item.event.sequence - 1, tuple(blocks), tuple(passages))

    def _made_up(self, message: Json, *, is_opener: bool) -> ShownMessage:
        role, parts = self._view.dialect.read(message)
        texts = reading.labelled(message, parts)
        # Recalled text has a message of its own when the one that it is for was not sent.
        frames = ((p, frame) for p, frame in self._frames.items() if p != MEMORY)
        framed = [p for p, frame in frames if any(frame in text for _, text in texts)]
        blocks, passages = self._take_front(texts, framed[-1:], is_opener=is_opener)
        for label, text in texts:
            if text and text == self._rendering.card:
                unsure = self._record.approximate or self._differs(LEAD_IN)
                blocks += [self._sources.gone(_OTHER_CARD)] * unsure
                blocks.append(self._block("unsure" if unsure else "card", text))
                passages += self._quoted(LEAD_IN)
            elif label or text:
                blocks.append(self._block("marker", text, label))
        return ShownMessage(role, None, tuple(blocks), tuple(passages))

    def _take_front(
        self, texts: list[reading.Labelled], framed: Sequence[int], *, is_opener: bool
    ) -> tuple[list[Block], list[ShownPassage]]:
        """Take the recalled text and the notes out of `texts`.

        They are known by their exact text, not by their tags, which anyone could have typed.
        """
        blocks: list[Block] = []
        passages: list[ShownPassage] = []

        def take(kind: Kind, added: str) -> None:
            for at, (label, text) in enumerate(texts if added else ()):
                if text.startswith(added):
                    texts[at] = label, text.removeprefix(added).removeprefix("\n\n")
                    blocks.append(self._block(kind, added))
                    return

        if is_opener:
            take("notes", self._notes_text)
            blocks += [self._sources.gone(_NOTE_GONE)] * (
                len(self._record.notes) - len(self._notes)
            )
            passages += (self._sources.note(note, self._index) for note in self._notes)
        for position in [MEMORY] * is_opener + [*framed]:
            kind: Kind = "memory" if position == MEMORY else "recalled"
            take(kind, self._frames.get(position, ""))
            # Where the checksums agree, what is gone now was gone then, and was not sent.
            was_sent = self._record.approximate or self._differs(position)
            for ref in self._layout.recalled.get(position, ()):
                if self._sources.is_gone(ref):
                    if not was_sent:
                        continue
                    blocks.append(self._sources.gone(_PASSAGE_GONE[ref.kind]))
                passages.append(self._recalled(ref, kind))
        return blocks, passages

    def _recalled(self, ref: Ref, kind: Kind) -> ShownPassage:
        if scored := self._replay.scored.get(ref):
            hit, since = scored
            return self._sources.passage(ref, why_recalled(hit), since, since, kind)
        return self._sources.passage(ref, _RECALLED_EARLIER, self._index, None, kind)

    def _take_quotes(self, texts: list[reading.Labelled], position: int) -> list[Block]:
        quotes = self._layout.quotes.get(position, ())
        erased = any(self._view[quote.position].event.forgotten for quote in quotes)
        blocks = [self._sources.gone(_QUOTE_GONE)] * (erased and self._differs(position))
        if quoted := quotes and quoted_text(self._view, quotes):
            added = markers.paged_in(quoted, self._layout.read_tool)
            for at, (label, text) in enumerate(texts):
                if text.endswith(added) or text.startswith(added):
                    rest = text.removesuffix(f"\n\n{added}").removeprefix(added)
                    texts[at] = label, rest.removeprefix("\n\n")
                    return [self._block("quoted", added), *blocks]
        return blocks

    def _quoted(self, place: int) -> Iterator[ShownPassage]:
        where = "on the index card" if place == LEAD_IN else "after a later message"
        kind: Kind = "card" if place == LEAD_IN else "quoted"
        reason = self._sources.text(f"Quoted {where}, as text that may be needed now.")
        for quote in self._layout.quotes.get(place, ()):
            if not (item := self._view[quote.position]).event.forgotten:
                start, end = quote.kept[0] if quote.kept else (0, 0)
                whole = item.outline(quote.part) if quote.outlined else item.clippable[quote.part]
                text = self._sources.text(whole.text[start:end])
                yield ShownPassage(item.event.sequence - 1, text, reason, kind=kind)
