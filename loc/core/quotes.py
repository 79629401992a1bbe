"""Which stored events a result of one of our own tools repeats, so that it is erased with them."""

import json
import re
from contextlib import suppress

from library_of_context.core.dialects import DIALECTS
from library_of_context.core.events import Event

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
