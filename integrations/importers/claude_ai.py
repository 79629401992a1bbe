"""The conversations of a Claude.ai export.

An export holds every branch, and does not say which one is on show. We take the newest.
"""

from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from library_of_context.dialects.blocks import objects
from library_of_context.integrations.importers import blocks
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.integrations.importers.rewinds import branch_to
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.plain import Json
from library_of_context.ops import Entry


def recognises(record: Json) -> bool:
    return "chat_messages" in record


def _content(message: Json) -> list[Json]:
    """Early exports have only `text`. In later ones, it also holds reasoning and placeholders."""
    return list(objects(message.get("content"))) or [{"type": "text", "text": message.get("text")}]


def _prompt(message: Json) -> Entry:
    """A long pasted text is an attachment, like the text of an uploaded file."""
    documents = [
        {
            "type": "document",
            "source": {"type": "text", "media_type": "text/plain", "data": text},
            **({"title": file["file_name"]} if file.get("file_name") else {}),
        }
        for file in objects(message.get("attachments"))
        if (text := file.get("extracted_content"))
    ]
    texts = (block.get("text") for block in _content(message) if block.get("type") == "text")
    return blocks.entry("user", *documents, *({"type": "text", "text": t} for t in texts if t))


def _output(content: object) -> str:
    """A page that a search found has a title and an address besides its text."""
    fields = (item.get(name) for item in objects(content) for name in ("title", "url", "text"))
    return content if isinstance(content, str) else "\n".join(map(str, filter(None, fields)))


def _reply(name: str, message: Json) -> Iterator[Entry]:
    waiting: deque[str] = deque()  # early exports give a call no id, so results go by their order
    for number, block in enumerate(_content(message)):
        match block:
            case {"type": "text", "text": str(said)}:
                yield replace(blocks.text("assistant", said), event_id=name)
            case {"type": "tool_use", "name": str(tool)}:
                waiting.append(str(block.get("id") or f"{name}-{number}"))
                yield blocks.call(waiting[-1], tool, block.get("input"))
            case {"type": "tool_result"} if waiting:
                oldest = waiting.popleft()
                call_id, output = block.get("tool_use_id") or oldest, _output(block.get("content"))
                yield blocks.result(str(call_id), output, failed=bool(block.get("is_error")))


def _conversation(place: str, session_id: str, listed: list[Json]) -> Iterator[Found]:
    messages = {str(message.get("uuid") or n): message for n, message in enumerate(listed, 1)}
    parents, previous = {}, ""
    for name, message in messages.items():
        parents[name], previous = str(message.get("parent_message_uuid") or previous), name
    shown = branch_to(previous, parents)
    for name, message in messages.items():
        match message.get("sender"):
            case "human":
                entries = [replace(_prompt(message), event_id=name)]
            case "assistant":
                entries = list(_reply(name, message))
            case _:
                yield Skipped(place, "a message's `sender` must be human or assistant")
                continue
        when = iso_time(message.get("created_at"))
        found: list[Found] = [
            Said(place, session_id, replace(entry, occurred_at=when, abandoned=name not in shown))
            for entry in entries
        ]
        yield from found or [Ignored(place)]


def read(records: Records) -> Iterator[Found]:
    for place, record in records:
        match record:
            case {"uuid": str(name), "chat_messages": list(messages)}:
                yield from _conversation(place, name, list(objects(messages)))
            case _:
                yield Skipped(place, "a conversation needs `uuid` and `chat_messages`")
