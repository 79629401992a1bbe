"""A caller's cache markers outlive the blocks that they were on."""

import pytest

from tests.support import rules
from tests.support.dialogue import filler, step, user

HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
MINUTES = {"cache_control": {"type": "ephemeral"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
POINT = {"cachePoint": {"type": "default", "ttl": "1h"}}


def transcript(dialect, *markers):
    """A loop that will be cut, with each marker on an early result."""
    messages = [user("Go.", dialect)]
    for number in range(20):
        messages += step(dialect, text := filler(400, number))
        result = messages[-1]
        for marker in markers[number : number + 1]:
            if dialect == "bedrock":
                result["content"].append(marker)
            elif dialect == "anthropic":
                result["content"][0] |= marker
            elif dialect == "responses":
                result["output"] = [{"type": "input_text", "text": text, **marker}]
            else:
                result["content"] = [{"type": "text", "text": text, **marker}]
    return messages


def places(library, messages, dialect, *markers):
    """For each marker, the messages that have it, from the first (0) to the last (1)."""
    prompt = library.open_context_governor("t", token_budget=5000).govern(messages, dialect=dialect)
    rules.accept(prompt, dialect)
    assert prompt.paged_out_events
    sent = list(map(str, prompt.messages))
    return [
        [at / (len(sent) - 1) for at, message in enumerate(sent) if str(marker)[1:-1] in message]
        for marker in markers
    ]


@pytest.mark.parametrize(
    ("dialect", "marker"),
    [
        ("anthropic", HOUR),
        ("openai", HOUR),
        ("bedrock", POINT),
        ("responses", BREAKPOINT),
        ("openai", BREAKPOINT),
    ],
)
def test_a_long_lived_marker_stays_early(library, dialect, marker):
    assert places(library, transcript(dialect, marker), dialect, marker) == [[0]]


def test_a_requests_only_five_minute_marker_moves_to_its_end(library):
    assert places(library, transcript("anthropic", MINUTES), "anthropic", MINUTES) == [[1]]


def test_a_one_hour_marker_stays_ahead_of_a_five_minute_one(library):
    messages = transcript("anthropic", HOUR, MINUTES)
    (hour,), (minutes,) = places(library, messages, "anthropic", HOUR, MINUTES)
    assert hour < minutes
