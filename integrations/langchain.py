"""Middleware for `create_agent` of LangChain and LangGraph. Needs the `langchain` extra."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from library_of_context import GovernedPrompt, LibraryOfContext
from library_of_context.core import history_tools
from library_of_context.core.dialects import DIALECTS
from library_of_context.core.errors import InputError
from library_of_context.core.plain import Json, encode
from library_of_context.governor import LibraryContextGovernor

Request = ModelRequest[Any]
Response = ModelResponse[Any]


def _transcript(request: Request) -> list[tuple[Json, BaseMessage]]:
    """Each message in the Chat Completions dialect, with the one that it was made from."""
    messages = filter(None, (request.system_message, *request.messages))
    return [(each, m) for m in messages for each in convert_to_openai_messages([m])]


def _asked(request: Request) -> Json:
    tools = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in request.tools]
    return {"messages": [each for each, _ in _transcript(request)], "tools": tools}


def _unsigned(message: BaseMessage) -> BaseMessage:
    """Signed thinking is void once anything before it has changed."""
    if isinstance(message.content, str):
        return message
    kept = [b for b in message.content if isinstance(b, str) or not b["type"].endswith("thinking")]
    return message.model_copy(update={"content": kept})


def _governed(request: Request, prompt: GovernedPrompt) -> Request:
    """A message that is sent unchanged stays the caller's own, with its provider's fields."""
    transcript = _transcript(request)
    given = {encode(each): m for each, m in transcript if isinstance(m, AIMessage)}
    sent: list[Any] = [
        given.get(encode(each)) or convert_to_messages([each])[0] for each in prompt.messages
    ]
    if prompt.messages != [each for each, _ in transcript]:
        sent = [_unsigned(message) for message in sent]
    system = sent.pop(0) if isinstance(sent[0], SystemMessage) else None
    return request.override(system_message=system, messages=sent)


def _outcome(response: Response) -> tuple[int | None, str]:
    """The input tokens, and the text of a last reply: no later transcript is sure to hold it."""
    reply = response.result[0]
    if not isinstance(reply, AIMessage):
        return None, ""
    usage = reply.usage_metadata
    return usage["input_tokens"] if usage else None, "" if reply.tool_calls else reply.text


class LibraryMiddleware(AgentMiddleware[Any, Any]):
    """Governs each model call, and gives the agent `search_history` and `read_history`.

    The thread is `session_id`, or else the run's `thread_id`. Other keywords, such as
    `token_budget`, are those of `open_context_governor`.
    """

    def __init__(
        self, library: LibraryOfContext, session_id: str | None = None, **options: Any
    ) -> None:
        self._library, self._session_id, self._options = library, session_id, options
        definitions = history_tools.definitions(DIALECTS["responses"])
        self.tools = [self._tool(definition) for definition in definitions]

    def _governor(self) -> LibraryContextGovernor:
        name = self._session_id or get_config().get("configurable", {}).get("thread_id")
        if name is None:
            raise InputError("Give LibraryMiddleware a `session_id`, or the run a `thread_id`.")
        return self._library.open_context_governor(str(name), **self._options)

    def _tool(self, definition: Json) -> StructuredTool:
        def answer(**arguments: Any) -> Any:
            call = {"id": "call", "function": {"name": definition["name"], "arguments": arguments}}
            return self._governor().answer(call)["content"]

        name, description, schema = map(
            definition.__getitem__, ("name", "description", "parameters")
        )
        return StructuredTool(name=name, description=description, args_schema=schema, func=answer)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        governor = self._governor()
        response = handler(_governed(request, governor.govern(**_asked(request))))
        tokens, reply = _outcome(response)
        if tokens:
            governor.report_usage(tokens)
        if reply.strip():
            governor.commit(reply)
        return response

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        governor = self._governor()
        response = await handler(_governed(request, await governor.agovern(**_asked(request))))
        tokens, reply = _outcome(response)
        if tokens:
            await governor.areport_usage(tokens)
        if reply.strip():
            await governor.acommit(reply)
        return response
