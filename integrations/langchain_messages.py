"""Turn LangChain's messages into Chat Completions messages, and governed ones back.

That conversion loses what only one provider has, such as signatures, item ids and citations. So
each message carries the index of the caller's own, which is what the model gets unless it had to
change.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    convert_to_messages,
    convert_to_openai_messages,
)

from library_of_context.dialects.blocks import objects
from library_of_context.model.plain import Json, plain

_SOURCE = "source_index"
# LangChain keeps these in `additional_kwargs`, which its conversion leaves out.
_REASONING = ("reasoning_content", "reasoning_details", "thinking_blocks")


def as_chat(message: BaseMessage) -> list[Json]:
    first, *rest = convert_to_openai_messages([message])
    reasoning = {
        name: value for name in _REASONING if (value := message.additional_kwargs.get(name))
    }
    converted: list[Json] = plain([first | reasoning, *rest])
    return converted


def _of_type(content: Any, kind: str) -> list[Json]:
    return [block for block in objects(content) if block.get("type") == kind]


def _has_the_sources_of(sent: Json, given: Sequence[Json]) -> bool:
    """Whether it still holds each block that a later reply could cite."""
    blocks = (block for message in given for block in objects(message.get("content")))
    kept = objects(sent.get("content"))
    return all(block in kept for block in blocks if block["type"] != "text")


def _without_citations(reply: AIMessage) -> AIMessage:
    def bare(block: Any) -> Any:
        is_text = isinstance(block, dict) and block.get("type") == "text"
        return (
            {k: v for k, v in block.items() if k not in ("citations", "annotations")}
            if is_text
            else block
        )

    if isinstance(reply.content, str):
        return reply
    content = list(map(bare, reply.content))
    return reply if content == reply.content else reply.model_copy(update={"content": content})


def _reply_content(own: AIMessage, new: AIMessage) -> Any:
    """The new content, with what the provider needs from the old."""
    # Anthropic's own block names a call's toolset. Its arguments are taken from `tool_calls`.
    uses = [
        block | {"input": {}, "partial_json": ""} for block in _of_type(own.content, "tool_use")
    ]
    if isinstance(new.content, str):
        text = [{"type": "text", "text": new.content}] if new.content else []
        return [*text, *uses] if uses else new.content
    blocks = [*objects(new.content), *uses]
    # OpenAI wants an item's id if its reasoning is sent, and refuses it if not.
    if _of_type(blocks, "reasoning"):
        texts = zip(_of_type(blocks, "text"), _of_type(own.content, "text"), strict=False)
        for block, old in texts:
            block |= {name: old[name] for name in ("id", "phase") if name in old}
    elif _of_type(own.content, "reasoning"):
        for block in _of_type(blocks, "function_call"):
            block.pop("id", None)
        for block in _of_type(blocks, "tool_call"):
            block.get("extras", {}).pop("item_id", None)
    return blocks


def _changed(own: BaseMessage, new: BaseMessage) -> BaseMessage:
    if not (isinstance(own, AIMessage) and isinstance(new, AIMessage)):
        return own.model_copy(update={"content": new.content}) if type(own) is type(new) else new
    extra = {name: value for name, value in own.additional_kwargs.items() if name not in _REASONING}
    changes = {"content": _reply_content(own, new), "tool_calls": new.tool_calls}
    return own.model_copy(update=changes | {"additional_kwargs": extra | new.additional_kwargs})


class Conversion:
    def __init__(self, own: Sequence[BaseMessage]) -> None:
        self._own, self._converted = own, list(map(as_chat, own))

    @property
    def messages(self) -> list[Json]:
        return [{**m, _SOURCE: index} for index, some in enumerate(self._converted) for m in some]

    def restored(self, governed: Sequence[Json]) -> Iterator[BaseMessage]:
        """Citations count along the request, so they go once anything before them has."""
        intact, following = True, 0
        for message in governed:
            if (index := message.pop(_SOURCE, None)) is None:
                yield from convert_to_messages([message])
                continue
            own, given = self._own[index], self._converted[index]
            intact = intact and index == following and _has_the_sources_of(message, given)
            following = index + 1
            if given != [message]:
                own = _changed(own, *convert_to_messages([message]))
            yield _without_citations(own) if isinstance(own, AIMessage) and not intact else own
