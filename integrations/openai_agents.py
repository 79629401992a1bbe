"""For the OpenAI Agents SDK. Needs the `openai-agents` extra."""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any

from agents import (
    AgentHooks,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    ModelResponse,
    RunContextWrapper,
    handoff,
)
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.models.openai_responses import Converter
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from library_of_context import GovernedPrompt, LibraryOfContext
from library_of_context.api.governor import LibraryContextGovernor
from library_of_context.dialects import DIALECTS, for_model
from library_of_context.dialects.chat import NO_REASONING
from library_of_context.dialects.responses import is_one_pass
from library_of_context.dialects.usage import as_reported
from library_of_context.integrations.runs import (
    HISTORY_TOOLS,
    USER_TOOLS,
    Threads,
    model_name,
    named,
    offers,
)
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json

_RESPONSES = DIALECTS["responses"]
Source = LibraryContextGovernor | LibraryOfContext
# The governed call that this task is waiting on.
_pending: ContextVar[list[tuple[LibraryContextGovernor, GovernedPrompt]]] = ContextVar("pending")


class _StoresReply(AgentHooks[Any]):
    """An input filter never sees a reply, so it puts these around the agent's own hooks.

    They hold no state, and do nothing in a run that is not governed.
    """

    def __init__(self, own: Any) -> None:
        self.own = own or AgentHooks()
        for name in dir(AgentHooks):
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(self.own, name))

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Any, response: ModelResponse
    ) -> None:
        if pending := _pending.get([]):
            governor, prompt = pending.pop()
            items: list[Any] = response.to_input_items()
            used, cached = response.usage, response.usage.input_tokens_details
            written = getattr(cached, "cache_write_tokens", None) or 0
            counts = used.input_tokens, cached.cached_tokens or 0, written, used.output_tokens
            usage = as_reported(*counts, is_one_pass=is_one_pass(items))
            await governor.arecord_reply(prompt, items, dialect="responses", usage=usage)
        await self.own.on_llm_end(context, agent, response)


def _governors(source: Source, options: dict[str, Any]) -> Callable[[Any], LibraryContextGovernor]:
    """A function from a run's context to its governor."""
    if isinstance(source, LibraryContextGovernor):
        if options:
            raise InputError("A governor has its options already. Pass the library to give others.")
        return lambda _: source
    threads = Threads(source, options.pop("session_id", None), options)
    return lambda context: threads.governor(named("session_id", context), context)


def _output_schemas(wanted: Any) -> list[Json]:
    """The schema of a structured reply, as a tool, so that it is counted."""
    output = wanted if isinstance(wanted, AgentOutputSchemaBase) else AgentOutputSchema(wanted)
    if output.is_plain_text():
        return []
    return [_RESPONSES.tool("output", "", output.json_schema())]


def _with_reasoning(items: list[Json], given: list[Any]) -> Iterator[Json]:
    """DeepSeek wants reasoning on every reply, and the SDK takes that from the item before it."""
    is_wanted = for_model(_RESPONSES, None, given).family.reasoning_field
    last_role = None
    for item in items:
        role = _RESPONSES.read(item)[0] if is_wanted else None
        if role == "assistant" != last_role and item.get("type") != "reasoning":
            summary = [{"type": "summary_text", "text": NO_REASONING}]
            yield {"type": "reasoning", "id": FAKE_RESPONSES_ID, "summary": summary}
        if role == "assistant" and isinstance(text := item.get("content"), str):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {**item, "type": "message", "id": FAKE_RESPONSES_ID, "content": content}
        last_role = role
        yield item


def input_filter(
    governor: Source, **options: Any
) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
    """For `RunConfig(call_model_input_filter=...)`: it governs each model call of the run.

    Given the library in place of a governor, it takes `session_id`, `user_id` and `collection`
    from each run's context. `options` are then those of `open_context_governor`.
    """
    governor_of = _governors(governor, options)

    async def governed(data: CallModelData[Any]) -> ModelInputData:
        agent, thread = data.agent, governor_of(data.context)
        tools = await agent.get_all_tools(RunContextWrapper(data.context))
        handoffs = [h if isinstance(h, Handoff) else handoff(h) for h in agent.handoffs]
        definitions = Converter.convert_tools(tools, handoffs).tools
        prompt = await thread.agovern(
            data.model_data.input,
            dialect="responses",
            system=data.model_data.instructions,
            tools=[*definitions, *_output_schemas(agent.output_type)],
            model=model_name(agent.model),
        )
        if not isinstance(agent.hooks, _StoresReply):
            agent.hooks = _StoresReply(agent.hooks)
        _pending.set([(thread, prompt)])
        items: list[Any] = list(_with_reasoning(prompt.messages, data.model_data.input))
        return ModelInputData(input=items, instructions=prompt.system)

    return governed


def history_tools(governor: Source, **options: Any) -> list[FunctionTool]:
    """`search_history`, `read_history` and, in a run with a user, `remember` and `forget`.

    Give this what you gave `input_filter`.
    """
    governor_of = _governors(governor, options)

    async def answer(context: ToolContext[Any], arguments: str) -> Any:
        call = {"call_id": context.tool_call_id, "name": context.tool_name, "arguments": arguments}
        output = (await governor_of(context.context).aanswer(call, dialect="responses"))["output"]
        if isinstance(output, str):
            return output
        return [block | {"type": block["type"].removeprefix("input_")} for block in output]

    def tool(definition: Json, is_enabled: Any = True) -> FunctionTool:
        name, description, schema = (
            definition[key] for key in ("name", "description", "parameters")
        )
        return FunctionTool(
            name, description, schema, answer, strict_json_schema=False, is_enabled=is_enabled
        )

    def if_offered(definition: Json) -> FunctionTool:
        def is_enabled(context: RunContextWrapper[Any], agent: Any) -> bool:
            is_only = sum(each.name == definition["name"] for each in agent.tools) == 1
            return is_only and offers(governor_of(context.context), definition["name"])

        return tool(definition, is_enabled)

    return [*map(tool, HISTORY_TOOLS), *map(if_offered, USER_TOOLS)]
