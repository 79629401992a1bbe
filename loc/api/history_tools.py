"""The tools with which a model pages its own past back in, and keeps notes on its user."""

import re
from typing import Any, NamedTuple

from library_of_context.dialects import Dialect
from library_of_context.dialects.said import speaker_label
from library_of_context.model.errors import InputError
from library_of_context.model.parts import Part
from library_of_context.model.plain import Json
from library_of_context.model.tags import CLOSING, OPENING, defused, entry
from library_of_context.model.users import Note
from library_of_context.model.values import Match, Page
from library_of_context.ops import Hide, KeepNote, Op, Read, Search
from library_of_context.text.excerpts import quoted

SEARCH, READ = "search_history", "read_history"
REMEMBER, FORGET = "remember", "forget"

# A result grows with the budget, so that it is not itself shortened in the next request.
_LEAST_RESULTS, _MOST_RESULTS, _BUDGET_A_RESULT = 2, 10, 2000
_MOST_PAGE_CHARS = 20_000  # about 5,000 tokens; a model can ask for the next page
_BUDGET_A_PAGE_CHAR = 2  # so a page of prose takes about an eighth of the budget


def definitions(dialect: Dialect, *, for_a_user: bool = False) -> list[Json]:
    def schema(required: str, **properties: Json) -> Json:
        return {"type": "object", "properties": properties, "required": [required]}

    remember = dialect.tool(
        REMEMBER,
        "Keep a short note on a lasting fact about the user, or on how they want to be answered. "
        "You will see it in all their conversations. To correct a note, give its key again.",
        schema(
            "text",
            text={"type": "string"},
            key={"type": "string", "description": "A short name, such as diet."},
        ),
    )
    history = [
        dialect.tool(
            SEARCH,
            "Search everything said and done earlier in this conversation, including what was "
            "paged out or shortened, and the shelved documents. Use it before you repeat work "
            "or ask the user again.",
            schema(
                "subject", subject={"type": "string", "description": "Words, names or a question."}
            ),
        ),
        dialect.tool(
            READ,
            "Read an earlier message, tool result or book in full, a page at a time. Ids stand "
            f"in excerpts, in the <paged_out> index and in the results of {SEARCH}.",
            schema(
                "id",
                id={"type": "string"},
                offset={"type": "integer", "minimum": 0, "description": "In characters."},
            ),
        ),
    ]
    return [*history, remember] if for_a_user else history


def forget_tool(dialect: Dialect) -> Json:
    return dialect.tool(
        FORGET,
        "When the user asks you to forget something, hide the message that said it from their "
        f"other conversations. Find its id with {SEARCH}, and call this for each message or note.",
        {
            "type": "object",
            "properties": {"id": {"type": "string", "description": "Or the key of a note."}},
            "required": ["id"],
        },
    )


class HistoryCall(NamedTuple):
    dialect: Dialect
    call: Part
    kind: type[Op[list[Match] | Page | Note | bool]]
    fields: Json

    def result(self, reply: list[Match] | Page | Note | bool | Exception) -> Json:
        if isinstance(reply, Exception):
            text = f"Error: {reply}"
        elif isinstance(reply, bool):
            text = "Hidden from the user's other conversations. They can restore or erase it."
        elif isinstance(reply, Note):
            text = f"Kept under the key {quoted(reply.key)}."
        elif isinstance(reply, Page):
            more = (
                "That is the end."
                if reply.next_offset is None
                else f"Go on from offset {reply.next_offset}."
            )
            size = f"id {quoted(reply.id)} has {reply.total_chars} characters in all."
            text = f"{_framed(reply.text)}\n{size} {more}"
        else:
            found = [
                entry(f"# id {quoted(m.event_id)}, offset {m.offset}, {m.date}")
                + entry(f"{_speaker(m)}: {m.text.strip()}")
                for m in reply
                if not m.abandoned
            ]
            text = (
                "".join([OPENING, *found, CLOSING])
                if found
                else "Nothing matches. Try other words."
            )
        return self.dialect.result(self.call, text)


def _speaker(match: Match) -> str:
    if match.source is None:
        label = speaker_label(match.role, match.name)
        return f"{label}, in another chat" if match.session_id else label
    return f"From {quoted(match.source)}" + (f", {match.location}" if match.location else "")


def _framed(text: str) -> str:
    return f"{OPENING}{defused(text)}\n{CLOSING}"


def read_call(dialect: Dialect, call: Any, budget: int) -> HistoryCall | None:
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
            "max_chars": min(_MOST_PAGE_CHARS, budget // _BUDGET_A_PAGE_CHAR),
        }
        return HistoryCall(dialect, head, Read, fields)
    if head.name == REMEMBER:
        note = {"text": given.get("text"), "key": given.get("key") or None}
        return HistoryCall(dialect, head, KeepNote, note)
    if head.name == FORGET:
        return HistoryCall(dialect, head, Hide, {"id": given.get("id")})
    return None
