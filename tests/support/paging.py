"""Run the pager on plain values, with no store and no actors."""

from types import SimpleNamespace

from msgspec.structs import replace

from library_of_context.dialects import DIALECTS
from library_of_context.dialects.messages import native_event
from library_of_context.dialects.state import Ledger
from library_of_context.model.budgets import Budgets
from library_of_context.model.events import EventHeader
from library_of_context.paging import pager
from library_of_context.paging.draft import Situation
from library_of_context.paging.layout import Layout
from library_of_context.paging.recalling import Found
from library_of_context.paging.render import Fixed
from library_of_context.paging.settings import Settings
from library_of_context.paging.view import Loaded, View
from library_of_context.tokenizers import counter
from tests.support import rules


def events_of(messages, dialect="openai"):
    """Each message as the event `e0`, `e1` and so on, by its sequence."""
    made = (native_event(DIALECTS[dialect], message, (0, 0)) for message in messages)
    return {n + 1: replace(e, sequence=n + 1, event_id=f"e{n}") for n, e in enumerate(made)}


def thread_of(messages, dialect="openai"):
    events = events_of(messages, dialect)
    loaded = Loaded([EventHeader.of(event) for event in events.values()], events)
    return View(loaded, range(1, len(messages) + 1), DIALECTS[dialect], counter())


def situation(messages, room, dialect="openai", **options):
    thread = thread_of(messages, dialect)
    ledger = Ledger((p, thread[p].carried_state) for p in range(len(thread)))
    return Situation(thread, room, ledger, **options)


def forms(layout):
    """The form of each position that is sent."""
    return {p: span.form for span in layout.spans for p in range(span.start, span.end)}


def offering(passages=lambda subject, shown, tokens: (), memory=lambda *_: ()):
    def find(wanted):
        if not wanted:
            return Found()
        asked = wanted.subject, wanted.shown, wanted.tokens
        return Found([*passages(*asked)], [*memory(*asked)])

    return find


NO_RECALL = offering()


def request(
    messages, budget, dialect="openai", *, after=None, recall=NO_RECALL, fill=False, **fixed
):
    """The request that follows `after`, once a strict provider has accepted it."""
    settings = Settings(Budgets(budget), Fixed(**fixed), fill=fill)
    previous = after.layout if after else Layout()
    plan = pager.plan(thread_of(messages, dialect), settings, previous)
    plan = pager.cut_for_recall(plan, recall(plan.wanted)) or plan
    paged = pager.finish(plan, recall(plan.wanted))
    sent = [line.message for line in paged.rendering.lines]
    built = SimpleNamespace(
        messages=sent,
        system=paged.rendering.system,
        token_count=paged.rendering.tokens,
        token_budget=budget,
        text=rules.text_of([paged.rendering.system, sent]),
        card=paged.rendering.card,
        layout=paged.layout,
        cut=paged.cut,
    )
    rules.accept(built, dialect, fixed.get("tools"))
    return built
