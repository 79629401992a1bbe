"""For LangChain's `create_agent` and for LangGraph nodes. Needs the `langchain` extra."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    convert_to_messages,
)
from langchain_core.runnables import Runnable, ensure_config
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.runtime import get_runtime

from library_of_context import GovernedPrompt, LibraryOfContext
from library_of_context.api.governor import LibraryContextGovernor
from library_of_context.dialects import CLAUDE_CHAT, DIALECTS
from library_of_context.dialects.blocks import inner
from library_of_context.dialects.refusals import refusal_in
from library_of_context.integrations.langchain_messages import Conversion, as_chat
from library_of_context.integrations.runs import (
    HISTORY_TOOLS,
    USER_TOOLS,
    Threads,
    model_name,
    named,
    offers,
)
from library_of_context.model.parts import strings
from library_of_context.model.plain import Json

Request = ModelRequest[Any]
Response = ModelResponse[Any]


def _tool_definition(tool: Any) -> Json:
    if isinstance(tool, dict):
        return tool
    deferred = inner(getattr(tool, "extras", None), "defer_loading")
    return convert_to_openai_tool(tool) | ({"defer_loading": True} if deferred else {})


def _output_schemas(wanted: Any) -> list[Json]:
    """The schemas of a structured reply, as tools, so that they are counted."""
    if wanted is None:
        return []
    is_strategy = isinstance(wanted, AutoStrategy | ProviderStrategy | ToolStrategy)
    specs = ToolStrategy(wanted.schema if is_strategy else wanted).schema_specs
    return [DIALECTS["openai"].tool("output", spec.description, spec.json_schema) for spec in specs]


class _Call:
    """One model call, on its way to the governor and back."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._own = [m for m in (request.system_message, *request.messages) if m is not None]
        self._conversion = Conversion(self._own)
        self._is_anthropic = any(c.__name__ == "ChatAnthropic" for c in type(request.model).__mro__)
        self.dialect = CLAUDE_CHAT if self._is_anthropic else "openai"

    def asked(self) -> Json:
        messages = self._conversion.messages
        tools = [_tool_definition(tool) for tool in self._request.tools]
        tools += _output_schemas(self._request.response_format)
        model = model_name(self._request.model)
        return {"messages": messages, "tools": tools, "dialect": self.dialect, "model": model}

    def governed(self, prompt: GovernedPrompt) -> Request:
        sent: list[Any] = list(self._conversion.restored(prompt.messages))
        system = sent.pop(0) if isinstance(sent[0], SystemMessage) else None
        return self._request.override(
            system_message=system, messages=sent, model_settings=self._settings()
        )

    def _settings(self) -> Json:
        """Anthropic caches only when asked to. A caller who places markers knows better."""
        settings = self._request.model_settings
        if not self._is_anthropic:
            return settings
        tools = [getattr(tool, "extras", tool) for tool in self._request.tools]
        given = [getattr(self._request.model, "model_kwargs", None), settings, tools]
        given += [message.content for message in self._own]
        if any("cache_control" in path for path, _, _ in strings(given)):
            return settings
        return {**settings, "cache_control": {"type": "ephemeral"}}

    def outcome(self, response: Response) -> Json:
        replies = [message for message in response.result if isinstance(message, AIMessage)][:1]
        usage = replies[0].usage_metadata if replies else None
        reply = [each for message in replies for each in as_chat(message)]
        return {"reply": reply, "dialect": self.dialect, "usage": usage}


def _refuses_reasoning(error: Exception) -> bool:
    """As in a fork, whose thinking was signed over another thread's requests."""
    return refusal_in(str(error)) == "reasoning"


def _in_a_node(model: BaseChatModel, messages: Sequence[Any], tools: Sequence[Any]) -> Request:
    own: list[Any] = convert_to_messages(messages)
    return ModelRequest(model=model, messages=own, tools=list(tools))


def _bound(request: Request) -> tuple[Runnable[Any, AIMessage], list[BaseMessage]]:
    model, settings = request.model, request.model_settings
    bound = model.bind_tools(request.tools, **settings) if request.tools else model.bind(**settings)
    return bound, [m for m in (request.system_message, *request.messages) if m is not None]


def _reply(response: Response) -> AIMessage:
    (reply,) = (message for message in response.result if isinstance(message, AIMessage))
    return reply


class LibraryMiddleware(AgentMiddleware[Any, Any]):
    """Governs each model call, and gives the agent `search_history` and `read_history`.

    The thread is `session_id`, or else the run's `thread_id`. A run's `user_id` and `collection`
    come from its context or its `configurable`. Other keywords, such as `token_budget`, are those
    of `open_context_governor`.
    """

    def __init__(
        self, library: LibraryOfContext, session_id: str | None = None, **options: Any
    ) -> None:
        self._threads = Threads(library, session_id, options)
        self.tools = [self._tool(definition) for definition in HISTORY_TOOLS]
        self._for_a_user = {each["name"]: self._tool(each) for each in USER_TOOLS}

    def _governor(self) -> LibraryContextGovernor:
        configurable = ensure_config().get("configurable", {})
        try:
            context = getattr(get_runtime(), "context", None)
        except RuntimeError:  # outside a graph
            context = None
        return self._threads.governor(named("thread_id", configurable), context, configurable)

    def _tool(self, definition: Json) -> StructuredTool:
        def answer(**arguments: Any) -> Any:
            call = {"id": "call", "function": {"name": definition["name"], "arguments": arguments}}
            return self._governor().answer(call)["content"]

        return StructuredTool(
            name=definition["name"],
            description=definition["description"],
            args_schema=definition["parameters"],
            func=answer,
        )

    def _offering(self, request: Request) -> Request:
        taken, governor = {named("name", tool) for tool in request.tools}, self._governor()
        more = [t for n, t in self._for_a_user.items() if n not in taken and offers(governor, n)]
        return request.override(tools=[*request.tools, *more]) if more else request

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        ours = None if request.tool else self._for_a_user.get(request.tool_call["name"])
        offered = ours and offers(self._governor(), ours.name)
        return handler(request.override(tool=ours) if offered and ours else request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await self.wrap_tool_call(request, handler)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        return self._call_model(self._offering(request), handler)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        return await self._acall_model(self._offering(request), handler)

    def _call_model(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        governor, call = self._governor(), _Call(request)
        prompt = governor.govern(**call.asked())
        try:
            response = handler(call.governed(prompt))
        except Exception as error:
            if not _refuses_reasoning(error):
                raise
            prompt = governor.govern(**call.asked(), mend="reasoning")
            response = handler(call.governed(prompt))
        governor.record_reply(prompt, **call.outcome(response))
        return response

    async def _acall_model(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        governor, call = self._governor(), _Call(request)
        prompt = await governor.agovern(**call.asked())
        try:
            response = await handler(call.governed(prompt))
        except Exception as error:
            if not _refuses_reasoning(error):
                raise
            prompt = await governor.agovern(**call.asked(), mend="reasoning")
            response = await handler(call.governed(prompt))
        await governor.arecord_reply(prompt, **call.outcome(response))
        return response

    def invoke(
        self, model: BaseChatModel, messages: Sequence[Any], tools: Sequence[Any] = ()
    ) -> AIMessage:
        """A governed model call, for a LangGraph node of your own."""

        def handler(request: Request) -> Response:
            bound, sent = _bound(request)
            return ModelResponse([bound.invoke(sent)])

        return _reply(self._call_model(_in_a_node(model, messages, tools), handler))

    async def ainvoke(
        self, model: BaseChatModel, messages: Sequence[Any], tools: Sequence[Any] = ()
    ) -> AIMessage:
        async def handler(request: Request) -> Response:
            bound, sent = _bound(request)
            return ModelResponse([await bound.ainvoke(sent)])

        return _reply(await self._acall_model(_in_a_node(model, messages, tools), handler))
