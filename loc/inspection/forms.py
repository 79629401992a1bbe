"""Follow what becomes of each event from request to request, and put it in words."""

from collections.abc import Sequence, Set
from itertools import pairwise

from msgspec.structs import replace

from library_of_context.inspection.sources import Sources
from library_of_context.inspection.values import Form
from library_of_context.model.thread_state import Ranges, spread
from library_of_context.paging import account
from library_of_context.paging.items import leading, sent_positions
from library_of_context.paging.records import RecordedHit, Request
from library_of_context.paging.view import View

_WHOLE = Form("whole", "was sent whole")
_PROTECTED = Form("protected", "was sent as protected text")
_NO_ROOM = Form("paged out", "may still have been in force, but had no room")
_REWOUND = Form("rewound", "had been rewound, edited or regenerated away")
_NOT_GIVEN = Form("absent", "was not in the transcript that the caller gave")
_MARKED = Form("erased", "had been erased, so only a mark stood in its place")
_UNSURE = Form("erased", "has been erased, and it is not known whether that was before or after")
_SHORTENED = {"whole": "shortened", "excerpt": "excerpted", "stub": "stubbed"}


def newest_event(record: Request) -> int:
    """The last event that is known to have been stored when the request was built."""
    return max([*(last for _, last in (*record.path, *record.abandoned)), *record.protected])


def _held(record: Request, view: View, erased_since: Set[int]) -> dict[int, Form]:
    layout, path = record.layout, view.path
    forms = {path[position]: _NO_ROOM for position in layout.dropped}
    forms |= dict.fromkeys(record.protected, _PROTECTED)
    reasons: dict[str, list[str]] = {}
    for one in account.shortenings(view, replace(layout, quotes={})):
        reasons.setdefault(one["id"], []).append(one["reason"])
    clipped = {span.start: span.form for span in layout.spans if span.clips}
    for position in sent_positions(view, layout):
        why = reasons.get(view[position].event.event_id) if reasons else None
        if view[position].event.forgotten and path[position] not in erased_since:
            # A record does not say in which form the instructions that open a transcript were sent.
            forms[path[position]] = _UNSURE if position < leading(view) else _MARKED
        elif why or position in clipped:
            told = f"was {_SHORTENED[clipped.get(position, 'whole')]}"
            forms[path[position]] = Form(
                "shortened", told + f" ({'; '.join(why)})" if why else told
            )
        else:
            forms[path[position]] = _WHOLE
    return forms


def _off_the_path(path: Ranges, newest: int) -> Ranges:
    runs = [(0, 0), *sorted(path), (newest + 1, newest + 1)]
    return tuple((a[1] + 1, b[0] - 1) for a, b in pairwise(runs) if b[0] > a[1] + 1)


class Forms:
    """Only changes are noted, so the work does not grow with what was paged out long ago."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self._newest = sources, 0
        self._held: dict[int, Form] = {}
        self._away: dict[int, Form] = {}
        self._away_runs: tuple[Ranges, Ranges] = (), ()

    def follow(
        self,
        index: int,
        number: int,
        cut: str | None,
        record: Request,
        view: View,
        erased_since: Set[int],
    ) -> None:
        """From request `index` on, the events that exist have the forms that `record` gives.

        `erased_since` has the sequences of those that were still there when it was sent.
        """
        held, newest = _held(record, view, erased_since), max(self._newest, newest_event(record))
        changed = {sequence for sequence, _ in held.items() ^ self._held.items()}
        changed.update(range(self._newest + 1, newest + 1))
        if (runs := (_off_the_path(record.path, newest), record.abandoned)) != self._away_runs:
            away = dict.fromkeys(spread(runs[0]), _NOT_GIVEN)
            away |= dict.fromkeys(spread(runs[1]), _REWOUND)
            changed.update(sequence for sequence, _ in away.items() ^ self._away.items())
            self._away, self._away_runs = away, runs
        when = f"at the cut in request {number} ({cut})" if cut else f"by request {number}"
        paged_out = Form("paged out", f"was paged out {when}")
        for sequence in changed:
            form = held.get(sequence) or self._away.get(sequence, paged_out)
            if cut and form.state == "shortened":
                form = form._replace(told=f"{form.told} at the cut in request {number}")
            self._sources.listed[sequence - 1].forms.append((index, self._sources.form(form)))
        self._held, self._newest = held, newest


def why_recalled(hit: RecordedHit) -> str:
    """What is recalled by a rule, such as the user's wishes, has no score of its own."""
    reason = hit.scores.reason
    return f"Recalled: {reason}." if hit.why else f"Scored {hit.total / 100:.2f}: {reason}."


def why_missed(hit: RecordedHit, recalled: Sequence[RecordedHit]) -> str:
    """The line is the lowest score that was recalled. Recall weighs more than the score, and a
    long passage may not fit, so a miss can be above it.
    """
    cause = "it was not relevant enough" if hit.weak else "no room was left"
    if hit.why:
        return f"was offered as {hit.why}, but {cause}"
    scored = f"scored {hit.total / 100:.2f}"
    line = min((one.total for one in recalled if not one.why), default=None)
    if line is None:
        return f"{scored}, but {cause}, and no other match was recalled"
    named = f"the line ({line / 100:.2f}, the lowest score that was recalled)"
    if hit.total < line:
        return f"{scored}, which is {(line - hit.total) / 100:.2f} below {named}: {cause}"
    cause = "recall's other signals ranked it lower" if hit.weak else cause
    return f"{scored}, which reaches {named}, but {cause}"
