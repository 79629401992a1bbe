"""A thread's desk: what was last laid out for it, and how that differs from the time before."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from library_of_context.actors.session.history import History
from library_of_context.actors.session.recall import Recall
from library_of_context.actors.session.results import as_hits
from library_of_context.core import ops
from library_of_context.core.books import visible
from library_of_context.core.counting import Counter
from library_of_context.core.desks import DeskOptions
from library_of_context.core.frames import Candidate, Piece, Ref, frame
from library_of_context.core.packing import pack, trimmed
from library_of_context.core.paging.view import pieces
from library_of_context.core.scores import Scores
from library_of_context.core.values import ContextScope, SearchHit, WorkingSet

_FRAME_TOKENS = 70  # with one heading and one label


class Laid(NamedTuple):
    summary: WorkingSet  # without its hits and context
    scores: dict[Ref, Scores]


class Desk:
    """It keeps references, never text, so a deleted book leaves it at once."""

    def __init__(self, history: History, recall: Recall) -> None:
        self._history, self._recall = history, recall
        self.laid: Laid | None = None

    @property
    def scores(self) -> dict[Ref, Scores]:
        return self.laid.scores if self.laid else {}

    def lay_out(self, op: ops.LayOut, count: Counter) -> WorkingSet:
        options = None if op.options == DeskOptions() else op.options
        if options != self._history.state.desk:  # they are stored, to outlive this actor
            self._history.append(state=replace(self._history.state, desk=options))
        shelves = visible(ContextScope, op.session_id, op.team_ids)
        names = [name for name in dict.fromkeys(op.keep_open) if name not in op.leave_shelved]
        pins = [piece for name in names if (piece := self._recall.pinned(shelves, name))]
        share = (op.token_budget - _FRAME_TOKENS) // max(1, len(pins)) - _FRAME_TOKENS // 2
        candidates = [
            Candidate(piece, Scores(1.0, pinned=True), _start_of(piece, share, count))
            for piece in pins
        ]
        found = self._recall.best(
            shelves,
            op.subject,
            op.max_books + len(names) + len(op.leave_shelved),
            op.catalog_filters,
        )
        for candidate in found:
            (hit,) = as_hits(self._history.key, [candidate])
            if hit.record.id not in (*names, *op.leave_shelved):
                smaller = _start_of(
                    candidate.smaller or candidate.piece, op.token_budget - _FRAME_TOKENS, count
                )
                candidates.append(Candidate(candidate.piece, candidate.scores, smaller))
        chosen, _ = pack(candidates, op.token_budget, count, max(op.max_books, len(pins)))
        while (excess := count(context := frame(c.piece for c in chosen)) - op.token_budget) > 0:
            chosen = trimmed(chosen, excess, count)
        return self.replace(op.subject, chosen, context, count(context), op.token_budget)

    def change_subject(self, op: ops.ChangeSubject, count: Counter) -> WorkingSet:
        options = asdict(self._history.state.desk or DeskOptions())
        return self.lay_out(
            ops.LayOut(session_id=op.session_id, subject=op.subject, **options), count
        )

    def replace(
        self, subject: str, chosen: Sequence[Candidate], context: str, tokens: int, budget: int
    ) -> WorkingSet:
        hits = as_hits(self._history.key, chosen)
        before = [*self.laid.summary.swapped_in, *self.laid.summary.retained] if self.laid else []
        was, now = set(before), dict.fromkeys(hit.record.id for hit in hits)
        summary = WorkingSet(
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
        self.laid = Laid(summary, {candidate.piece.ref: candidate.scores for candidate in chosen})
        return self._filled(summary, hits, context, tokens)

    def current(self, count: Counter) -> WorkingSet | None:
        if self.laid is None:
            return None
        shown = pieces(self._history.stored, list(self.scores))
        hits = as_hits(
            self._history.key, (Candidate(piece, self.scores[piece.ref]) for piece in shown)
        )
        return self._filled(self.laid.summary, hits, context := frame(shown), count(context))

    def _filled(
        self, laid: WorkingSet, hits: list[SearchHit], context: str, tokens: int
    ) -> WorkingSet:
        swaps = {
            name: list(getattr(laid, name)) for name in ("swapped_in", "swapped_out", "retained")
        }
        return replace(laid, hits=hits, context=context, token_count=tokens, **swaps)


def _start_of(piece: Piece, tokens: int, count: Counter) -> Piece | None:
    """As much of a piece as fits, for a desk that is smaller than it."""
    ref = piece.ref
    while ref.end > ref.start and (size := count(piece.whole[ref.start : ref.end])) > tokens:
        ref = ref._replace(end=ref.start + (ref.end - ref.start) * max(0, tokens) // (size + 1))
    return Piece(ref, piece.source) if ref.end > ref.start else None
