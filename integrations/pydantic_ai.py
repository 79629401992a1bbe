"""A capability for Pydantic AI. Needs the `pydantic-ai` extra.

It changes only what is sent: the run's own history stays whole. Messages are governed in the Chat
Completions format, one for each response and one for each part of a request. Each carries the
index of its source, which is what the model gets unless it had to change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, Tool, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    BinaryContent,
    FileUrl,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    SystemPromptPart,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset

from library_of_context import GovernedPrompt, LibraryOfContext
from library_of_context.api.governor import LibraryContextGovernor
from library_of_context.dialects import CLAUDE_CHAT, DIALECTS
from library_of_context.dialects.blocks import objects
from library_of_context.dialects.chat import NO_REASONING
from library_of_context.dialects.families import DEEPSEEK
from library_of_context.dialects.media import medium_of_type
from library_of_context.dialects.usage import as_reported
from library_of_context.integrations.runs import (
    HISTORY_TOOLS,
    USER_TOOLS,
    Threads,
    model_name,
    named,
    offers,
)
from library_of_context.model.parts import digest
from library_of_context.model.plain import Json, plain

_SOURCE = "source_index"
_CHAT = DIALECTS["openai"]


def _block(item: Any) -> Json:
    """One item of a user's prompt or a tool's result, or a part of a response."""
    if isinstance(item, str | TextContent | TextPart):
        return _CHAT.text_block(item if isinstance(item, str) else item.content)
    if isinstance(item, ThinkingPart):
        return {"type": "thinking", "thinking": item.content, "signature": item.signature}
    if isinstance(item, BinaryContent | FileUrl):
        url = item.data_uri if isinstance(item, BinaryContent) else item.url
        medium = medium_of_type(
            item.media_type if isinstance(item, BinaryContent) else str(named("kind", item))
        )
        kind = "file" if medium == "document" else f"{medium}_url"
        return {"type": kind, kind: {"url": url}}
    kind = str(named("part_kind", item) or named("kind", item))
    content = getattr(item, "content", None) or getattr(item, "args", None)
    if isinstance(content, BinaryContent):
        return _block(content)
    if kind == "cache-point":
        return _CHAT.text_block("")
    return {"type": kind, "content": str(content or "")}


def _content(items: Any) -> str | list[Json]:
    if isinstance(items, str):
        return items
    blocks = [_block(item) for item in items]
    return str(blocks[0]["text"]) if [block["type"] for block in blocks] == ["text"] else blocks


def _items(source: Any) -> Any:
    """What a message's content is made from."""
    if isinstance(source, ModelResponse):
        return [part for part in source.parts if not isinstance(part, ToolCallPart)]
    if isinstance(source, ToolReturnPart):
        return [source.model_response_str(), *source.files]
    return source.content


def _message(source: Any) -> Json:
    if isinstance(source, ModelResponse):
        calls = [
            {
                "id": call.tool_call_id,
                "type": "function",
                "function": {"name": call.tool_name, "arguments": call.args_as_json_str()},
            }
            for call in source.parts
            if isinstance(call, ToolCallPart)
        ]
        message = {"role": "assistant", "content": _content(_items(source))}
        return {**message, "tool_calls": calls} if calls else message
    if isinstance(source, ToolReturnPart):
        content = _content(_items(source))
        return {"role": "tool", "tool_call_id": source.tool_call_id, "content": content}
    if isinstance(source, UserPromptPart):
        return {"role": "user", "content": _content(source.content)}
    if isinstance(source, RetryFeedbackPart):
        return {"role": "user", "content": str(source.content)}
    if isinstance(source, SystemPromptPart):
        return {"role": "developer", "content": source.content}
    # A change of tools, settings or instructions, which stays in force as an instruction does.
    said = getattr(source, "content", None) or digest(repr(source))[:8]
    return {"role": "developer", "content": f"[{source.part_kind}] {said}"}


def _new_items(content: Any, own: Sequence[Any]) -> Iterator[Any]:
    """The source's own item for each block that is unchanged, and text for the others."""
    waiting = [(plain(_block(item)), item) for item in ([own] if isinstance(own, str) else own)]
    for block in [_CHAT.text_block(content)] if isinstance(content, str) else objects(content):
        if found := next((pair for pair in waiting if pair[0] == block), None):
            waiting.remove(found)
            yield found[1]
        elif block.get("text"):
            yield block["text"]


def _response(message: Json, own: ModelResponse) -> ModelResponse:
    items = _new_items(message.get("content"), _items(own))
    parts = [TextPart(item) if isinstance(item, str) else item for item in items]
    calls = {part.tool_call_id: part for part in own.parts if isinstance(part, ToolCallPart)}
    for call in message.get("tool_calls", ()):
        function = call["function"]
        made = calls.get(call["id"]) or ToolCallPart(function["name"], tool_call_id=call["id"])
        unchanged = made.args_as_json_str() == function["arguments"]
        parts.append(made if unchanged else replace(made, args=function["arguments"]))
    # OpenAI refuses an item's id without its reasoning.
    if _thinks(own.parts) and not _thinks(parts):
        parts = [
            replace(p, id=None) if isinstance(p, TextPart | ToolCallPart) else p for p in parts
        ]
    return replace(own, parts=parts)


def _thinks(parts: Sequence[Any]) -> bool:
    return any(isinstance(part, ThinkingPart) for part in parts)


class _Call:
    """One model call, on its way to the governor and back."""

    def __init__(self, request: ModelRequestContext) -> None:
        self._request = request
        self.dialect = CLAUDE_CHAT if request.model.system == "anthropic" else _CHAT.name
        instructions = request.model_request_parameters.instruction_parts or ()
        self._instructions = "\n\n".join(part.content for part in instructions)
        self._sources: list[tuple[Any, ModelMessage]] = []  # each with the message that holds it
        for message in request.messages:
            held: list[Any] = [message] if isinstance(message, ModelResponse) else [*message.parts]
            held.sort(key=lambda part: not isinstance(part, ToolReturnPart))  # results come first
            self._sources += [(source, message) for source in held]
        self._messages: list[Json] = plain([_message(source) for source, _ in self._sources])

    def asked(self) -> Json:
        parameters = self._request.model_request_parameters
        loaded = {name for part, _ in self._sources for name in getattr(part, "tools_added", ())}
        tools = [
            _CHAT.tool(tool.name, tool.description or "", tool.parameters_json_schema)
            | ({"defer_loading": True} if tool.defer_loading and tool.name not in loaded else {})
            for tool in (*parameters.function_tools, *parameters.output_tools)
        ]
        if output := parameters.output_object:
            tools.append(_CHAT.tool("output", output.description or "", output.json_schema))
        messages = [{**each, _SOURCE: index} for index, each in enumerate(self._messages)]
        asked = {"messages": messages, "tools": tools, "system": self._instructions or None}
        return asked | {"dialect": self.dialect, "model": model_name(self._request.model)}

    def governed(self, prompt: GovernedPrompt) -> ModelRequestContext:
        sent: list[ModelMessage] = []
        for message in prompt.messages:
            index = message.pop(_SOURCE, None)
            source, holder = (None, None) if index is None else self._sources[index]
            changed = index is None or message != self._messages[index]
            if message["role"] == "assistant":
                own = source or ModelResponse([])
                sent.append(self._with_reasoning(_response(message, own)) if changed else own)
                continue
            parts: list[Any] = list(self._request_parts(message, source)) if changed else [source]
            if sent and isinstance(sent[-1], ModelRequest):
                parts = [*sent.pop().parts, *parts]
            if parts:
                held = holder if isinstance(holder, ModelRequest) else ModelRequest([])
                sent.append(replace(held, parts=parts))
        # Anthropic and Bedrock cache only when asked to.
        settings = self._request.model_settings or {}
        if not any("cache" in name for name in (*settings, *(self._request.model.settings or ()))):
            settings = {**settings, "cache": True}
        return replace(self._request, messages=sent, model_settings=settings)

    def _with_reasoning(self, ours: ModelResponse) -> ModelResponse:
        """A server that gives its reasoning in DeepSeek's field may want some on every reply."""
        parts = (part for own, _ in self._sources for part in getattr(own, "parts", ()))
        thoughts = (part for part in parts if isinstance(part, ThinkingPart))
        like = next((part for part in thoughts if part.id == DEEPSEEK.reasoning_field), None)
        if like is None or _thinks(ours.parts):
            return ours
        return replace(ours, parts=[replace(like, content=NO_REASONING), *ours.parts])

    def _request_parts(self, message: Json, source: Any) -> Iterator[Any]:
        content = message["content"]
        if message["role"] in ("system", "developer"):
            # Protected text is added to the instructions, which the model is sent anyway.
            said = _message(source)["content"] if source else self._instructions
            if source and (content.startswith(said) or not isinstance(source, SystemPromptPart)):
                yield source
            if added := content.removeprefix(said).strip():
                yield SystemPromptPart(added)
            return
        has_items = isinstance(source, UserPromptPart | ToolReturnPart)
        items = list(_new_items(content, _items(source) if has_items else ()))
        new = items[0] if len(items) == 1 and isinstance(items[0], str) else items
        if message["role"] != "tool":
            yield UserPromptPart(new)
        elif source:
            yield replace(source, content=new, tool_kind=None)
        else:  # it closes an interrupted call
            calls = (p for own, _ in self._sources for p in getattr(own, "parts", ()))
            call_id = message["tool_call_id"]
            name = next(p.tool_name for p in calls if named("tool_call_id", p) == call_id)
            yield ToolReturnPart(name, new, call_id, outcome="interrupted")


class LibraryCapability(AbstractCapability[Any]):
    """Governs each model call, and gives the agent `search_history` and `read_history`.

    The thread is `session_id`, or else the run's `conversation_id`. A run's `user_id` and
    `collection` come from its `deps` or its `metadata`. Other keywords, such as `token_budget`,
    are those of `open_context_governor`.
    """

    def __init__(
        self, library: LibraryOfContext, session_id: str | None = None, **options: Any
    ) -> None:
        super().__init__()
        self._threads = Threads(library, session_id, options)
        self._pending: dict[str | None, tuple[GovernedPrompt, str]] = {}  # by run

    @classmethod
    def get_serialization_name(cls) -> None:
        """An open library cannot be written in an agent's spec."""

    def _governor(self, run: RunContext[Any]) -> LibraryContextGovernor:
        return self._threads.governor(run.conversation_id, run.deps, run.metadata)

    def _tool(self, definition: Json) -> Tool[Any]:
        async def answer(run: RunContext[Any], **arguments: Any) -> Any:
            call = {"id": "call", "function": {"name": definition["name"], "arguments": arguments}}
            return (await self._governor(run).aanswer(call))["content"]

        name, description = definition["name"], definition["description"]
        return Tool.from_schema(answer, name, description, definition["parameters"], takes_ctx=True)

    def get_toolset(self) -> AbstractToolset[Any]:
        def is_offered(run: RunContext[Any], tool: ToolDefinition) -> bool:
            return offers(self._governor(run), tool.name)

        tools = [self._tool(definition) for definition in (*HISTORY_TOOLS, *USER_TOOLS)]
        return FunctionToolset(tools).filtered(is_offered)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        call = _Call(request_context)
        prompt = await self._governor(ctx).agovern(**call.asked())
        self._pending[ctx.run_id] = prompt, call.dialect
        return call.governed(prompt)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        try:
            response: ModelResponse = await handler(request_context)
        finally:
            pending = self._pending.pop(ctx.run_id, None)
        if pending:
            prompt, dialect = pending
            used, is_one_pass = response.usage, not response.native_tool_calls
            cached = used.cache_read_tokens, used.cache_write_tokens
            usage = as_reported(
                used.input_tokens, *cached, used.output_tokens, is_one_pass=is_one_pass
            )
            await self._governor(ctx).arecord_reply(
                prompt, [_message(response)], dialect=dialect, usage=usage
            )
        return response
