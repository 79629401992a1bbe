"""The sample conversation of `quickstart`: half a year of planning a small festival."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

FACT = "Before I forget: the spare key to the generator shed is taped under the blue rain barrel."
CHANGE = "Moved the shed key, as the barrel leaks. It now hangs behind the ticket booth door."
QUESTION = "We're locked out of the place with the generator. How do we get in?"

_TOPICS = {
    "the food stalls": (
        "the dumpling van",
        "the hygiene certificates",
        "the water taps",
        "the bins",
    ),
    "the main stage": ("the sound check", "the lighting rig", "the running order", "the backdrop"),
    "ticket sales": ("the early price", "the family pass", "the refund rules", "the wristbands"),
    "the volunteers": ("the shift rota", "the first-aid course", "the T-shirts", "the briefing"),
    "transport": ("the shuttle bus", "the bike racks", "the road signs", "the overflow field"),
    "publicity": ("the posters", "the radio slot", "the newsletter", "the school leaflets"),
}
_ASKS = (
    "Where do we stand on {item}? I'd like {topic} settled by {day}.",
    "The committee asked about {item} again. Can you draft a short update on {topic}?",
    "I got a quote of {price} euros for {item}. Is that within what we planned for {topic}?",
    "Please move {item} to {day}, and tell me what that changes for {topic}.",
)
_ANSWERS = (
    "I have {item} down for {day}. The plan for {topic} still holds, with {price} euros unspent.",
    "Here is the position on {topic}: {item} is the one open point, and a decision by {day} keeps "
    "us on schedule.",
    "That works. I noted {price} euros against {item}, and will list it under {topic} on {day}.",
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")


_EXCHANGES = 300  # many times what fits in the quickstart's budget
_TOLD_AT = {12: FACT, 150: CHANGE}  # both are paged out long before the question
_SEED = 7  # any will do; a fixed one gives every user the same thread
_A_SITTING, _DAYS_APART, _MINUTES_APART = 5, 3, 5  # exchanges; so the thread spans half a year


def conversation() -> Iterator[tuple[str, str, datetime]]:
    chance, start = random.Random(_SEED), datetime(2025, 1, 6, 9, tzinfo=UTC)
    for number in range(_EXCHANGES):
        sitting, exchange = divmod(number, _A_SITTING)
        when = start + timedelta(days=_DAYS_APART * sitting, minutes=_MINUTES_APART * exchange)
        topic, items = chance.choice(list(_TOPICS.items()))
        words = {
            "topic": topic,
            "item": chance.choice(items),
            "day": chance.choice(_DAYS),
            "price": chance.randrange(80, 900, 10),
        }
        if number in _TOLD_AT:
            yield "user", _TOLD_AT[number], when
            yield "assistant", "Noted, thank you.", when
        yield "user", chance.choice(_ASKS).format(**words), when
        yield "assistant", chance.choice(_ANSWERS).format(**words), when
