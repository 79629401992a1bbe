"""The pager reads nothing itself. It says which events it needs."""

import pytest

from library_of_context.dialects import DIALECTS
from library_of_context.model.budgets import Budgets
from library_of_context.model.events import EventHeader
from library_of_context.paging import pager
from library_of_context.paging.layout import Layout
from library_of_context.paging.settings import Settings
from library_of_context.paging.view import Loaded, Needed, View
from library_of_context.tokenizers import counter
from tests.support.paging import events_of, thread_of

SETTINGS = Settings(Budgets(2000))


def turn(n):
    return [
        {"role": "user", "content": f"What about parcel {n}?"},
        {"role": "assistant", "content": f"It went to depot {n}."},
    ]


def step(n):
    call = {"id": f"c{n}", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    return [
        *turn(n)[: n % 50 == 0],
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{n}", "content": f"Shelf {n} is empty."},
    ]


def planned(messages, dialect):
    """The plan, how many attempts it took, and how many events were read for it."""
    events, loaded = events_of(messages), Loaded([None] * len(messages), {})
    view, attempts = View(loaded, range(1, len(events) + 1), DIALECTS[dialect], counter()), 1
    while isinstance(result := pager.plan(view, SETTINGS, Layout()), Needed):
        attempts += 1
        loaded.events |= {sequence: events[sequence] for sequence in result.events}
        for sequence in result.headers:
            loaded.headers[sequence - 1] = EventHeader.of(events[sequence])
    return result, attempts, len(loaded.events)


@pytest.mark.parametrize("exchange", [turn, step])
def test_a_plan_is_the_same_whether_the_events_are_given_or_asked_for(exchange):
    messages = [message for n in range(2000) for message in exchange(n)]
    plan, attempts, _ = planned(messages, "openai")
    assert plan.paged.layout == pager.plan(thread_of(messages), SETTINGS, Layout()).paged.layout
    assert plan.paged.cut and 1 < attempts < 20


def test_a_long_chat_is_planned_from_a_small_part_of_it():
    messages = [message for n in range(10_000) for message in turn(n)]
    plan, _, read = planned(messages, "text")
    assert plan.paged.layout.length == 20_000 and read < 2000
