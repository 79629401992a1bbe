"""What repeats a stored event, and so must not outlive it.

Our own tools' results and system text are erased with the event. What a hook gave to its host
comes back in the host's transcript, and is not stored at all.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from library_of_context.core.dialects import DIALECTS, Dialect
from library_of_context.core.events import Event
from library_of_context.core.parts import readable
from library_of_context.core.plain import Json
from library_of_context.core.values import INSTRUCTION_ROLES
from library_of_context.core.words import STOP_WORDS, indexed_words
from library_of_context.core.wrappers import is_from_host

# `id "…"` in the history tools' text, and `"id": "…"` or `"event_id": "…"` in MCP's JSON.
_QUOTED_ID = re.compile(r'\b(?:event_)?id(?:":)? ?("(?:[^"\\\n]|\\.){1,1024}")')
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+")
# An index card or a recall frame. The stored text in one is defused, so it holds no such tag.
_FROM_A_HOOK = re.compile(r"<(paged_out|recalled)>\n[^<]*(?:<(?!/?\1>)[^<]*)*</\1>")
_ID_ON_A_CARD = re.compile(r"\[([^\[\]\n]{1,256})\]")
FORGOTTEN_CARD = "<paged_out>\n[forgotten]\n</paged_out>"
_NOT_STORED = "[a hook's copy of stored text]"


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


def _with_hook_text(dialect: Dialect, message: Json, new: Callable[[re.Match[str]], str]) -> Json:
    role, parts = dialect.read(message)
    for part in parts:
        if part.kind != "text" or not _FROM_A_HOOK.search(part.text):
            continue
        added = role in INSTRUCTION_ROLES or (role != "assistant" and is_from_host(part.text))
        if added and (text := _FROM_A_HOOK.sub(new, part.text)) != part.text:
            message = dialect.rewritten(message, part, text)
    return message


def without_hook_text(dialect: Dialect, message: Json) -> Json:
    """The message as it is stored."""
    return _with_hook_text(dialect, message, lambda _: _NOT_STORED)


def without_erased_cards(
    dialect: Dialect, message: Json, any_erased: Callable[[list[str]], bool]
) -> Json:
    """The message as it is sent. `any_erased` is given the event ids on a hook's index card."""

    def kept(found: re.Match[str]) -> str:
        is_card = found[1] == "paged_out"
        return (
            FORGOTTEN_CARD if is_card and any_erased(_ID_ON_A_CARD.findall(found[0])) else found[0]
        )

    return _with_hook_text(dialect, message, kept)
