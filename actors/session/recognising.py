"""Read a transcript, and say by which fingerprint the thread knows each message."""

from collections.abc import Container, Sequence

import msgspec

from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.dialects import Dialect
from library_of_context.dialects.messages import read_message
from library_of_context.model.events import call_event_id, id_fingerprint, sequence_in
from library_of_context.model.parts import Part
from library_of_context.model.plain import Json
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.store.lookup import event_of_user
from library_of_context.store.store import Store
from library_of_context.transcript import splitting
from library_of_context.transcript.alignment import Incoming, last_turn
from library_of_context.transcript.parsing import DISTINCTIVE_CHARS, Parsed, Transcript, parse
from library_of_context.transcript.quotes import hook_sources, with_hook_text_blanked
from library_of_context.transcript.resuming import only_text, recorded_as, words


class Recogniser:
    """It is dropped when the thread has an erasure."""

    def __init__(
        self, store: Store, history: History, fingerprints: Fingerprints, tombstones: Container[int]
    ) -> None:
        self._store, self._history = store, history
        self._fingerprints, self._tombstones = fingerprints, tombstones
        self._parsed: dict[int, Parsed] = {}  # the last transcript, so only new messages are read

    def read(self, dialect: Dialect, messages: Sequence[Json], *, keep: bool) -> Transcript:
        """`keep` says that it is the thread's own, and so the next will begin like it."""
        keys = [hash((dialect.name, msgspec.json.encode(message))) for message in messages]
        known = self._parsed
        newest = last_turn(range(len(messages)), lambda index: messages[index].get("role"))
        parsed = [
            known.get(k) or self._parse(dialect, m, i, newest=i == newest)
            for i, (k, m) in enumerate(zip(keys, messages, strict=True))
        ]
        if keep:
            self._parsed = dict(zip(keys, parsed, strict=True))
        read = Transcript([*messages], parsed, [])
        special = [i for i, p in enumerate(parsed) if p.pieces or p.books or p.quotes_the_erased]
        for index in reversed(special):
            one, message = parsed[index], messages[index]
            if one.quotes_the_erased or not all(map(self._is_stored, one.books)):
                read.messages[index] = message = with_hook_text_blanked(dialect, message)
            if one.pieces:
                pieces = [splitting.piece(dialect, message, cut) for cut, _ in one.pieces]
                read.messages[index : index + 1] = pieces
                read.parsed[index : index + 1] = [each for _, each in one.pieces]
                read.splits.insert(0, splitting.SplitMessage(message, pieces))
        return read

    def seen(self, dialect: Dialect, message: Json, index: int) -> Incoming:
        return self._recognised(*read_message(dialect, message, index)).seen

    def _has_had(self, mark: int) -> bool:
        return mark in self._tombstones or any(self._fingerprints.headers_with(mark))

    def _is_stored(self, name: str) -> bool:
        """Whether a book, or an event of another of the user's threads, has this id."""
        collection, user_id = self._history.key.collection, self._history.user_id
        if sequence_in(name):
            return bool(user_id and event_of_user(self._store, collection, user_id, name))
        return self._store.book(collection, name) is not None

    def _events(self, ids: set[str]) -> dict[str, bool]:
        """Those of the ids that the thread has had, and whether each is erased."""
        stored = self._store.events_by_id(self._history.key, [*ids]) if ids else ()
        buried = {name: True for name in ids if id_fingerprint(name) in self._tombstones}
        return buried | {event.event_id: event.forgotten for event in stored}

    def _parse(self, dialect: Dialect, message: Json, index: int, *, newest: bool) -> Parsed:
        role, parts = read_message(dialect, message, index)
        parsed = self._recognised(role, parts)
        if role in ("user", "tool") and (
            split_points := splitting.split_points(dialect, parts, message)
        ):
            read = [dialect.read(splitting.piece(dialect, message, cut)) for cut in split_points]
            pieces = [self._recognised(*each) for each in read]
            if self._has_only_a_piece(parsed, pieces, parts, newest=newest):
                parsed = parsed._replace(pieces=tuple(zip(split_points, pieces, strict=True)))
        events, books = hook_sources(role, parts)
        if not (events or books):
            return parsed
        return parsed._replace(
            quotes_the_erased=any(self._events(events).values()), books=(*books,)
        )

    def _has_only_a_piece(
        self, whole: Parsed, pieces: Sequence[Parsed], parts: Sequence[Part], *, newest: bool
    ) -> bool:
        mark, marks = whole.seen.fingerprint, [piece.seen.fingerprint for piece in pieces]
        if mark in self._tombstones or mark in self._fingerprints.known:
            return False
        # The prompt that has just been typed may only repeat an older one, as "yes" does.
        if newest and self._history.last_turn() not in self._fingerprints.known.get(marks[-1], ()):
            del marks[-1]
        results = {call_event_id(p.call_id, result=True) or "" for p in parts if p.kind == "result"}
        return any(map(self._has_had, marks)) or bool(self._events(results))

    def _recognised(self, role: str, parts: Sequence[Part]) -> Parsed:
        """A prompt or a reply that a hook recorded goes by the fingerprint of the hook's form."""
        parsed = parse(role, parts)
        is_empty = not (self._history.headers or self._tombstones)
        if is_empty or role in INSTRUCTION_ROLES or self._has_had(parsed.seen.fingerprint):
            return parsed
        if (part := only_text(role, parts)) and (
            mark := next(filter(self._has_had, recorded_as(role, part)), None)
        ):
            distinctive = len(words(role, part)) > DISTINCTIVE_CHARS
            return parsed._replace(seen=Incoming(mark, role, distinctive))
        return parsed
