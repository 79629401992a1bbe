"""For the OpenAI Agents SDK. Needs the `openai-agents` extra."""

from collections.abc import Awaitable, Callable
from typing import Any

from agents import FunctionTool, Handoff, RunContextWrapper, handoff
from agents.models.openai_responses import Converter
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from library_of_context.governor import LibraryContextGovernor


def input_filter(
    governor: LibraryContextGovernor,
) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
    """For `RunConfig(call_model_input_filter=...)`: it governs each model call of the run."""

    async def governed(data: CallModelData[Any]) -> ModelInputData:
        tools = await data.agent.get_all_tools(RunContextWrapper(data.context))
        handoffs = [h if isinstance(h, Handoff) else handoff(h) for h in data.agent.handoffs]
        prompt = await governor.agovern(
            data.model_data.input,
            dialect="responses",
            system=data.model_data.instructions,
            tools=Converter.convert_tools(tools, handoffs).tools,
        )
        items: list[Any] = prompt.messages
        return ModelInputData(input=items, instructions=prompt.system)

    return governed


def history_tools(governor: LibraryContextGovernor) -> list[FunctionTool]:
    """`search_history` and `read_history`, to add to the agent's tools."""

    async def answer(context: ToolContext[Any], arguments: str) -> Any:
        call = {"call_id": context.tool_call_id, "name": context.tool_name, "arguments": arguments}
        return (await governor.aanswer(call, dialect="responses"))["output"]

    return [
        FunctionTool(
            each["name"], each["description"], each["parameters"], answer, strict_json_schema=False
        )
        for each in governor.history_tools("responses")
    ]
