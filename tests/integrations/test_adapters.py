"""The adapters, with the real frameworks, against the strict provider."""

import asyncio

import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
)
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai import AsyncOpenAI

from library_of_context.integrations.langchain import LibraryMiddleware
from library_of_context.integrations.openai_agents import history_tools, input_filter
from tests.support import dialogue, rules
from tests.support.provider import Provider, Says

BUDGET, STEPS = 3000, 16
TASK = "Read the depot logs."


def read_log(number: int) -> str:
    """Read one log."""
    return dialogue.filler(400, number) + "valve K-19 is stuck" * (number == 1)


@pytest.fixture
def provider():
    script = [
        Says(calls=[dialogue.call("read_log", number=n)], thinking="Next.") for n in range(STEPS)
    ]
    script += [Says(calls=[dialogue.call("search_history", subject="valve")]), Says("It is stuck.")]
    steps = iter(script)
    with Provider(lambda _: next(steps, Says("You are welcome.")), window=BUDGET) as provider:
        yield provider


def assert_governed(provider, governor):
    assert not provider.refusals
    assert len(provider.seen) == STEPS + 3
    for seen in provider.seen:
        said = rules.text_of([seen.system, seen.messages])
        assert said.count("Be brief.") == said.count("Never open the hatch.") == 1
    assert "<paged_out>" in rules.text_of(provider.seen[STEPS].messages)
    assert "K-19" in rules.text_of(provider.seen[STEPS + 1].messages[-1])
    assert sum("K-19" in m.text for m in governor.search("valve")) == 1
    assert sum(m.text == "It is stuck." for m in governor.search("It is stuck")) == 1


def langchain_agent(provider, middleware):
    model = ChatOpenAI(model="stand-in", base_url=f"{provider.url}/v1", api_key="dummy")
    return create_agent(
        model,
        [read_log],
        system_prompt="Be brief.",
        middleware=[middleware],
        checkpointer=InMemorySaver(),
    )


@pytest.mark.parametrize("awaited", [False, True])
def test_a_langchain_agent_stays_within_budget_and_pages_its_past_in(library, provider, awaited):
    governor = library.open_context_governor("depot")
    governor.protect("Never open the hatch.")
    agent = langchain_agent(provider, LibraryMiddleware(library, token_budget=BUDGET))
    config = {"configurable": {"thread_id": "depot"}}
    with asyncio.Runner() as runner:
        for text in TASK, "Thank you kindly.":
            turn = {"messages": [dialogue.user(text)]}
            state = (
                runner.run(agent.ainvoke(turn, config)) if awaited else agent.invoke(turn, config)
            )
    assert_governed(provider, governor)
    assert len(state["messages"]) == 2 * STEPS + 6, "the agent's own state stays whole"
    assert governor.search("welcome")[0].text == "You are welcome."


def test_langchain_middleware_with_no_thread_says_what_to_give(library, provider):
    model = ChatOpenAI(model="stand-in", base_url=f"{provider.url}/v1", api_key="dummy")
    agent = create_agent(model, middleware=[LibraryMiddleware(library)])
    with pytest.raises(ValueError, match="thread_id"):
        agent.invoke({"messages": [dialogue.user(TASK)]})


@pytest.mark.parametrize(
    ("model", "streamed"),
    [
        (OpenAIResponsesModel, False),
        (OpenAIResponsesModel, True),
        (OpenAIChatCompletionsModel, False),
    ],
)
def test_an_openai_agent_stays_within_budget_and_pages_its_past_in(
    library, provider, model, streamed
):
    governor = library.open_context_governor("depot", token_budget=BUDGET)
    governor.protect("Never open the hatch.")
    config = RunConfig(call_model_input_filter=input_filter(governor), tracing_disabled=True)

    async def converse():
        async with AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="dummy") as client:
            agent = Agent(
                "reader",
                instructions="Be brief.",
                tools=[function_tool(read_log), *history_tools(governor)],
                handoffs=[Agent("fitter")],
                model=model("stand-in", client),
            )
            options = {"run_config": config, "max_turns": 50, "session": SQLiteSession("depot")}
            for text in TASK, "Thank you kindly.":
                if streamed:
                    async for _ in Runner.run_streamed(agent, text, **options).stream_events():
                        pass
                else:
                    await Runner.run(agent, text, **options)
            options["session"].close()

    asyncio.run(converse())
    assert_governed(provider, governor)
