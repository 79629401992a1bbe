"""What a thread has from its project: its place in it, and what the other sessions said and did."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from library_of_context.actors.services import Services
from library_of_context.actors.session.exchanges import Conversation, has_own_words
from library_of_context.actors.session.history import History
from library_of_context.actors.session.past import Past
from library_of_context.actors.session.project_brief import KeptBrief, latest_sessions
from library_of_context.dialects.said import makes_a_call, said_in
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import DeadlineError, InputError
from library_of_context.model.events import Event
from library_of_context.model.projects import Origin, is_project
from library_of_context.model.refs import OtherEvent, Ref, SourceKind
from library_of_context.model.scores import Scores
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.values import ThreadKey, check_id
from library_of_context.paging.frames import Passage
from library_of_context.recall.matches import Query
from library_of_context.recall.sessions import from_other_sessions
from library_of_context.store.values import Seen
from library_of_context.text.redaction import redacted

_PATIENCE_SECONDS = 20  # a project of a thousand sessions loads in a few
_ASKED_CHARS, _REPLY_CHARS, _STEP_CHARS = 400, 700, 300  # of what comes with a match
_FOLLOW_UP_CHARS = 120  # a message such as "take the second one" settles the reply before it
_BRANCH_CHARS = 200  # of its name, which is kept in the thread's state
_OPENING_CHARS = 200  # of a subagent's task, by which the call that gave it is known
_SAME_EXCHANGE = Scores(0.0, why="the question or the answer that goes with a recalled message")
_SAME_STEP = Scores(0.0, why="the call or the result that goes with a recalled one")


class Project:
    def __init__(self, services: Services, history: History, past: Past) -> None:
        self._store, self._history, self._past = services.store, history, past
        self._brief = KeptBrief(services.store)

    @property
    def user(self) -> CorpusKey | None:
        """None unless the thread is a project's."""
        key, user_id = self._history.key, self._history.user_id
        return CorpusKey.of_user(key.collection, user_id or "") if is_project(user_id) else None

    def placed(self, state: ThreadState, origin: Origin | None, *, briefed: bool) -> ThreadState:
        """The thread's state, with what a host has told of it. A new one may get a brief."""
        history = self._history
        if origin:  # a host's files may hold anything
            cut = replace(origin, branch=origin.branch[:_BRANCH_CHARS], parent="")
            with suppress(InputError):
                check_id("parent", origin.parent)
                cut = replace(cut, parent=origin.parent)
            state = replace(state, known_origin=cut.over(state.origin))
        if state.origin.parent and not state.private:
            key = ThreadKey(history.key.collection, state.origin.parent)
            parent = self._store.changes(key, Seen())
            state = replace(state, private=bool(parent and parent.state.private))
        if briefed and (user := self.user) and not (history.headers or state.origin.is_subagent):
            state = replace(state, brief=latest_sessions(self._store, history.key, user.name))
        return state

    def brief(self, state: ThreadState, budget: int) -> str:
        return (
            self._brief.text(user, state.brief, budget)
            if state.brief and (user := self.user)
            else ""
        )

    def recalled(
        self,
        query: Query,
        tokens: int,
        seconds: float = _PATIENCE_SECONDS,
    ) -> Iterator[Passage]:
        """From the project's other sessions, best first. A question comes with its answer.

        If the project's index takes longer than `seconds` to load, only the newest are searched.
        """
        if not (user := self.user):
            return
        is_first_turn = all(header.role != "assistant" for header in self._history.headers)
        rank = partial(from_other_sessions, tokens=tokens, is_first_turn=is_first_turn)
        hits = None
        if seconds:
            with suppress(DeadlineError):
                hits = self._past.of_user(query, rank, None, seconds)
        if hits is None:
            hits = self._past.of_user_lately(query, rank)
        task = query.subject.text[:_OPENING_CHARS] if self._history.state.origin.is_subagent else ""
        conversation = cache(partial(Conversation.shared, self._store, user_id=user.name))
        for passage in self._past.read(hits):
            source = passage.source
            assert isinstance(source, OtherEvent)
            if not (talk := conversation(source.thread)) or _is_noise(passage, talk, task):
                continue
            if said := [*_rest_of_its_exchange(source.event, talk)]:
                context = tuple(map(_as_a_message, self._shared(source.thread, said)))
            else:
                step = _rest_of_its_step(source.event, talk)
                context = tuple(map(_as_an_opening, self._shared(source.thread, step)))
            # A session that kept its secrets does not hand them to another unasked.
            if all(redacted(each.line) == each.line for each in (passage, *context)):
                yield replace(passage, context=context)

    def _shared(self, thread: ThreadKey, sequences: list[int]) -> list[OtherEvent]:
        keys = self._store.user_keys(thread, sequences) if sequences else []
        return self._store.user_events(thread.collection, keys) if keys else []


def _as_a_message(found: OtherEvent) -> Passage:
    chars = _ASKED_CHARS if found.event.role == "user" else _REPLY_CHARS
    ref = Ref(SourceKind.OTHER_THREAD, found.key, 0, chars, is_message=True)
    return Passage.of(ref, found, _SAME_EXCHANGE)


def _as_an_opening(found: OtherEvent) -> Passage:
    ref = Ref(SourceKind.OTHER_THREAD, found.key, 0, min(_STEP_CHARS, len(found.event.content)))
    return Passage.of(ref, found, _SAME_STEP)


def _rest_of_its_step(event: Event, talk: Conversation) -> list[int]:
    """A result's call, or a call's result. Of several at once, neither can be told by its place."""
    if event.role != "tool" and not makes_a_call(event):
        return []
    call = event.sequence - (event.role == "tool")
    near = [s for s in range(call - 1, call + 3) if 0 < s <= len(talk.stored.headers)]
    events = talk.stored.events(near)
    calls = [s for s in near if s <= call + 1 and makes_a_call(events[s])]
    results = [s for s in near if s >= call and events[s].role == "tool"]
    other = call if event.role == "tool" else call + 1
    return [other] if (calls, results) == ([call], [call + 1]) and events[other].content else []


def _is_noise(passage: Passage, talk: Conversation, task: str) -> bool:
    """A subagent's task is not the user's words, and the call that gave `task` only repeats it."""
    assert passage.event
    if passage.event.role == "user":
        return talk.origin.is_subagent or not has_own_words(passage.event)
    return bool(task) and task in passage.event.content


def _rest_of_its_exchange(event: Event, talk: Conversation) -> Iterator[int]:
    """A question's answer or an answer's question, and a short exchange that follows them."""
    exchange = None if talk.origin.is_subagent else talk.exchange_at(event.sequence)
    if not exchange:
        return
    said = [each for each in (exchange.asked, exchange.reply) if each]
    if event.sequence not in (each.sequence for each in said):
        return
    following = talk.exchange_at(exchange.next_asked) if exchange.next_asked else None
    if following and len(said_in(following.asked).text) <= _FOLLOW_UP_CHARS:
        said += filter(None, (following.asked, following.reply))
    yield from (each.sequence for each in said if each.sequence != event.sequence)
