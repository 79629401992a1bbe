"""What the speaker of a stored message typed, apart from what came with it."""

from typing import NamedTuple

from library_of_context.dialects import DIALECTS
from library_of_context.hosts.wrappers import own_words, typed
from library_of_context.model.events import Event
from library_of_context.text.excerpts import quoted

GAP = " […] "
_OPENING_FIFTHS = 3  # of a folded text; a lead-in comes first more often than last


class Said(NamedTuple):
    text: str  # without attachments, tool calls or a host's wrappers
    has_attachment: bool = False  # whose text is in the event's `content`


def said_in(event: Event) -> Said:
    texts, has_attachment = [event.content], False
    if event.dialect and event.native:
        parts = DIALECTS[event.dialect].read(event.native)[1]
        texts = [part.text for part in parts if part.kind == "text"]
        has_attachment = any(part.kind == "output" for part in parts)
    if event.role == "user":
        texts = [own_words(typed(text.strip())) for text in texts]
    return Said("\n".join(filter(None, texts)).strip(), has_attachment)


def makes_a_call(event: Event) -> bool:
    if not (event.dialect and event.native):
        return False
    return any(part.kind == "call" for part in DIALECTS[event.dialect].read(event.native)[1])


def speaker_label(role: str, name: str | None) -> str:
    return f"{role} {quoted(name)}" if name else role


def folded(text: str, chars: int) -> str:
    """Its opening and its end, which say whose words the middle is and what was wanted with it."""
    if len(text) <= chars:
        return text
    opening = chars * _OPENING_FIFTHS // 5
    return f"{text[:opening]}{GAP}{text[opening - chars :]}"
