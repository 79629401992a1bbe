"""Lay out a recorded conversation's requests with the real pager, and no store or embedder.

A transcript lacks the host's system text and tool definitions, and our tokenizer is not the
provider's. Both are estimated from the usage: how fast it grows with the messages gives the rate
between the two counts, and what the first request had besides its messages is the fixed part.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from library_of_context.actors.session.meter import credit_after, turn_of
from library_of_context.billing.baseline import Turn
from library_of_context.billing.catalogue import Model
from library_of_context.billing.economy import Economy
from library_of_context.dialects import DIALECTS, for_model
from library_of_context.dialects.messages import native_event
from library_of_context.integrations.savings.conversations import Call, Conversation
from library_of_context.model.budgets import Budgets
from library_of_context.model.errors import BudgetError, InputError
from library_of_context.model.events import Event, EventHeader
from library_of_context.model.parts import strings
from library_of_context.model.plain import Json
from library_of_context.model.thread_state import ranges, shared_start
from library_of_context.paging import account, pager
from library_of_context.paging.calls import calls_in
from library_of_context.paging.layout import Layout
from library_of_context.paging.recalling import Found
from library_of_context.paging.records import Request
from library_of_context.paging.render import Fixed
from library_of_context.paging.settings import Settings
from library_of_context.paging.view import Converted, Loaded, Needed, View
from library_of_context.protocols.proxy.request import UNKNOWN_MODEL_BUDGET
from library_of_context.tokenizers import counter

T = TypeVar("T")
_LEAST_RATE, _MOST_RATE = 0.5, 3.0  # of the provider's tokens for each of ours; beyond is an error
_ONE_TOKEN = " the"


class OurRequest(NamedTuple):
    """A request as we would have sent it."""

    turn: Turn
    recalls: bool  # it opens a turn, and older text is paged out
    lost_an_edit: bool  # its reply edits text that only the whole history has


def _in_memory(result: T | Needed) -> T:
    assert not isinstance(result, Needed), "every event was given to the pager"
    return result


def _text(messages: Iterable[Json]) -> str:
    return "\n".join(text for _, _, text in strings([*messages]))


class Thread:
    """A conversation's messages as events. They are read and counted once, for every replay."""

    def __init__(self, conversation: Conversation) -> None:
        self._messages, self._dialect = conversation.messages, DIALECTS[conversation.dialect]
        events = {n: self._event(message, n) for n, message in enumerate(self._messages, 1)}
        self._loaded = Loaded([*map(EventHeader.of, events.values())], events)
        self._converted: Converted | None = None
        calls = conversation.calls
        sizes = [self.size(self.view(call)) for call in calls]
        self.rate = _rate(calls, sizes)
        self.fixed = max(0, round(calls[0].usage.input / self.rate) - sizes[0])

    def _event(self, message: Json, sequence: int) -> Event:
        try:
            event = native_event(self._dialect, message, (0, 0))
        except InputError:  # the proxy would refuse it. Its tokens are in the usage all the same.
            event = native_event(self._dialect, self._dialect.message("user", "…"), (0, 0))
        # Markers and the card give ids, so this has the form and the tokens of a real one.
        return replace(
            event, sequence=sequence, event_id=f"{sequence}-{event.fingerprint % 16**4:04x}"
        )

    def view(self, call: Call, length: int | None = None) -> View:
        path = [index + 1 for index in call.branch[: call.length if length is None else length]]
        dialect = for_model(self._dialect, call.model)
        view = View(self._loaded, path, dialect, counter(), earlier=self._converted)
        self._converted = view.converted
        return view

    def size(self, view: View) -> int:
        return sum(item.tokens for item in view.at(range(len(view))))

    def edited_lines(self, call: Call) -> list[str]:
        """Those that the reply to a call replaces in a file."""
        view = self.view(call, len(call.branch))
        later = range(call.length, len(view))
        reply = later[: sum(1 for _ in takewhile(lambda p: view.role(p) == "assistant", later))]
        changes = (change for made in calls_in(view, reply) for change in made.changes)
        return [line for change in changes for line in change.old]


def _rate(calls: Sequence[Call], sizes: Sequence[int]) -> float:
    theirs = ours = 0
    for (before, smaller), (after, larger) in pairwise(zip(calls, sizes, strict=True)):
        if before.branch is after.branch and before.model == after.model:
            theirs += after.usage.input - before.usage.input
            ours += larger - smaller
    return min(_MOST_RATE, max(_LEAST_RATE, theirs / ours)) if ours > 0 else 1.0


class _State(NamedTuple):
    """What one request leaves for the next."""

    last: Request | None = None
    card: str | None = None


class Paging:
    """Give it a thread's calls in order. It does what the session does for the proxy."""

    def __init__(self, thread: Thread, budget: int | None, like: "Paging | None" = None) -> None:
        """`like` has had the same calls. Its results serve until the cache first differs."""
        self._thread, self._budget = thread, budget
        self._fixed = Fixed(system=_ONE_TOKEN * thread.fixed)
        self._state = _State()
        self._done: list[tuple[Economy, OurRequest | None, _State]] = []
        self._known = iter(like._done if like else ())

    @property
    def credit(self) -> float:
        return self._state.last.credit if self._state.last else 0.0

    def __call__(self, call: Call, model: Model, economy: Economy, life: int) -> OurRequest | None:
        """None if there is no request to lay out, or if none fits the budget."""
        if (known := next(self._known, None)) and known[0] == economy:
            _, ours, self._state = known
        else:
            self._known = iter(())
            ours = self._lay_out(call, model, economy, life)
        self._done.append((economy, ours, self._state))
        return ours

    def _lay_out(self, call: Call, model: Model, economy: Economy, life: int) -> OurRequest | None:
        view, (last, card) = self._thread.view(call), self._state
        budget = self._budget or (None if model.window else UNKNOWN_MODEL_BUDGET)
        budgets, scale = Budgets(budget, window=model.window), max(1.0, self._thread.rate)
        settings = Settings(budgets, self._fixed, scale, economy=economy)
        path = ranges(view.path)
        previous = last.layout.upto(shared_start(last.path, path)) if last else Layout()
        if not view.path:
            return None
        try:
            plan = _in_memory(pager.plan(view, settings, previous, card))
        except BudgetError:
            return None
        paged = _in_memory(pager.finish(plan, Found()))
        rendering = paged.rendering
        whole = self._thread.size(view) + rendering.spending["system"]
        request = Request(
            at=call.at,
            dialect=view.dialect.key,
            layout=paged.layout,
            path=path,
            protected=(),
            system=(),
            budget=budgets.total,
            tokens=account.spending(rendering, scale),
            history_tokens=round(scale * whole),
            cut=paged.cut,
            model=call.model,
            cache_seconds=life,
            history_count=whole,
            shadow=True,
        )
        credit = credit_after(economy, request, last)
        self._state = _State(replace(request, credit=credit), rendering.card)
        if not paged.layout.cut_at:
            return OurRequest(turn_of(request), recalls=False, lost_an_edit=False)
        is_new_turn = plan.planner.user_turn >= previous.length
        sent = [line.message for line in rendering.lines]
        return OurRequest(turn_of(request), is_new_turn, self._lost_an_edit(call, view, sent))

    def _lost_an_edit(self, call: Call, view: View, sent: list[Json]) -> bool:
        if not (lines := self._thread.edited_lines(call)):
            return False
        text = _text(sent)
        if not (missing := [line for line in lines if line not in text]):
            return False
        whole = _text(item.given for item in view.at(range(len(view))))
        return any(line in whole for line in missing)
