"""The session actor. It answers one thread's operations in the order that they arrive."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from library_of_context.actors.base import Actor, Message, wait
from library_of_context.actors.services import Services
from library_of_context.actors.session import briefing, erasure, importing, recording
from library_of_context.actors.session.history import History
from library_of_context.actors.session.transcripts import Transcripts
from library_of_context.core import ops
from library_of_context.core.budgets import Budgets
from library_of_context.core.counting import Counter
from library_of_context.core.dialects import DIALECTS
from library_of_context.core.errors import DeadlineError, NotFoundError
from library_of_context.core.events import ThreadState
from library_of_context.core.limits import FRESHNESS_SECONDS
from library_of_context.core.plain import Json
from library_of_context.core.values import CONTEXT_MODE, GovernedPrompt, Page, Receipt, ThreadKey
from library_of_context.search.tokenizers import DEFAULT, counter
from library_of_context.store import outbox

if TYPE_CHECKING:  # these bring in NumPy, which a hook that only records can spare
    from library_of_context.actors.session.desk import Desk
    from library_of_context.actors.session.prompts import Prompts
    from library_of_context.actors.session.recall import Recall


@dataclass(frozen=True)
class Call(Message[Any]):
    op: ops.Op[Any]
    count: Counter | None = None  # a caller's own tokenizer


class Session(Actor):
    """Each part of its state is read from SQLite when it is first needed."""

    def __init__(self, services: Services, key: ThreadKey) -> None:
        super().__init__()
        self._services, self._key = services, key

    @cached_property
    def _history(self) -> History:
        return History(self._services, self._key)

    @cached_property
    def _transcripts(self) -> Transcripts:
        return Transcripts(self._history)

    @cached_property
    def _recall(self) -> "Recall":
        from library_of_context.actors.session.recall import Recall

        return Recall(self._history)

    @cached_property
    def _desk(self) -> "Desk":
        from library_of_context.actors.session.desk import Desk

        return Desk(self._history, self._recall)

    @cached_property
    def _prompts(self) -> "Prompts":
        from library_of_context.actors.session.prompts import Prompts

        return Prompts(self._history, self._recall, self._desk)

    def reset(self) -> None:
        for name in "_history", "_transcripts", "_recall", "_desk", "_prompts":
            vars(self).pop(name, None)
        self.cached_bytes = 0

    def handle(self, message: Call) -> Any:
        op = message.op
        count = message.count or counter(op.tokenizer if isinstance(op, ops.Budgeted) else DEFAULT)
        reply = (
            self._budgeted(op, count) if isinstance(op, ops.Budgeted) else self._other(op, count)
        )
        parts = (vars(self).get(name) for name in ("_history", "_recall", "_prompts"))
        self.cached_bytes = sum(part.held_bytes for part in parts if part)
        return reply

    def _budgeted(self, op: ops.Budgeted[Any], count: Counter) -> Any:
        history = self._history
        history.written_marks = None
        budgets = op.budgets.over(history.state.budgets if op.remember else Budgets())
        state = replace(history.state, budgets=budgets) if op.remember else history.state
        match op:
            case ops.Record() | ops.Protect():
                draft = recording.draft_of(op, count)
                event = recording.earlier_attempt(history, draft) or recording.record(
                    history, draft, state, budgets, count
                )
                history.append(state=replace(history.state, budgets=state.budgets))
                return Receipt(recording.public(history, event, count), history.watermarks())
            case ops.Prepare() | ops.Build() | ops.Govern():
                return self._prompt(op, state, budgets, count)
            case ops.Forget() | ops.ForgetThread():
                try:
                    return (
                        erasure.forget(history, op.event_id)
                        if isinstance(op, ops.Forget)
                        else erasure.forget_thread(history)
                    )
                finally:
                    self.reset()
        history.append(state=state)
        match op:
            case ops.Release():
                return recording.release(history, op.event_id)
            case ops.ReportUsage():
                return self._prompts.report_usage(op.usage, count)
            case ops.Search():
                return self._recall.search(op)
            case ops.Read():
                if (found := history.find(op.event_id)) is None:
                    raise NotFoundError(
                        f"The thread has no event {op.event_id!r}. Find ids with a search."
                    )
                return Page.of(found.event_id, found.content, op.offset, op.max_chars)
            case ops.FindEvent():
                found = history.find(op.event_id)
                return found and recording.public(history, found, count)
            case ops.Flush():
                return self._services.indexed(history.id, op.timeout_seconds)
            case ops.RetryFailed():
                failed = history.find(op.event_id)
                return bool(
                    failed
                    and self._services.write(
                        lambda db: outbox.retry(db, history.id, failed.sequence)
                    )
                )
            case ops.Status():
                return self._status()
        raise TypeError(type(op))

    def _other(self, op: ops.Op[Any], count: Counter) -> Any:
        match op:
            case ops.LayOut():
                return self._desk.lay_out(op, count)
            case ops.ChangeSubject():
                return self._desk.change_subject(op, count)
            case ops.GetDesk():
                return self._desk.current(count)
            case ops.Consult():
                return self._recall.consult(op)
            case ops.Ingest():
                return importing.ingest(self._history, op)
            case ops.RestoreThread():
                vars(self).pop("_transcripts", None)  # it holds the tombstones
                return importing.restore(self._history, op)
            case ops.Brief():
                return briefing.brief(self._history, op, lambda: self._recall)
            case ops.IsStranger():
                return self._transcripts.is_stranger(DIALECTS[op.dialect], op.messages)
            case ops.Follow():
                if op.event_count == len(self._history.facts):
                    self._transcripts.follow(DIALECTS[op.dialect], op.messages, count)
                    if op.usage:
                        self._prompts.report_usage(op.usage, count)
                return None
        raise TypeError(type(op))

    def _prompt(
        self,
        op: ops.Prepare | ops.Build | ops.Govern,
        state: ThreadState,
        budgets: Budgets,
        count: Counter,
    ) -> GovernedPrompt:
        from library_of_context.actors.session.prompts import Order

        history, prompts = self._history, self._prompts
        if isinstance(op, ops.Govern):
            dialect = DIALECTS[op.dialect]
            order = Order(
                budgets, count, op.team_ids, op.system, None, dialect, op.tools or [], op.messages
            )
            prompts.check(order)
            return prompts.build(order, self._transcripts.sync(dialect, op.messages, state, count))
        order = Order(budgets, count, op.team_ids, op.system_prompt, op.focus)
        self._recall.expect(op.focus or getattr(op, "user_message", ""))
        if isinstance(op, ops.Prepare):
            draft = recording.draft_of(op, count)
            if retried := recording.earlier_attempt(history, draft):
                history.append(state=recording.rewound(history, state, retried))
            else:
                prompts.check(order, [draft] if draft.protected else [])
                recording.record(history, draft, state, budgets, count)
        elif history.facts:
            history.append(state=state)
        if op.strict_freshness and not wait(
            self._services.indexed(history.id, FRESHNESS_SECONDS), 2 * FRESHNESS_SECONDS
        ):
            raise DeadlineError(
                f"Indexing did not catch up in {FRESHNESS_SECONDS:g} seconds, or has failed. The "
                "event is stored. See `status`, or go on without `strict_freshness`."
            )
        if op.strict_freshness:
            history.written_marks = None
        return prompts.build(order)

    def _status(self) -> Json:
        history, services = self._history, self._services
        marks, last = history.watermarks(), history.last_request
        with services.readers() as db:
            failures = outbox.failures(db, history.id)
        recent = sorted(history.ring)
        capacity = services.settings.max_waiting_requests
        return {
            "session_id": self._key.session_id,
            "collection": self._key.collection,
            "context_mode": CONTEXT_MODE,
            "replaces_compaction": True,
            "watermarks": marks.to_dict(),
            "failed_events": failures,
            "recent_ring": {
                "events": len(recent),
                "tokens": sum(history.facts[sequence - 1].tokens or 0 for sequence in recent),
            },
            "work_ring": {
                "queued": marks.pending_events,
                "capacity": capacity,
                "occupancy": min(1.0, marks.pending_events / capacity),
            },
            "worker_alive": services.indexer.alive,
            "embedder": services.pool.status(),
            "last_error": failures[-1]["error"] if failures else services.pool.error,
            "last_prompt_tokens": last and sum(last.tokens.values()),
            "last_prompt_at": last and last.at,
        }
