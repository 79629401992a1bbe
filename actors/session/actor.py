"""The session actor. It answers one thread's operations in the order that they arrive.

Every operation goes the same way. `_attempt` first catches up with what other processes have
committed. Then the operation's `case` does the work: in `_budgeted` if it carries token budgets,
and in `_other` if not. If another process commits in between, the store refuses our commit as
stale, and `retrying` starts the attempt again.

To follow a model request, read `_prepare` or `_govern`, and then `_request`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.base import Actor, Message, unhandled, wait
from library_of_context.actors.services import Services
from library_of_context.actors.session import (
    branch,
    importing,
    recording,
    remembering,
    replies,
    restoring,
    results,
)
from library_of_context.actors.session.briefing import brief
from library_of_context.actors.session.loaded import LoadedThread
from library_of_context.actors.session.matches import completed
from library_of_context.actors.session.prompts import PromptSpec
from library_of_context.actors.session.request_search import RequestSearch
from library_of_context.actors.session.status import status
from library_of_context.billing.charges import Beside
from library_of_context.dialects import DIALECTS
from library_of_context.dialects.plain import words_in
from library_of_context.model.budgets import Budgets
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.counting import Counter
from library_of_context.model.errors import DeadlineError, LibraryError
from library_of_context.model.limits import FRESHNESS_SECONDS
from library_of_context.model.plain import Json
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.values import GovernedPrompt, Receipt, ThreadKey
from library_of_context.paging import pager
from library_of_context.store.lookup import by_record_id
from library_of_context.store.retrying import retrying
from library_of_context.store.writes import RetryJob
from library_of_context.tokenizers import DEFAULT, counter
from library_of_context.transcript.splitting import rejoined

# Operations that give a thread with no user to the `user_id` that they name. Others only check it.
_BINDING = (
    ops.Record,
    ops.Protect,
    ops.Prepare,
    ops.Build,
    ops.Govern,
    ops.Ingest,
    ops.RestoreThread,
)
# These tell nothing of what a thread holds, so its user need not be named.
_NEEDING_NO_USER = (ops.ForgetThread, ops.AboutMessages, ops.Follow, ops.RecordUsage)


@dataclass(frozen=True)
class SessionCall(Message[Any]):
    op: ops.Op[Any]
    count: Counter | None = None  # a caller's own tokenizer


class Session(Actor):
    def __init__(self, services: Services, key: ThreadKey) -> None:
        super().__init__()
        self._services, self._key = services, key
        self._loaded: LoadedThread | None = None

    def reset(self) -> None:
        self._loaded, self.cached_bytes = None, 0

    def handle(self, message: SessionCall) -> Any:
        op = message.op
        count = message.count or counter(getattr(op, "encoding", None) or DEFAULT)
        return retrying(partial(self._attempt, op, count))

    def _attempt(self, op: ops.Op[Any], count: Counter) -> Any:
        loaded = self._loaded or LoadedThread(self._services, self._key)
        if isinstance(op, ops.Prepare | ops.Build):  # first, as all else can be done meanwhile
            loaded.recall.queries.expect(op.focus or words_in(getattr(op, "user_message", "")))
        while not loaded.catch_up():
            loaded = LoadedThread(self._services, self._key)
        self._loaded = loaded
        loaded.history.act_for(
            getattr(op, "user_id", None),
            binding=isinstance(op, _BINDING),
            needs_no_user=op.as_operator or isinstance(op, _NEEDING_NO_USER),
        )
        if isinstance(op, ops.Forget | ops.ForgetThread):
            return self._forget(op, loaded.history.user_id)
        try:
            if isinstance(op, ops.Budgeted):
                return self._budgeted(loaded, op, count)
            return self._other(loaded, op, count)
        except LibraryError:
            if loaded.history.is_staged:
                self._loaded = loaded.renewed()
            raise
        finally:
            self.cached_bytes = loaded.held_bytes

    def _forget(self, op: ops.Forget | ops.ForgetThread, user_id: str | None) -> bool:
        eraser = self._services.eraser
        if isinstance(op, ops.ForgetThread):
            found = eraser.erase_thread(self._key)
        else:
            key, event_id = self._named(op.event_id, user_id)
            find = partial(self._services.store.events_by_id, key, [event_id])
            found = bool(eraser.erase_events(key, find))
        if found:
            self.reset()
        eraser.finish()
        return found

    def _named(self, name: str, user_id: str | None) -> tuple[ThreadKey, str]:
        """An event's thread and id. A record id may name one in the user's other threads."""
        store, key = self._services.store, self._key
        found = not store.events_by_id(key, [name]) and by_record_id(store, key.collection, name)
        if found and (found.key == key or (user_id and found.thread.user_id == user_id)):
            return found.key, found.event.event_id
        return key, name

    def _budgeted(self, loaded: LoadedThread, op: ops.Budgeted[Any], count: Counter) -> Any:
        history, services = loaded.history, self._services
        if op.remember:
            budgets = op.budgets.over(history.state.budgets)
            budgets.require_for(op.model)
            state = replace(history.state, budgets=budgets)
        else:
            budgets, state = op.budgets.over(Budgets()), history.state
        if op.private and (history.headers or isinstance(op, _BINDING)):
            state = replace(state, private=True)
        match op:  # these store the budgets with their events, so that a refusal stores nothing
            case ops.Record() | ops.Protect():
                return self._record(loaded, op, state, budgets, count)
            case ops.Govern():
                return self._govern(loaded, op, state, budgets, count)
            case ops.Prepare() | ops.Build():
                return self._prepare(loaded, op, state, budgets, count)
        history.append(state=state)
        match op:
            case ops.Release():
                return recording.release(history, op.event_id)
            case ops.ReportUsage():
                return loaded.prompts.report_usage(op.usage, count)
            case ops.Search():
                return completed(history, op.subject, loaded.recall.search(op), count)
            case ops.Read():
                return results.read(services.store, history, op)
            case ops.FindTurn():
                return branch.find_turn(history, op)
            case ops.ListEvents():
                events = branch.page(history, op.limit, op.before)
                return [recording.public(history, event, count) for event in events]
            case ops.Rewind():
                return branch.rewind(history, op.event_id)
            case ops.KeepNote():
                return remembering.keep_note(loaded, op, budgets, count)
            case ops.Hide():
                return remembering.hide(services, loaded, op)
            case ops.Flush():
                corpus, collection = CorpusKey.of_thread(self._key), self._key.collection
                seen = history.shelves(op.team_ids)
                shelves = [CorpusKey.of_shelf(collection, shelf) for shelf in seen]
                return services.indexing.caught_up(corpus, op.timeout_seconds, shelves)
            case ops.RetryFailed():
                failed = history.stored.find(op.event_id)
                retried = failed and services.writer.commit(RetryJob(self._key, failed.sequence))
                services.indexing.nudge()
                return bool(retried)
            case ops.Status():
                return status(services, history, loaded.requests.last)
        raise unhandled(op)

    def _record(
        self,
        loaded: LoadedThread,
        op: ops.Record | ops.Protect,
        state: ThreadState,
        budgets: Budgets,
        count: Counter,
    ) -> Receipt:
        history, draft = loaded.history, recording.draft_of(op, count)
        history.stage(state=state)
        if isinstance(op, ops.RecordReply):
            event = history.stored.find(op.reply_id) if op.reply_id else None
        else:
            event = recording.earlier_attempt(history, draft)
        if event is None:
            if draft.protected:
                recording.check_protected(history, draft, budgets, count, loaded.notes())
            event = replies.stage(self._services.store, history, op, draft)
        history.commit()
        return Receipt(recording.public(history, event, count), history.watermarks())

    def _other(self, loaded: LoadedThread, op: ops.Op[Any], count: Counter) -> Any:
        history, store = loaded.history, self._services.store
        match op:
            case ops.LayOut():
                return loaded.desk.lay_out(op, count)
            case ops.ChangeSubject():
                return loaded.desk.change_subject(op, count)
            case ops.GetDesk():
                return loaded.desk.current(count)
            case ops.Consult():
                return loaded.recall.consult(op)
            case ops.Ingest():
                return importing.ingest(store, loaded, op)
            case ops.RestoreThread():
                self.reset()  # for the aliases and tombstones that it brings
                return restoring.restore(store, history, op)
            case ops.Brief():
                return brief(store, history, op, loaded.recall)
            case ops.IsStranger():
                return loaded.transcripts.is_stranger(DIALECTS[op.dialect], op.messages)
            case ops.IsLatest():
                return loaded.transcripts.is_latest(DIALECTS[op.dialect], op.messages)
            case ops.WithoutErased():
                return loaded.transcripts.without_erased(DIALECTS[op.dialect], op.messages)
            case ops.Follow():
                if op.event_count == len(history.headers) and loaded.awaits_a_reply:
                    loaded.transcripts.follow(
                        DIALECTS[op.dialect], op.messages, count, redact=op.redact
                    )
                    if op.usage:
                        loaded.prompts.report_usage(op.usage, count)
                elif last := loaded.requests.last:  # the reply is late, and was paid for
                    loaded.meter.charge_beside(op.usage, last.model, "other")
                return None
            case ops.RecordUsage():
                purpose: Beside = "refresh" if op.is_refresh else "other"
                return loaded.meter.charge_beside(op.usage, op.model, purpose)
        raise unhandled(op)

    def _govern(
        self,
        loaded: LoadedThread,
        op: ops.Govern,
        state: ThreadState,
        budgets: Budgets,
        count: Counter,
    ) -> GovernedPrompt:
        """What is new is only staged here. `_request` commits it once the request fits."""
        dialect, project = DIALECTS[op.dialect], loaded.recall.project
        dialect.check_whole(op.messages)
        state = project.placed(state, op.origin, briefed=True)
        spec = PromptSpec(
            budgets,
            count,
            op.team_ids,
            op.system,
            dialect=dialect,
            tools=dialect.charged_tools(op.tools or [], op.messages),
            transcript=op.messages,
            notes=loaded.notes(),
            brief=project.brief(state, budgets.total),
            fill=op.fill,
            shadow=op.shadow,
            mend=op.mend,
            media_bytes=op.media_bytes,
            model=op.model,
        )
        given, splits = loaded.transcripts.sync(
            dialect, op.messages, state, count, op.dropped, redact=op.redact
        )
        prompt = self._request(loaded, spec, given)
        return replace(prompt, messages=rejoined(prompt.messages, splits)) if splits else prompt

    def _prepare(
        self,
        loaded: LoadedThread,
        op: ops.Prepare | ops.Build,
        state: ThreadState,
        budgets: Budgets,
        count: Counter,
    ) -> GovernedPrompt:
        """As `_govern`, for one new message or none."""
        history, prompts = loaded.history, loaded.prompts
        spec = PromptSpec(
            budgets,
            count,
            op.team_ids,
            op.system_prompt,
            op.focus,
            notes=loaded.notes(),
            model=op.model,
        )
        history.stage(state=state)
        if isinstance(op, ops.Prepare):
            draft = recording.draft_of(op, count)
            if retried := recording.earlier_attempt(history, draft):
                branch.stage_retry(history, retried)
            else:
                if draft.protected:
                    recording.check_protected(history, draft, budgets, count, spec.notes)
                recording.stage(history, draft)
        elif isinstance(op, ops.Rebuild):
            branch.stage_regeneration(history, op.question_id)
        if op.strict_freshness:
            prompts.check(spec)
            self._await_indexing(loaded)
        return self._request(loaded, spec)

    def _request(
        self, loaded: LoadedThread, spec: PromptSpec, given: Mapping[int, Json] | None = None
    ) -> GovernedPrompt:
        """Lay out, commit, search and render. `given` has the caller's own copy of each message."""
        history, prompts = loaded.history, loaded.prompts
        thread = prompts.view(spec, given)
        reading, stored = thread.loaded, history.stored
        plan = stored.supplying(
            reading, pager.plan, thread, prompts.settings(spec), *prompts.previous(spec)
        )
        history.commit()  # only now, so that a request that cannot fit stores nothing

        search = RequestSearch(loaded.recall, history, loaded.requests.last, spec.team_ids)
        found = search.find(plan.wanted)
        if roomier := stored.supplying(reading, pager.cut_for_recall, plan, found):
            plan, found = roomier, search.find(roomier.wanted)

        paged = stored.supplying(reading, pager.finish, plan, found)
        return prompts.keep(spec, thread, paged, plan.planner.subject)

    def _await_indexing(self, loaded: LoadedThread) -> None:
        loaded.history.commit()
        corpus = CorpusKey.of_thread(self._key)
        caught_up = self._services.indexing.caught_up(corpus, FRESHNESS_SECONDS)
        if not wait(caught_up, 2 * FRESHNESS_SECONDS):  # its own deadline comes first
            raise DeadlineError(
                f"Indexing did not catch up in {FRESHNESS_SECONDS:g} seconds, or has failed. The "
                "event is stored. See `status`, or go on without `strict_freshness`."
            )
        loaded.history.expire_watermarks()
