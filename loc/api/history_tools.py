"""The tools with which a model pages its own past back in, and keeps notes on its user."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from library_of_context.dialects import Dialect, images
from library_of_context.dialects.said import speaker_label
from library_of_context.model.errors import InputError
from library_of_context.model.parts import Part
from library_of_context.model.plain import Json
from library_of_context.model.tags import CLOSING, OPENING, defused, entry
from library_of_context.model.users import Note
from library_of_context.model.values import Match, Page
from library_of_context.ops import Hide, KeepNote, Op, Read, Search
from library_of_context.text.excerpts import quoted
from library_of_context.text.ids import has_id, ids_in
from library_of_context.text.outline import counted

SEARCH, READ = "search_history", "read_history"
REMEMBER, FORGET = "remember", "forget"

# A result grows with the budget, so that it is not itself shortened in the next request.
_LEAST_RESULTS, _MOST_RESULTS, _BUDGET_A_RESULT = 2, 10, 2000
_MOST_PAGE_CHARS = 20_000  # about 5,000 tokens; a model can ask for the next page
_BUDGET_A_PAGE_CHAR = 2  # so a page of prose takes about an eighth of the budget


def _schema(required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": [required]}


def definitions(dialect: Dialect) -> list[Json]:
    return [
        dialect.tool(
            SEARCH,
            "Search everything said and done earlier in this conversation, including what was "
            "paged out or shortened, and the shelved documents. Use it before you repeat work "
            "or ask the user again.",
            _schema(
                "subject", subject={"type": "string", "description": "Words, names or a question."}
            ),
        ),
        dialect.tool(
            READ,
            "Read an earlier message, result or book by its id: in pages, or only the lines or "
            "records that match a regex pattern.",
            _schema(
                "id",
                id={"type": "string"},
                pattern={"type": "string"},
                offset={"type": "integer", "minimum": 0, "description": "In characters."},
            ),
        ),
    ]


def definitions_for_a_user(dialect: Dialect, *, private: bool = False) -> list[Json]:
    """A private thread keeps no note, as every other thread would be shown it."""
    remember = dialect.tool(
        REMEMBER,
        "Keep a short note on a lasting fact about the user, or on how they want to be answered. "
        "You will see it in all their conversations. To correct a note, give its key again.",
        _schema(
            "text",
            text={"type": "string"},
            key={"type": "string", "description": "A short name, such as diet."},
        ),
    )
    forget = dialect.tool(
        FORGET,
        "When the user asks you to forget something, hide the message that said it from their "
        f"other conversations. Find its id with {SEARCH}, and call this for each message or note.",
        _schema("id", id={"type": "string", "description": "Or the key of a note."}),
    )
    return [forget] if private else [remember, forget]


class HistoryCall(NamedTuple):
    dialect: Dialect
    call: Part
    kind: type[Op[list[Match] | Page | Note | bool]]
    fields: Json
    model: str = ""  # the name of the one that called, if it is known

    def result(self, reply: list[Match] | Page | Note | bool | Exception) -> Json:
        if isinstance(reply, Page):
            return self._with_page(reply)
        if isinstance(reply, Exception):
            text = f"Error: {reply}"
        elif isinstance(reply, bool):
            text = "Hidden from the user's other conversations. They can restore or erase it."
        elif isinstance(reply, Note):
            text = f"Kept under the key {quoted(reply.key)}."
        else:
            text = _found(self.fields["subject"], [m for m in reply if not m.abandoned])
        return self.dialect.result(self.call, text)

    def _with_page(self, page: Page) -> Json:
        name, is_last = f"id {quoted(page.id)}", page.next_offset is None
        size = f"{name} has {page.total_chars} characters in all."
        more = "That is the end." if is_last else f"Go on from offset {page.next_offset}."
        if page.unit is not None:
            units = counted(page.total_units or 0, page.unit)
            size = f"In {name}, the pattern matches {page.matches:,} of {units}."
            more = (
                more if is_last else f"Narrow it, or give it again with offset {page.next_offset}."
            )
        urls = [url for url in page.images if images.fits_a_result(self.dialect, url, self.model)]
        if missing := len(page.images) - len(urls):
            more += f" It has {counted(missing, 'image')} that a tool cannot return here."
        text = f"{_framed(page.text)}\n{size} {more}"
        return images.result_with(self.dialect, self.call, text, urls)


def _entries(match: Match) -> Iterator[str]:
    """Each event that is quoted is named by its id, so that this result is erased with it."""
    yield entry(f"# id {quoted(match.event_id)}, offset {match.offset}, {match.date}")
    for step in match.steps:
        other = "call" if match.role == "tool" else "result"
        yield entry(f"tool ({other} in id {quoted(step.event_id)}): {step.text}")
    if not any(match.text.strip() in step.text for step in match.steps):
        yield entry(f"{_speaker(match)}: {match.text.strip()}")


def _found(subject: str, matches: Sequence[Match]) -> str:
    absent = [name for name in ids_in(subject) if not any(has_id(m.text, name) for m in matches)]
    names = " or ".join(map(quoted, absent))
    if not matches:
        return f"Nothing has {names}." if absent else "Nothing matches. Try other words."
    text = "".join([OPENING, *(line for match in matches for line in _entries(match)), CLOSING])
    return f"{text}\nNone of these has {names}." if absent else text


def _speaker(match: Match) -> str:
    if match.source is None:
        label = speaker_label(match.role, match.name)
        return f"{label}, in another chat" if match.session_id else label
    return f"From {quoted(match.source)}" + (f", {match.location}" if match.location else "")


def _framed(text: str) -> str:
    return f"{OPENING}{defused(text)}\n{CLOSING}"


def read_call(dialect: Dialect, call: Any, budget: int, model: str = "") -> HistoryCall | None:
    """The operation that a call asks for, sized so that its result is not itself shortened."""
    try:
        head, *arguments = dialect.call_parts(call)
    except InputError as error:
        raise InputError(
            f"That is not a tool call in the {dialect.name} dialect: {error}."
        ) from None
    given = {part.name: part.text for part in arguments}
    if head.name == SEARCH:
        most = min(_MOST_RESULTS, _LEAST_RESULTS + budget // _BUDGET_A_RESULT)
        fields: Json = {"subject": given.get("subject"), "max_results": most, "with_books": True}
        return HistoryCall(dialect, head, Search, fields)
    if head.name == READ:
        offset = int(given["offset"]) if re.fullmatch("[0-9]{1,9}", given.get("offset", "")) else 0
        fields = {
            "event_id": given.get("id"),
            "offset": offset,
            "pattern": None if given.get("pattern") == "null" else given.get("pattern"),
            "with_images": True,
            "max_chars": min(_MOST_PAGE_CHARS, budget // _BUDGET_A_PAGE_CHAR),
        }
        return HistoryCall(dialect, head, Read, fields, model)
    if head.name == REMEMBER:
        note = {"text": given.get("text"), "key": given.get("key") or None}
        return HistoryCall(dialect, head, KeepNote, note)
    if head.name == FORGET:
        return HistoryCall(dialect, head, Hide, {"id": given.get("id")})
    return None
