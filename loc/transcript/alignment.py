"""Match a caller's transcript against the stored thread, to find what is new in it.

A host may replay its history, edit or regenerate a turn, replace its history with a summary,
send only its newest messages, or send our own last prompt back. Messages are matched by
fingerprint and by place, so that two real "yes" turns stay two.

A cursor walks the stored path beside the transcript. Each message is, in this order: one that we
made up; the event at the cursor; an event of an old branch that followed the same turn; a later
event of the path, if chance is ruled out; or new. What the cursor skips or never reaches has left
the path, and `removed_turns` says whether it was edited away or only trimmed.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Reversible, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from library_of_context.model.events import EventHeader
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.transcript.thread import StoredThread

OURS = 0  # the sequence of a message that we made up, such as an index card
# How many of the nearest and of the latest matches are tried. "Yes" may match thousands of events.
_PLACES_TRIED = 32
_RUN_COMPARED = 64  # messages; a run this long is no chance, and comparing further only costs time


class Incoming(NamedTuple):
    """A message of the transcript."""

    fingerprint: int
    role: str
    distinctive: bool  # unlikely to be said twice


class Gap(NamedTuple):
    """Events that left the path, and the messages that stand in their place, by index."""

    dropped: list[int]
    added: list[int]


@dataclass
class Alignment:
    matched: list[int | None] = field(default_factory=list)  # None: new
    unchanged: int = 0  # messages at the start that are the path's first events, as stored
    gaps: list[Gap] = field(default_factory=list)  # with a matched message after them
    end: Gap = field(default_factory=lambda: Gap([], []))  # after the last matched message
    from_start: bool = False  # no turn of the path was matched
    revived: bool = False  # the host went back to an old branch
    echo: bool = False  # the transcript is our own prompt, extended: the path stands as it is


def _unchanged(
    seen: Sequence[Incoming],
    path: Sequence[int],
    headers: Sequence[EventHeader],
    known: Mapping[int, Set[int]],
) -> int:
    """Nearly every transcript is the last one and a little more, so this loop must be quick."""
    for index, (message, sequence) in enumerate(zip(seen, path, strict=False)):
        stored = headers[sequence - 1].fingerprint
        if message.fingerprint != stored or OURS in known.get(stored, ()):
            return index
    return min(len(seen), len(path))


def last_turn(places: Reversible[int], role_at: Callable[[int], object]) -> int | None:
    """The last of these places whose message is no instruction."""
    return next((p for p in reversed(places) if role_at(p) not in INSTRUCTION_ROLES), None)


def parent_after(path: Sequence[int], headers: Sequence[EventHeader]) -> int:
    """The `parent` of an event that follows this path: its last turn, or 0 if it has none."""
    return last_turn(path, lambda sequence: headers[sequence - 1].role) or 0


class Aligner:
    def __init__(self, seen: Sequence[Incoming], thread: StoredThread) -> None:
        path, headers, known = thread.path, thread.headers, thread.known
        self._seen, self._headers, self._known = seen, headers, known
        self._unchanged = _unchanged(seen, path, headers, known)
        rest = path[self._unchanged :]
        said = {message.fingerprint for message in seen} if rest else ()
        wanted = {sequence for fingerprint in said for sequence in known.get(fingerprint, ())}
        # What `record` and `protect` stored need not be in the transcript.
        self.path = [*path[: self._unchanged]]
        self.path += [s for s in rest if headers[s - 1].native or s in wanted]
        self._place = {sequence: place for place, sequence in enumerate(self.path)}
        self._window_start = self._place.get(thread.window_start, 0)
        self._places: dict[int, list[int]] = {}
        self._children: dict[int, dict[int, int]] = {}

    def align(self) -> Alignment:
        cursor, ours, revived = self._unchanged, False, set[int]()
        result = Alignment([*self.path[:cursor]], cursor)
        parent = parent_after(self.path[:cursor], self._headers)
        added: list[int] = []
        for index, message in enumerate(self._seen[cursor:], cursor):
            sequence: int | None = None
            place = cursor if self._is(index, cursor) else None
            if OURS in self._known.get(message.fingerprint, ()):
                sequence, ours = OURS, True
            elif place is None:
                sequence = self._revived(message, parent, revived)
                if sequence is None:
                    place = self._jump(
                        index, cursor, lenient=ours, after_new=bool(added) and not revived
                    )
                if place is None:
                    added.append(index)
            if place is not None and sequence is None:
                sequence = self.path[place]
                ours |= self._headers[sequence - 1].fingerprint != message.fingerprint
                if place > cursor or added:
                    result.gaps.append(Gap(self.path[cursor:place], added))
                cursor, added = place + 1, []
            if sequence != OURS and message.role not in INSTRUCTION_ROLES:
                parent = sequence or -1
            result.matched.append(sequence)
        inserted = (self._seen[index].role for gap in result.gaps for index in gap.added)
        result.echo = ours and cursor == len(self.path) and set(inserted) <= set(INSTRUCTION_ROLES)
        result.end, result.revived = Gap(self.path[cursor:], added), bool(revived)
        passed = (self._headers[sequence - 1].role for sequence in self.path[:cursor])
        result.from_start = all(role in INSTRUCTION_ROLES for role in passed)
        return result

    def _is(self, index: int, place: int) -> bool:
        return (
            index < len(self._seen)
            and place < len(self.path)
            and self.path[place] in self._known.get(self._seen[index].fingerprint, ())
        )

    def _revived(self, message: Incoming, parent: int, taken: set[int]) -> int | None:
        """An event off the path that once followed the same turn: an old branch is back."""
        fingerprint = message.fingerprint
        if fingerprint not in self._children:
            off_path = (s for s in self._known.get(fingerprint, ()) if s not in self._place)
            self._children[fingerprint] = {self._headers[s - 1].parent: s for s in sorted(off_path)}
        sequence = self._children[fingerprint].get(parent)
        if sequence is None or sequence in taken:
            return None
        taken.add(sequence)
        return sequence

    def _jump(self, index: int, cursor: int, *, lenient: bool, after_new: bool) -> int | None:
        """A later place where the transcript takes up the path again, if chance is ruled out."""
        message = self._seen[index]
        if message.fingerprint not in self._places:
            known = self._known.get(message.fingerprint, ())
            self._places[message.fingerprint] = sorted(
                self._place[s] for s in known if s in self._place
            )
        places = self._places[message.fingerprint]
        first = bisect_left(places, cursor)
        if first == len(places):
            return None
        tried = {
            *places[first : first + _PLACES_TRIED],
            *places[max(first, len(places) - _PLACES_TRIED) :],
        }
        if self._window_start >= cursor and self._is(index, self._window_start):
            if lenient and self._run(index, self._window_start) > 1:
                return self._window_start
            tried.add(self._window_start)
        run, _, place = max((self._run(index, place), -place, place) for place in tried)
        header = self._headers[self.path[place] - 1]
        certain = (
            message.distinctive or header.forgotten or header.fingerprint != message.fingerprint
        )
        kept_tail = place + 1 == len(self.path) and (after_new or index == 0)
        return place if run > 1 or lenient or certain or kept_tail else None

    def _run(self, index: int, place: int) -> int:
        return next(
            (n for n in range(_RUN_COMPARED) if not self._is(index + n, place + n)), _RUN_COMPARED
        )
