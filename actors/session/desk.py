"""A thread's desk: what was last laid out for it, and how that differs from the time before."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from library_of_context import ops
from library_of_context.actors.session.history import History
from library_of_context.actors.session.recall import Recall
from library_of_context.actors.session.results import as_hits
from library_of_context.model.counting import Counter
from library_of_context.model.desks import DeskOptions
from library_of_context.model.refs import Ref
from library_of_context.model.scores import Scores
from library_of_context.model.values import SearchHit, WorkingSet
from library_of_context.paging.frames import Frame, Passage, frame
from library_of_context.paging.packing import pack, trimmed
from library_of_context.recall.subjects import stated

_FRAME_TOKENS = 70  # with one heading and one label
_PINNED = Scores(1.0, pinned=True)


class Laid(NamedTuple):
    summary: WorkingSet  # without its hits and context
    scores: list[dict[Ref, Scores]]  # of each frame, the newest first


class Desk:
    """It is read from the store again when asked for, so a deleted book leaves it at once."""

    def __init__(self, history: History, recall: Recall) -> None:
        self._history, self._recall = history, recall
        self.laid: Laid | None = None

    def lay_out(self, op: ops.LayOut, count: Counter) -> WorkingSet:
        options = None if op.options == DeskOptions() else op.options
        if options != self._history.state.desk:  # they are stored, to outlive this actor
            self._history.append(state=replace(self._history.state, desk=options))
        shelves = self._history.shelves(op.team_ids)
        names = [name for name in dict.fromkeys(op.keep_open) if name not in op.leave_shelved]
        pins = [passage for name in names if (passage := self._recall.pinned(shelves, name))]
        share = (op.token_budget - _FRAME_TOKENS) // max(1, len(pins)) - _FRAME_TOKENS // 2
        passages = [
            replace(passage, scores=_PINNED, smaller=_start_of(passage, share, count))
            for passage in pins
        ]
        found = self._recall.best(
            shelves,
            stated(op.subject),
            op.max_books + len(names) + len(op.leave_shelved),
            op.catalog_filters,
        )
        for passage in found:
            (hit,) = as_hits(self._history.key, [passage])
            if hit.record.id not in (*names, *op.leave_shelved):
                smaller = _start_of(
                    passage.smaller or passage, op.token_budget - _FRAME_TOKENS, count
                )
                passages.append(replace(passage, smaller=smaller))
        chosen = pack(passages, op.token_budget, count, max(op.max_books, len(pins))).chosen
        while (excess := count(context := frame(chosen)) - op.token_budget) > 0:
            chosen = trimmed(chosen, excess, count)
        hits = as_hits(self._history.key, chosen)
        summary = self._summary(op.subject, hits, op.token_budget)
        self.laid = Laid(summary, [{passage.ref: passage.scores for passage in chosen}])
        return self._filled(summary, hits, context, count(context))

    def change_subject(self, op: ops.ChangeSubject, count: Counter) -> WorkingSet:
        options = asdict(self._history.state.desk or DeskOptions())
        return self.lay_out(
            ops.LayOut(session_id=op.session_id, subject=op.subject, **options), count
        )

    def of_a_request(
        self, subject: str, frames: list[Frame], tokens: int, budget: int
    ) -> WorkingSet:
        hits = as_hits(self._history.key, (p for made in reversed(frames) for p in made.passages))
        summary = self._summary(subject, hits, budget)
        self.laid = Laid(summary, [made.scores for made in reversed(frames)])
        return self._filled(summary, hits, "\n".join(made.text for made in frames), tokens)

    def _summary(self, subject: str, hits: Sequence[SearchHit], budget: int) -> WorkingSet:
        before = [*self.laid.summary.swapped_in, *self.laid.summary.retained] if self.laid else []
        was, now = set(before), dict.fromkeys(hit.record.id for hit in hits)
        return WorkingSet(
            session_id=self._history.key.session_id,
            namespace=self._history.key.collection,
            focus=subject,
            hits=[],
            context="",
            token_count=0,
            token_budget=budget,
            refreshed_at=time.time(),
            swapped_in=[name for name in now if name not in was],
            swapped_out=[name for name in before if name not in now],
            retained=[name for name in now if name in was],
        )

    def current(self, count: Counter) -> WorkingSet | None:
        if self.laid is None:
            return None
        scores = {ref: one for some in self.laid.scores for ref, one in some.items()}
        shown = self._history.stored.passages(list(scores))
        hits = as_hits(
            self._history.key,
            (replace(passage, scores=scores[passage.ref]) for passage in shown),
        )
        return self._filled(self.laid.summary, hits, context := frame(shown), count(context))

    def _filled(
        self, laid: WorkingSet, hits: list[SearchHit], context: str, tokens: int
    ) -> WorkingSet:
        swaps = {
            name: list(getattr(laid, name)) for name in ("swapped_in", "swapped_out", "retained")
        }
        return replace(laid, hits=hits, context=context, token_count=tokens, **swaps)


def _start_of(passage: Passage, tokens: int, count: Counter) -> Passage | None:
    """As much of a passage as fits, for a desk that is smaller than it."""
    ref = passage.ref
    while ref.end > ref.start and (size := count(passage.text[: ref.end - ref.start])) > tokens:
        ref = ref._replace(end=ref.start + (ref.end - ref.start) * max(0, tokens) // (size + 1))
    return Passage.of(ref, passage.source) if ref.end > ref.start else None
