"""What repeats a stored event and is erased with it: our own tools' results, and system text."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from library_of_context.core.dialects import DIALECTS
from library_of_context.core.events import Event
from library_of_context.core.parts import readable
from library_of_context.core.words import STOP_WORDS, indexed_words

# `id "…"` in the history tools' text, and `"id": "…"` or `"event_id": "…"` in MCP's JSON.
_QUOTED_ID = re.compile(r'\b(?:event_)?id(?:":)? ?("(?:[^"\\\n]|\\.){1,1024}")')
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+")


def quoted_ids(event: Event) -> set[str]:
    """Our own tools' results are the ones that are not indexed, and so are not in `content`."""
    if event.role != "tool" or not event.dialect or not event.native:
        return set()
    found = set()
    for part in DIALECTS[event.dialect].read(event.native)[1]:
        if part.kind == "output" and part.text not in event.content:
            for name in _QUOTED_ID.findall(part.text):
                with suppress(ValueError):
                    found.add(json.loads(name))
    return found


def search_word(event_id: str) -> str:
    """A part of the id that no quoting changes."""
    return max(_ASCII_WORD.findall(event_id), key=len, default="id")


def may_quote(event: Event, texts: Mapping[int, str], first_sent: Mapping[int, float]) -> set[int]:
    """The system texts, by hash, that may repeat some of an event, as a summary or a profile would.

    One shared word is enough, unless a text was sent before the event and so was not made from it.
    """
    said = event.content
    if event.dialect and event.native:
        said = readable(DIALECTS[event.dialect].read(event.native)[1])
    said, words = said.strip(), set(indexed_words(said)) - STOP_WORDS
    older = {code for code, at in first_sent.items() if at < event.created_at}
    return {
        code
        for code, text in texts.items()
        if (said and said in text) or not (code in older or words.isdisjoint(indexed_words(text)))
    }
