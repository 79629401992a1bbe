"""Why stored turns are missing from a transcript: were they edited away, or only trimmed?

An edited turn is abandoned, and is in no later prompt. A trimmed or summed-up one can be recalled.
The caller may say which it is. Otherwise the shape of the transcript tells:

| The transcript | Its missing turns were |
|---|---|
| has a message in the place of each, or stops short | edited |
| has fewer messages in their place, and then goes on as before | trimmed |
| has a summary, or a message of another role, in their place | trimmed |
| has another message of the same role in their place, after turns that match | edited |
| matches nothing, from a host that has sent its whole history before | edited |
| matches nothing, from a host that has sent only its newest messages before | trimmed |

That leaves the second request of a thread, when it matches nothing. It is an edit if it corrects or
resembles the first.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from library_of_context.dialects import Dialect
from library_of_context.hosts.wrappers import own_words
from library_of_context.model.events import Event
from library_of_context.model.parts import readable
from library_of_context.model.plain import Json
from library_of_context.model.values import INSTRUCTION_ROLES, Dropped
from library_of_context.text.words import stem, terms
from library_of_context.transcript.alignment import Alignment, Incoming
from library_of_context.transcript.thread import StoredThread

_SUMMARY = re.compile(r"summar|compact|recap|so far|previous conversation", re.IGNORECASE)
_ASKS = re.compile(
    r"\W*(?:please|give|write|make|show|send|provide|create|list|tell|summari[sz]e|now|just|can"
    r"|could|would|will|what|how|I(?: need| want|['’]d like)"
    r"|(?:recap|compact) (?:my|the|our|this|what))\b",
    re.IGNORECASE,
)
_CORRECTION = re.compile(r"\W*(?:actually|sorry|oops|wait|I meant|scratch that)\b", re.IGNORECASE)
_OPENING_CHARS = 600  # a summary says what it is within these, and few first messages are longer
_SHARED_WORDS = 1 / 3  # of all the words of two messages that resemble each other


def _is_summary(text: str) -> bool:
    asks = len(text) < _OPENING_CHARS and (_ASKS.match(text) or text.rstrip().endswith("?"))
    return bool(_SUMMARY.search(text, 0, _OPENING_CHARS)) and not asks


def _resemble(first: str, second: str) -> bool:
    old, new = ({stem(term) for term in terms(text)} for text in (first, second))
    return len(old & new) >= _SHARED_WORDS * len(old | new)


@dataclass(frozen=True)
class RemovedTurns:
    alignment: Alignment
    seen: Sequence[Incoming]
    thread: StoredThread  # before this transcript
    dialect: Dialect
    messages: Sequence[Json]

    @property
    def compared(self) -> list[int]:
        """The events that `newly_abandoned` must be given."""
        return self._turns(self.alignment.end.dropped)[:1]

    def newly_abandoned(self, dropped: Dropped | None, events: Mapping[int, Event]) -> set[int]:
        alignment = self.alignment
        if dropped == "trimmed" or (alignment.echo and not alignment.revived):
            return set()
        gaps = [(self._turns(gap.dropped), self._fresh(gap.added)) for gap in alignment.gaps]
        last, new = self._turns(alignment.end.dropped), self._fresh(alignment.end.added)
        # A host that clears a tool's result only wants it out of sight.
        edited = {
            sequence
            for gone, added in gaps
            if dropped == "edited" or len(gone) <= len(added)
            for sequence in gone
            if self.thread.headers[sequence - 1].role != "tool"
        }
        trimmed = any(len(gone) > len(added) for gone, added in gaps)
        if last and (
            dropped == "edited"
            or self._end_was_edited(last, new, events[last[0]].content, trimmed=trimmed)
        ):
            edited.update(last)
        return edited

    def _turns(self, sequences: Sequence[int]) -> list[int]:
        return [s for s in sequences if self.thread.headers[s - 1].role not in INSTRUCTION_ROLES]

    def _fresh(self, indexes: Sequence[int]) -> list[int]:
        return [i for i in indexes if self.seen[i].role not in INSTRUCTION_ROLES]

    def _end_was_edited(
        self, gone: list[int], new: list[int], first_gone: str, *, trimmed: bool
    ) -> bool:
        if self.alignment.from_start and self._sends_only_its_newest(gone):
            return False
        if self.alignment.revived or not new:
            return True
        role, replaced = self.seen[new[0]].role, self.thread.headers[gone[0] - 1].role
        if trimmed or replaced == "tool":
            return False
        one_exchange = len(gone) <= 2
        if one_exchange and not self.alignment.from_start:
            return True
        text = own_words(readable(self.dialect.read(self.messages[new[0]])[1]))
        if role != replaced or _is_summary(text):
            return False
        if not self.alignment.from_start:
            return True
        if _CORRECTION.match(text) or _resemble(own_words(first_gone), text):
            return True
        # An edit is sent at once, so it ends the transcript. A summary has a question after it.
        return not one_exchange and role == "user" and len(new) == 1 and len(text) < _OPENING_CHARS

    def _sends_only_its_newest(self, path: list[int]) -> bool:
        """The last transcript held one user turn at most, and turns before it were trimmed."""
        user_turns = sum(self.thread.headers[sequence - 1].role == "user" for sequence in path)
        return user_turns <= 1 and any(
            header.native
            and header.role not in INSTRUCTION_ROLES
            and sequence not in self.thread.abandoned
            for sequence, header in enumerate(self.thread.headers[: min(path) - 1], 1)
        )
