"""The requests in a Claude Code transcript.

Each block of a reply is a record of its own, and each repeats the reply's id and usage. The results
of early calls may be written between them.
"""

from collections.abc import Iterable

from library_of_context.dialects.blocks import objects
from library_of_context.dialects.usage import Usage, billed_usage
from library_of_context.integrations.savings.conversations import Call, Conversation, time_of
from library_of_context.model.plain import Json

_NO_MODEL = "<synthetic>"  # the host wrote this reply itself, such as for an error


def _blocks(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)


class _Reader:
    """Of the main conversation, or of one subagent."""

    def __init__(self, session_id: str, *, is_subagent: bool) -> None:
        self.conversation = Conversation("Claude Code", session_id, "anthropic", is_subagent)
        self._replies: dict[str, tuple[Json, int]] = {}  # by id, each with the index of its call
        self._lengths: dict[str, int] = {}  # of the branch after each record, by uuid

    def take(self, record: Json) -> None:
        conversation = self.conversation
        parent = self._lengths.get(str(record.get("parentUuid")))
        match record:
            case {"subtype": "compact_boundary"}:
                conversation.keep_only(0)
                parent = 0
            case {"type": "user", "message": {"content": content}}:
                self._user(_blocks(content), parent)
                conversation.at, parent = time_of(record) or conversation.at, None
            case {"type": "assistant", "message": dict(reply)} if reply.get("model") != _NO_MODEL:
                conversation.at = conversation.at or time_of(record) or 0.0
                self._reply(reply, str(reply.get("id") or record.get("uuid")))
                parent = None
        length = len(conversation.branch) if parent is None else parent
        self._lengths[str(record.get("uuid"))] = length

    def _user(self, blocks: list[Json], parent: int | None) -> None:
        conversation, messages = self.conversation, self.conversation.messages
        is_prompt = all(block.get("type") != "tool_result" for block in blocks)
        if is_prompt and parent is not None:
            later = (messages[index]["role"] for index in conversation.branch[parent:])
            if "assistant" in later:  # the user has rewound
                conversation.keep_only(parent)
                conversation.add({"role": "user", "content": []})
        if not conversation.branch or messages[conversation.branch[-1]]["role"] != "user":
            conversation.add({"role": "user", "content": []})
        messages[conversation.branch[-1]]["content"] += blocks

    def _reply(self, reply: Json, id_: str) -> None:
        conversation, calls = self.conversation, self.conversation.calls
        if id_ not in self._replies:
            model = reply["model"] if isinstance(reply.get("model"), str) else None
            branch = conversation.branch
            calls.append(Call(id_, conversation.at, model, Usage(), branch, len(branch)))
            conversation.add({"role": "assistant", "content": []})
            self._replies[id_] = conversation.messages[-1], len(calls) - 1
        message, index = self._replies[id_]
        message["content"] += _blocks(reply.get("content"))
        # The count of output tokens is right only in the last record.
        usages = billed_usage(reply.get("usage")) or Usage(), calls[index].usage
        calls[index] = calls[index]._replace(
            usage=max(usages, key=sum),
            ends_turn=all(block.get("type") != "tool_use" for block in message["content"]),
        )


def read(records: Iterable[Json]) -> list[Conversation]:
    readers: dict[str | None, _Reader] = {}
    agents: dict[str, str | None] = {}  # of each record, by uuid
    for record in records:
        uuid, session_id = record.get("uuid"), record.get("sessionId")
        if not (isinstance(uuid, str) and isinstance(session_id, str)) or uuid in agents:
            continue
        agent = None
        if record.get("isSidechain"):  # early versions give it no id: its first record's serves
            agent = str(record.get("agentId") or agents.get(str(record.get("parentUuid"))) or uuid)
        agents[uuid] = agent
        if agent not in readers:
            readers[agent] = _Reader(session_id, is_subagent=agent is not None)
        readers[agent].conversation.session_id = session_id  # a resumed one opens with its source's
        readers[agent].take(record)
    return [reader.conversation for reader in readers.values()]
