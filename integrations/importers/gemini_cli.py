"""Gemini CLI's chats: one JSON document in early versions, and JSON Lines since.

The lines are a log. A message is written again, under the same id, as its calls finish. Lines that
begin with `$` then change the history, to rewind it or to save tokens. We keep each message as it
was before any such change.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from library_of_context.dialects.blocks import inner, objects
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.events import call_event_id
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.ops import Entry

# The host writes these as if they were the user's.
_HOST_OPENINGS = (
    *("<session_context>", "<hook_context>", "<state_snapshot>", "<scratchpad>"),
    *("[System: ", "System: Potential loop detected."),
)
_ATTACHED = "--- Content from referenced files ---"  # the files that a prompt names with @ follow


@dataclass
class _Message:
    place: str
    record: Json
    is_rewound: bool = False
    is_copy: bool = False


def recognises(record: Json) -> bool:
    return "sessionId" in record and "projectHash" in record


def _parts(content: object) -> list[Json]:
    """Content is a text, a part, or a list of those."""
    listed = content if isinstance(content, list) else [content]
    return list(objects([{"text": each} if isinstance(each, str) else each for each in listed]))


def texts_in(content: object) -> list[str]:
    texts = (part.get("text") for part in _parts(content) if not part.get("thought"))
    return [text for text in texts if text and isinstance(text, str)]


def _text(content: object) -> str:
    return "".join(texts_in(content)).partition(_ATTACHED)[0].strip()


def _is_reply(record: Json) -> bool:
    """The host also writes turns for the model. Those name no model, and hold a list of parts."""
    is_from_model = "model" in record or isinstance(record.get("content"), str)
    return record.get("type") == "gemini" and is_from_model


class _Log:
    def __init__(self) -> None:
        self.head: Json = {}
        self.messages: dict[str, _Message] = {}
        self._current: dict[str, _Message] = {}  # those that have not been rewound

    def replay(self, records: Records) -> list[Skipped | Ignored]:
        """Returns what became of the records that are not messages."""
        others: list[Skipped | Ignored] = []
        for place, record in records:
            match record:
                case {"$rewindTo": str(name)}:
                    self._rewind_to(name)
                case {"$patch": _}:
                    if isinstance(names := inner(record, "$patch", "removeIds"), list):
                        self._note_removal(names)
                case {"$set": _}:
                    pass
                case {"id": str(), "type": str()} if isinstance(record, dict):
                    self._add(place, record)
                    continue
                case {"sessionId": str()} if isinstance(record, dict):
                    self.head = self.head or record
                    for number, message in enumerate(objects(record.get("messages")), 1):
                        self._add(f"message {number}", {"id": number, **message})
                case _:
                    others.append(
                        Skipped(place, "it is neither a message nor a change to the chat")
                    )
                    continue
            others.append(Ignored(place))
        return others

    @property
    def is_subagent(self) -> bool:
        return self.head.get("kind") == "subagent"

    def thread(self, path: Path) -> str:
        """A subagent's file lies in a folder that is named for its parent."""
        own: str = self.head.get("sessionId", "")
        has_parent = self.is_subagent and path.parent.parent.name == "chats"
        return f"{path.parent.name}/{own}" if has_parent else own

    def _add(self, place: str, record: Json) -> None:
        if (name := str(record.get("id"))) in self.messages:
            self.messages[name].record = record
        else:
            self.messages[name] = self._current[name] = _Message(place, record)

    def _rewind_to(self, name: str) -> None:
        while name in self._current:
            self._current.popitem()[1].is_rewound = True

    def _note_removal(self, names: list[Any]) -> None:
        """To compress a chat, the host writes the turns that it keeps again, under new ids, and
        then removes the old ones.
        """
        removed = {name for name in map(str, names) if name in self.messages}
        texts = {_text(self.messages[name].record.get("content")) for name in removed}
        for name in takewhile(lambda name: name not in removed, reversed(self._current)):
            message = self._current[name]
            if _is_reply(message.record) or message.is_copy:
                break
            message.is_copy = _text(message.record.get("content")) in texts


def _turns(record: Json) -> Iterator[tuple[str, Json, str | None]]:
    """The role, the part and the event id of each. A result is stored with its call."""
    if record.get("type") == "user":
        said = _text(record.get("displayContent") or record.get("content"))
        if said and not said.startswith(_HOST_OPENINGS):
            yield "user", {"text": said}, None
    elif _is_reply(record):
        if said := _text(record.get("content")):
            yield "model", {"text": said}, None
        for call in objects(record.get("toolCalls")):
            named = {"id": call.get("id"), "name": call.get("name")}
            asked = {"functionCall": {**named, "args": call.get("args")}}
            yield "model", asked, call_event_id(named["id"], result=False)
            if response := _response(call):
                answer = {"functionResponse": {**named, "response": response}}
                yield "user", answer, call_event_id(named["id"], result=True)


def _response(call: Json) -> object:
    """Some versions put the results of all the turn's calls under each of them."""
    for answer in objects([part.get("functionResponse") for part in _parts(call.get("result"))]):
        if answer.get("id") in (None, call.get("id")):
            return answer.get("response")
    return {"output": output} if (output := _text(call.get("result"))) else None


def saved_chat(records: Records, path: Path) -> tuple[str, list[Json]]:
    """Its thread, and all its messages as the host wrote them."""
    (log := _Log()).replay(records)
    return log.thread(path), [each.record for each in log.messages.values()]


def read(records: Records, path: Path) -> Iterator[Found]:
    yield from (log := _Log()).replay(records)
    thread, is_subagent = log.thread(path), log.is_subagent
    origin = Origin("gemini", "", is_subagent, thread.rpartition("/")[0])
    for each in log.messages.values():
        turns = [] if each.is_copy else list(_turns(each.record))
        for role, part, event_id in turns:
            entry = Entry(
                message={"role": role, "parts": [part]},
                dialect="gemini",
                event_id=event_id,
                occurred_at=iso_time(each.record.get("timestamp")),
                abandoned=each.is_rewound,
                delegated=is_subagent,
            )
            yield Said(each.place, thread, entry, True, origin)
        if not turns:
            yield Ignored(each.place)
