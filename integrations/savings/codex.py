"""The requests in a Codex rollout.

A `token_count` event follows each reply, perhaps after the results of its calls, and may be
repeated. A fork begins with a copy of its parent's records.
"""

from collections.abc import Iterable

from library_of_context.dialects.blocks import inner, objects
from library_of_context.dialects.usage import billed_usage
from library_of_context.integrations.importers.codex import entries
from library_of_context.integrations.savings.conversations import Call, Conversation, time_of
from library_of_context.model.plain import Json

_NOT_SENT = ("ghost_snapshot",)


def _is_the_models(item: Json) -> bool:
    kind = str(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _as_openai_reports(counts: Json) -> Json:
    cached = {
        "cached_tokens": counts.get("cached_input_tokens"),
        "cache_write_tokens": counts.get("cache_write_input_tokens"),
    }
    sums = {name: counts.get(name) for name in ("input_tokens", "output_tokens")}
    return sums | {"input_tokens_details": cached}


class _Reader:
    def __init__(self, unnamed: str) -> None:
        self.conversation = Conversation("Codex", unnamed, "responses")
        self._origin = ""  # the session in which the records were first written
        self._model: str | None = None
        self._sent: tuple[float, int] | None = None  # when, and how many items, for this reply
        self._counted: set[str] = set()

    def take(self, record: Json) -> None:
        conversation = self.conversation
        match record:
            case {"type": "session_meta", "payload": {"id": str(session_id)} as meta}:
                if not self._origin:
                    parent = inner(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
                    conversation.session_id = str(parent or session_id)
                    conversation.is_subagent = bool(inner(meta, "source", "subagent"))
                self._origin = session_id
            case {"type": "turn_context", "payload": {"model": str(model)}}:
                self._model = model
            case {"type": "response_item", "payload": dict(item)}:
                self._item(item, time_of(record) or conversation.at)
            case {"type": "compacted", "payload": dict(compacted)}:
                self._compact(compacted)
                conversation.at = time_of(record) or conversation.at
            case {"payload": {"type": "thread_rolled_back", "num_turns": int(turns)}} if turns > 0:
                self._roll_back(turns)
            case {"payload": {"type": "token_count", "info": {"last_token_usage": dict()} as info}}:
                self._count(info)

    def _item(self, item: Json, at: float) -> None:
        conversation = self.conversation
        if item.get("type") in _NOT_SENT:
            return
        if not _is_the_models(item):
            conversation.at = at
            if item.get("role") == "user":  # a reply that was interrupted has no count
                self._sent = None
        elif self._sent is None:
            self._sent = conversation.at or at, len(conversation.branch)
        conversation.add(item)

    def _compact(self, compacted: Json) -> None:
        summary = {"type": "message", "role": "user", "content": str(compacted.get("message"))}
        self.conversation.keep_only(0)
        self._sent = None
        for item in objects(compacted.get("replacement_history")) or [summary]:
            self.conversation.add(item)

    def _roll_back(self, turns: int) -> None:
        messages, branch = self.conversation.messages, self.conversation.branch
        prompts = [
            place
            for place, index in enumerate(branch)
            if any(entry.message.get("role") == "user" for entry in entries(messages[index]))
        ]
        self.conversation.keep_only(min(prompts[-turns:], default=0))
        self._sent = None

    def _count(self, info: Json) -> None:
        conversation, counts = self.conversation, info["last_token_usage"]
        id_ = f"{self._origin or conversation.session_id} {info.get('total_token_usage')} {counts}"
        usage = billed_usage(_as_openai_reports(counts))
        if usage and usage.input and id_ not in self._counted:
            at, length = self._sent or (conversation.at, len(conversation.branch))
            conversation.calls.append(
                Call(id_, at, self._model, usage, conversation.branch, length)
            )
            self._counted.add(id_)
            self._sent = None


def read(records: Iterable[Json], unnamed: str) -> list[Conversation]:
    reader = _Reader(unnamed)
    for record in records:
        reader.take(record)
    return [reader.conversation]
