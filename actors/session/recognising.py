"""Read a message of a transcript, and say by which fingerprint the thread knows it."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.actors.session.resuming import only_text, recorded_as, words
from library_of_context.core.alignment import Incoming
from library_of_context.core.dialects import Dialect
from library_of_context.core.dialects.base import FORGOTTEN
from library_of_context.core.events import id_fingerprint
from library_of_context.core.messages import echoes_the_store, read_message
from library_of_context.core.parts import Part, fingerprint
from library_of_context.core.plain import Json
from library_of_context.core.quotes import without_erased_cards
from library_of_context.core.values import INSTRUCTION_ROLES
from library_of_context.core.wrappers import SUMMARY_OPENINGS
from library_of_context.store.protocol import Store

_DISTINCTIVE_CHARS = 80  # a longer text is unlikely to be typed twice


class Parsed(NamedTuple):
    seen: Incoming
    echoing_calls: tuple[str, ...]
    is_summary: bool  # a host's or a provider's, in place of earlier turns
    cleared: Json | None = None  # the message without forgotten text, to use in its place


def _parsed(role: str, parts: Sequence[Part]) -> Parsed:
    distinctive = any(part.call_id or len(part.text) > _DISTINCTIVE_CHARS for part in parts)
    seen = Incoming(fingerprint(role, parts), role, distinctive)
    echoing = tuple(p.call_id for p in parts if p.kind == "call" and echoes_the_store(p.name))
    is_summary = any(
        part.text.startswith(SUMMARY_OPENINGS) if part.kind == "text" else part.name == "compaction"
        for part in parts
        if part.kind in ("text", "other")
    )
    return Parsed(seen, echoing, is_summary)


def newest_turn(messages: Sequence[Json]) -> int:
    """The index of the last message that is no instruction."""
    places = reversed(range(len(messages)))
    return next((i for i in places if messages[i].get("role") not in INSTRUCTION_ROLES), -1)


class Recogniser:
    def __init__(
        self, store: Store, history: History, fingerprints: Fingerprints, tombstones: Container[int]
    ) -> None:
        self._store, self._key = store, history.key
        self._fingerprints, self._tombstones = fingerprints, tombstones

    def _has_had(self, mark: int) -> bool:
        return mark in self._tombstones or any(self._fingerprints.facts_with(mark))

    def _is_forgotten(self, part: Part) -> bool:
        same = map(self._fingerprints.facts_with, recorded_as("user", part))
        return any(fact.forgotten for facts in same for fact in facts)

    def _any_erased(self, ids: list[str]) -> bool:
        stored = self._store.events_by_id(self._key, ids)
        absent = set(ids).difference(event.event_id for event in stored)
        return any(event.forgotten for event in stored) or any(
            id_fingerprint(name) in self._tombstones for name in absent
        )

    def parse(self, dialect: Dialect, message: Json, index: int, *, newest: bool = False) -> Parsed:
        role, parts = read_message(dialect, message, index)
        parsed = self._recognised(dialect, message, role, parts, newest=newest)
        if any(part.kind == "text" and "<paged_out>" in part.text for part in parts):
            cleared = without_erased_cards(dialect, parsed.cleared or message, self._any_erased)
            return parsed if cleared is message else parsed._replace(cleared=cleared)
        return parsed

    def _recognised(
        self, dialect: Dialect, message: Json, role: str, parts: Sequence[Part], *, newest: bool
    ) -> Parsed:
        """A prompt or a reply that a hook recorded goes by the fingerprint of the hook's form."""
        parsed = _parsed(role, parts)
        if role in INSTRUCTION_ROLES or self._has_had(parsed.seen.fingerprint):
            return parsed
        if part := only_text(role, parts):
            if mark := next(filter(self._has_had, recorded_as(role, part)), None):
                distinctive = len(words(role, part)) > _DISTINCTIVE_CHARS
                return parsed._replace(seen=Incoming(mark, role, distinctive))
        elif role == "user":
            # A host joins a new prompt to any that had no answer. If one of those was forgotten,
            # erasing the whole message, as is done with an older one, would lose the new prompt.
            cleared, unanswered = message, [part for part in parts if words(role, part)][:-1]
            for part in filter(self._is_forgotten, unanswered):
                cleared = dialect.rewritten(cleared, part, FORGOTTEN)
            if cleared is not message:
                without = _parsed(*dialect.read(cleared))._replace(cleared=cleared)
                if newest or self._has_had(without.seen.fingerprint):
                    return without
        return parsed
