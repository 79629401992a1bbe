"""Which requests held a phrase, and why the others did not.

It searches the requests as they were rebuilt, not the events that they were made from. find.js
does the same in the page, and a test holds the two to the same sentences.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from library_of_context.inspection.values import (
    HELD,
    STATES,
    Form,
    Kind,
    Report,
    ShownMessage,
    Source,
    State,
)
from library_of_context.model.errors import InputError
from library_of_context.model.thread_state import spread

# What may stand between two words of a phrase: white space, its escape in JSON text, and the number
# that a tool put before a line of a file. The page uses this pattern too.
GAP = r"(?:(?:\n|\\n) *L?[0-9]{1,7}(?:[→\t|:]|\\t)|\s|\\[nrt])+"
_RANKS = {kind: rank for rank, kind in enumerate(HELD, 1)}
_WAYS = ["", *HELD.values()]
_UNTIL_A_CUT = HELD["card"], HELD["quoted"], HELD["recalled"], HELD["memory"]
ONLY_NAMING: tuple[Kind, ...] = ("marker", "unsure", "card")
SENT_AS: dict[State, Kind] = {"whole": "own", "protected": "system", "shortened": "shortened"}
# What to add when a source has the phrase, and a request with the source in this state does not.
BUT = {
    "whole": ", but this part of it is not in the form that was sent",
    "protected": ", but this part of it is not in the form that was sent",
    "shortened": ", and this part was left out",
    "paged out": ", and recall did not bring it back",
}


class RequestRun(NamedTuple):
    """Neighbouring requests that held the phrase in one way, or not at all."""

    first: int
    last: int
    held: str


def pattern_of(phrase: str) -> re.Pattern[str]:
    if not phrase.strip():
        raise InputError("There is nothing to find. Give a word or a phrase.")
    return re.compile(GAP.join(map(re.escape, phrase.split())), re.IGNORECASE)


def form_in(report: Report, source: Source, request: int) -> Form:
    change = bisect_right(source.forms, request, key=itemgetter(0)) - 1
    return report.forms[source.forms[change][1]]


def messages_of(report: Report, request: int) -> list[ShownMessage]:
    sent = report.requests[request]
    body = spread(report.transcripts[sent.transcript])[: sent.length]
    return [report.messages[index] for index in (*sent.head, *body)]


class Finding:
    """Case does not matter, and any white space matches any other. The phrase may be an id."""

    def __init__(self, report: Report, phrase: str) -> None:
        self._report, self.pattern = report, pattern_of(phrase)
        self._found = [bool(self.pattern.search(text)) for text in report.texts]
        every = list(enumerate(report.sources))
        self._named = {i for i, source in every if phrase.strip() in (source.id, *source.other_ids)}
        self.sources = [
            index
            for index, source in every
            if index in self._named or any(self._found[block.text] for block in source.blocks)
        ]
        ranks = list(map(self._rank, report.messages))
        best = [
            list(accumulate(chain(*(ranks[a : b + 1] for a, b in runs)), max, initial=0))
            for runs in report.transcripts
        ]
        held = [
            max([best[sent.transcript][sent.length], *(ranks[m] for m in sent.head)])
            for sent in report.requests
        ]
        for request, kind in self._sent_by_name():
            held[request] = max(held[request], _RANKS[kind])
        self.held = [_WAYS[rank] for rank in held]

    def _rank(self, message: ShownMessage) -> int:
        """A marker or a card that only gives an event's id does not hold that event."""
        kinds = [block.kind for block in message.blocks if self._found[block.text]]
        if self._named:
            kinds = [kind for kind in kinds if kind not in ONLY_NAMING]
            kinds += (p.kind for p in message.passages if p.source in self._named)
        return max(map(_RANKS.__getitem__, kinds), default=0)

    def _sent_by_name(self) -> Iterator[tuple[int, Kind]]:
        """Each request that had an event with this id among its messages, and in what way."""
        report = self._report
        for source in (report.sources[index] for index in self._named):
            for (start, form), (end, _) in pairwise([*source.forms, (len(report.requests), 0)]):
                if kind := SENT_AS.get(report.forms[form].state):
                    yield from ((request, kind) for request in range(max(start, source.since), end))

    def runs(self) -> Iterator[RequestRun]:
        """From the first request that could have held it."""
        said = (self._report.sources[source].since for source in self.sources)
        held = (request for request, way in enumerate(self.held) if way)
        start = min(chain(said, held), default=len(self.held))
        for way, same in groupby(range(start, len(self.held)), key=self.held.__getitem__):
            requests = list(same)
            yield RequestRun(requests[0], requests[-1], way)

    def unknown(self) -> list[int]:
        """The requests that may have held it in text that can no longer be shown."""
        requests = enumerate(self._report.requests)
        return [index for index, sent in requests if sent.incomplete and not self.held[index]]

    def near_miss(self, request: int, named: int | None = None) -> str | None:
        """`named` is the source that the sentence before this one is about."""
        report = self._report
        for passage in report.requests[request].missed:
            matches = self._found[passage.text] or passage.source in self._named
            if passage.source is not None and matches:
                name = "It" if passage.source == named else report.sources[passage.source].name
                return f"{name} {report.texts[passage.reason]}."
        return None

    def why_not(self, request: int) -> str:
        """For a request that did not hold it."""
        before, cut = request and self.held[request - 1], self._report.requests[request].cut
        told = self._fate(request)
        if cut and before in _UNTIL_A_CUT:
            return f"{told} The request before held it {before}, until this one's cut ({cut})."
        return told

    def _fate(self, request: int) -> str:
        """What became of the source that came closest to being sent."""
        report = self._report
        forms = {
            index: form_in(report, source, request)
            for index in self.sources
            if (source := report.sources[index]).since <= request
        }
        if not forms and self.sources:
            return "It had not been said yet."
        if not forms:
            return "It is in no event, only in text that was added to other requests."
        index = max(forms, key=lambda index: (STATES.index(forms[index].state), index))
        form, missed = forms[index], self.near_miss(request, index)
        told = f"{report.sources[index].name} {form.told}"
        if missed:
            return f"{told}. {missed}"
        if any(p.source == index for m in messages_of(report, request) for p in m.passages):
            return f"{told}, and only other passages of it were brought back."
        return f"{told}{BUT.get(form.state, '')}."
