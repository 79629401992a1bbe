"""What repeats a stored event, and so must not outlive it.

Our own tools' results and system text are erased with the event. What a hook gave to its host
comes back in the host's transcript. It is not stored, and it names its sources, so that it can be
left out of a request once one of them is gone.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from library_of_context.dialects import DIALECTS, Dialect
from library_of_context.dialects.base import FORGOTTEN
from library_of_context.hosts.wrappers import is_from_host
from library_of_context.model.events import Event
from library_of_context.model.parts import Part, readable
from library_of_context.model.plain import Json
from library_of_context.model.tags import CLOSING, defused
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.text.excerpts import quoted
from library_of_context.text.words import STOP_WORDS, indexed_words

_STRING = r'"(?:[^"\\\n]|\\.){1,1024}"'  # as JSON writes it
# `id "…"` in the history tools' text, and `"id": "…"` or `"event_id": "…"` in MCP's JSON.
_QUOTED_ID = re.compile(rf'\b(?:event_)?id(?:":)? ?({_STRING})')
# An index card or a recall frame. The stored text in one is defused, so it holds no such tag.
_FROM_A_HOOK = re.compile(r"<(paged_out|recalled)>\n[^<]*(?:<(?!/?\1>)[^<]*)*</\1>")
_ID_ON_A_CARD = re.compile(r"\[([^\[\]\n]{1,256})\]")
_SOURCES = "Sources, by id: "
_SOURCE = re.compile(rf"(event|book) ({_STRING})")
BLANKED = f">\n{FORGOTTEN}\n</"  # between the tags of a hook's text whose source is gone
_NOT_STORED = "[a hook's copy of stored text]"


def _unquoted(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        with suppress(ValueError):
            yield json.loads(name)


def quoted_ids(event: Event) -> set[str]:
    """Our own tools' results are the ones that are not indexed, and so are not in `content`."""
    if event.role != "tool" or not event.dialect or not event.native:
        return set()
    found: set[str] = set()
    for part in DIALECTS[event.dialect].read(event.native)[1]:
        if part.kind == "output" and part.text not in event.content:
            found.update(_unquoted(_QUOTED_ID.findall(part.text)))
    return found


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


def with_sources(frame: str, events: Iterable[str], books: Iterable[str] = ()) -> str:
    """A hook's recall frame, with the ids of what it quotes as its last line."""
    named = [f"event {quoted(name)}" for name in events] + [
        f"book {quoted(name)}" for name in books
    ]
    line = defused(", ".join(dict.fromkeys(named)))
    return frame and f"{frame.removesuffix(CLOSING)}{_SOURCES}{line}\n{CLOSING}"


def _with_hook_text(role: str, parts: Iterable[Part]) -> list[Part]:
    return [
        part
        for part in parts
        if part.kind == "text" and _FROM_A_HOOK.search(part.text)
        if role in INSTRUCTION_ROLES or (role != "assistant" and is_from_host(part.text))
    ]


def hook_sources(role: str, parts: Iterable[Part]) -> tuple[set[str], set[str]]:
    """The ids of the events, and of the books, that a hook's text in a message names.

    Not all of the first are ids: a card quotes text, which may have brackets of its own.
    """
    events, books = set[str](), set[str]()
    for part in _with_hook_text(role, parts):
        for found in _FROM_A_HOOK.finditer(part.text):
            if found[1] == "paged_out":
                events.update(_ID_ON_A_CARD.findall(found[0]))
            elif (line := found[0].rsplit("\n", 2)[1]).startswith(_SOURCES):
                for kind, name in _SOURCE.findall(line.replace("&lt;", "<")):
                    (books if kind == "book" else events).update(_unquoted([name]))
    return events, books


def _replacing_hook_text(dialect: Dialect, message: Json, template: str) -> Json:
    for part in _with_hook_text(*dialect.read(message)):
        message = dialect.rewritten(message, part, _FROM_A_HOOK.sub(template, part.text))
    return message


def without_hook_text(dialect: Dialect, message: Json) -> Json:
    """The message as it is stored."""
    return _replacing_hook_text(dialect, message, _NOT_STORED)


def with_hook_text_blanked(dialect: Dialect, message: Json) -> Json:
    """The message as it is sent once a source is gone. All goes, so that it changes only once."""
    return _replacing_hook_text(dialect, message, rf"<\1{BLANKED}\1>")
