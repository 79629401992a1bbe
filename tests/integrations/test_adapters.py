"""The adapters, with the real frameworks, against the strict provider."""

import asyncio
import itertools
from dataclasses import dataclass

import agents
import pydantic
import pydantic_ai
import pytest
from anthropic import AsyncAnthropic
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from library_of_context import BudgetError
from library_of_context.integrations.langchain import LibraryMiddleware
from library_of_context.integrations.openai_agents import history_tools, input_filter
from library_of_context.integrations.pydantic_ai import LibraryCapability
from tests.support import dialogue, rules
from tests.support.modes import MODES
from tests.support.provider import Provider, Says

CLAUDE, MANUAL = "claude-sonnet-5", MODES["manual-thinking"]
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


@pytest.fixture
def governor(library):
    governor = library.open_context_governor("depot", token_budget=BUDGET)
    governor.protect("Never open the hatch.")
    return governor


def assert_governed(provider, governor):
    assert not provider.refusals
    assert len(provider.seen) == STEPS + 3
    for seen in provider.seen:
        said = rules.text_of([seen.system, seen.messages])
        assert said.count("Be brief.") == said.count("Never open the hatch.") == 1
    sizes = [seen.tokens for seen in provider.seen]
    assert sizes != sorted(sizes), "a cut"
    assert "K-19" in rules.text_of(provider.seen[STEPS + 1].messages[-1])
    assert sum("K-19" in m.text for m in governor.search("valve")) == 1
    assert sum(m.text == "It is stuck." for m in governor.search("It is stuck")) == 1
    assert governor.search("welcome")[0].text == "You are welcome.", "the last reply"
    assert sum(seen.cached for seen in provider.seen) > 0.3 * sum(sizes), "the cache"


def assert_thinking_lasts_between_cuts(provider):
    """The stand-in has checked each signature."""
    pairs = itertools.pairwise(provider.seen[:STEPS])
    extended = [new for old, new in pairs if new.tokens > old.tokens]
    assert all(rules.blocks(seen.messages[-2])[0]["type"] == "thinking" for seen in extended[-3:])


def langchain_model(provider, name="stand-in", **options):
    if name in (CLAUDE, MANUAL.model):
        provider.rate, provider.mode = 1.55, None if name == CLAUDE else "manual-thinking"
        return ChatAnthropic(model=name, base_url=provider.url, api_key="dummy")
    return ChatOpenAI(model=name, base_url=f"{provider.url}/v1", api_key="dummy", **options)


def converse(graph, awaited, opening=()):
    config = {"configurable": {"thread_id": "depot"}, "recursion_limit": 99}
    with asyncio.Runner() as runner:
        for messages in [*opening, HumanMessage(TASK)], [HumanMessage("Thank you kindly.")]:
            turn = {"messages": messages}
            state = (
                runner.run(graph.ainvoke(turn, config)) if awaited else graph.invoke(turn, config)
            )
    assert len(state["messages"]) == len(opening) + 2 * STEPS + 6, "its own state stays whole"


@pytest.mark.parametrize(
    ("model", "awaited"), [("stand-in", True), (CLAUDE, False), (MANUAL.model, False)]
)
def test_a_langchain_agent_stays_within_budget_and_pages_its_past_in(
    library, governor, provider, model, awaited
):
    agent = create_agent(
        langchain_model(provider, model),
        [read_log],
        system_prompt="Be brief.",
        middleware=[LibraryMiddleware(library, token_budget=BUDGET)],
        checkpointer=InMemorySaver(),
    )
    converse(agent, awaited)
    assert_governed(provider, governor)
    if model == CLAUDE:
        assert_thinking_lasts_between_cuts(provider)


@pytest.mark.parametrize(("model", "awaited"), [("stand-in", False), (CLAUDE, True)])
def test_a_plain_langgraph_node_is_governed_too(library, governor, provider, model, awaited):
    memory, llm = LibraryMiddleware(library, token_budget=BUDGET), langchain_model(provider, model)
    tools = [read_log, *memory.tools]

    def think(state):
        return {"messages": memory.invoke(llm, state["messages"], tools)}

    async def think_awaited(state):
        return {"messages": await memory.ainvoke(llm, state["messages"], tools)}

    graph = StateGraph(MessagesState)
    graph.add_node("think", think_awaited if awaited else think).add_node(ToolNode(tools))
    graph.add_edge(START, "think").add_edge("tools", "think")
    graph.add_conditional_edges("think", tools_condition)
    converse(graph.compile(InMemorySaver()), awaited, [SystemMessage("Be brief.")])
    assert_governed(provider, governor)


def test_a_first_full_request_to_claude_fits_before_any_usage_is_known(library, provider):
    turns = [(HumanMessage(f"Note {n}."), AIMessage(dialogue.filler(100, n))) for n in range(20)]
    messages = [*itertools.chain(*turns), HumanMessage("Go on.")]
    memory = LibraryMiddleware(library, "first", token_budget=BUDGET)
    memory.invoke(langchain_model(provider, CLAUDE), messages)
    assert not provider.refusals


@pytest.mark.parametrize("version", ["responses/v1", "v1"])
@pytest.mark.parametrize("thinking", [10, 2 * BUDGET])
def test_a_long_call_is_shortened_for_langchains_responses_api(
    library, provider, version, thinking
):
    made = dialogue.call("write", text=dialogue.filler(7000))
    provider.model = lambda _: Says("Writing.", [made], dialogue.filler(thinking))
    model = langchain_model(provider, "gpt-5", use_responses_api=True, output_version=version)
    memory, messages = LibraryMiddleware(library, "long", token_budget=BUDGET), [HumanMessage(TASK)]
    messages += [memory.invoke(model, messages), ToolMessage("Written.", tool_call_id=made.id)]
    memory.invoke(model, messages)
    *_, said, calling, _ = provider.seen[-1].messages
    assert not provider.refusals and "paged out" in calling["arguments"]
    assert ("id" in said, "id" in calling) == (thinking == 10,) * 2, "ids go with their reasoning"


def test_langchains_reasoning_content_is_counted(library, provider):
    thought = AIMessage("So.", additional_kwargs={"reasoning_content": dialogue.filler(900)})
    memory = LibraryMiddleware(library, "thought", token_budget=BUDGET)
    memory.invoke(langchain_model(provider), [HumanMessage(TASK), thought, HumanMessage("Go on.")])
    assert library.open_context_governor("thought").status()["last_prompt_tokens"] > 900


def test_langchain_sends_no_citation_of_what_was_paged_out(library, provider):
    def cites(seen):
        return Says(items=[{"role": "assistant", "content": [dialogue.citing(seen.messages)]}])

    provider.model, model, messages = cites, langchain_model(provider, CLAUDE), []
    memory = LibraryMiddleware(library, "cited", token_budget=BUDGET)
    for number in range(12):
        messages.append(HumanMessage([dialogue.document(dialogue.filler(200, number), "A log")]))
        messages.append(memory.invoke(model, messages))
    assert not provider.refusals and "cited_text" in str(provider.seen[1].messages)
    assert str(provider.seen[-1].messages).count("'document'") < 12


def test_langchain_keeps_a_compaction_first_and_a_toolset_on_its_calls(library, provider):
    summary = {"type": "compaction", "content": "Two logs are read.", "signature": "sealed"}
    use = {"type": "tool_use", "id": "c1", "name": "type", "toolset_name": "computer"}
    typed = {"text": dialogue.filler(2 * BUDGET)}
    calling = AIMessage(
        [use | {"input": typed}], tool_calls=[{"id": "c1", "name": "type", "args": typed}]
    )
    messages = [
        AIMessage([summary]),
        HumanMessage(TASK),
        calling,
        ToolMessage("OK", tool_call_id="c1"),
    ]
    memory = LibraryMiddleware(library, "summed", token_budget=BUDGET)
    memory.invoke(langchain_model(provider, CLAUDE), messages)
    assert not provider.refusals and str(provider.seen[0].messages).count("toolset_name") == 2


def test_a_langchain_fork_is_retried_without_thinking_that_we_invalidated(library, provider):
    library.open_context_governor("first").protect("Never open the hatch.")
    provider.model = lambda _: Says("So.", thinking="Hmm.")
    model, messages = langchain_model(provider, CLAUDE), []
    for thread in "first", "fork", "fork":
        messages.append(HumanMessage(f"Note {len(messages)}."))
        messages.append(LibraryMiddleware(library, thread).invoke(model, messages))
    assert (len(provider.refusals), len(provider.seen)) == (1, 4)


def test_govern_takes_langchains_own_messages(governor, provider):
    prompt = governor.govern([SystemMessage("Be brief."), HumanMessage(TASK)])
    reply = langchain_model(provider).invoke(prompt.messages)
    governor.record_reply(prompt, [reply], usage=reply.usage_metadata)
    assert not provider.refusals and "read_log" in governor.search("read_log")[0].text


def test_langchain_middleware_with_no_thread_says_what_to_give(library, provider):
    agent = create_agent(langchain_model(provider), middleware=[LibraryMiddleware(library)])
    with pytest.raises(ValueError, match="thread_id"):
        agent.invoke({"messages": [dialogue.user(TASK)]})


class CountsCalls(agents.AgentHooks):
    started = ended = 0

    async def on_llm_start(self, *_):
        self.started += 1

    async def on_llm_end(self, *_):
        self.ended += 1


@pytest.mark.parametrize(
    ("model", "streamed", "mode"),
    [
        (agents.OpenAIResponsesModel, False, "responses"),
        (agents.OpenAIResponsesModel, True, "responses"),
        (agents.OpenAIResponsesModel, False, "claude-responses"),
        (agents.OpenAIChatCompletionsModel, False, "template"),
        (agents.OpenAIChatCompletionsModel, False, "deepseek"),
    ],
)
def test_an_openai_agent_stays_within_budget_and_pages_its_past_in(
    governor, provider, model, streamed, mode
):
    provider.mode, provider.rate = mode, 1.55 if "claude" in mode else 1
    config = agents.RunConfig(call_model_input_filter=input_filter(governor), tracing_disabled=True)
    hooks = CountsCalls()

    async def converse():
        async with AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="dummy") as client:
            agent = agents.Agent(
                "reader",
                instructions="Be brief.",
                tools=[agents.function_tool(read_log), *history_tools(governor)],
                handoffs=[agents.Agent("fitter")],
                model=model(MODES[mode].model or "stand-in", client),
                hooks=hooks,
            )
            session = agents.SQLiteSession("depot")
            options = {"run_config": config, "max_turns": 50, "session": session}
            for text in TASK, "Thank you kindly.":
                if streamed:
                    run = agents.Runner.run_streamed(agent, text, **options)
                    async for _ in run.stream_events():
                        pass
                else:
                    await agents.Runner.run(agent, text, **options)
            session.close()

    asyncio.run(converse())
    assert_governed(provider, governor)
    assert hooks.started == hooks.ended == STEPS + 3, "the agent's own hooks"


def pydantic_model(provider, kind):
    if kind is AnthropicModel:
        provider.rate = 1.55
        client = AsyncAnthropic(base_url=provider.url, api_key="dummy")
        name = MANUAL.model if provider.mode else CLAUDE
        return kind(name, provider=AnthropicProvider(anthropic_client=client))
    name = MODES[provider.mode].model if provider.mode else "stand-in"
    return kind(name, provider=OpenAIProvider(f"{provider.url}/v1", "dummy"))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        (OpenAIChatModel, None),
        (OpenAIChatModel, "deepseek"),
        (OpenAIResponsesModel, None),
        (AnthropicModel, None),
        (AnthropicModel, "manual-thinking"),
    ],
)
def test_a_pydantic_agent_keeps_its_history_and_sends_what_fits(
    library, governor, provider, kind, mode
):
    provider.mode = mode
    agent = pydantic_ai.Agent(
        pydantic_model(provider, kind),
        instructions="Be brief.",
        tools=[read_log],
        capabilities=[LibraryCapability(library, token_budget=BUDGET)],
    )

    async def converse():
        first = await agent.run(TASK, conversation_id="depot")
        return await agent.run("Thank you kindly.", message_history=first.all_messages())

    history = asyncio.run(converse()).all_messages()
    assert_governed(provider, governor)
    outputs = [p.content for m in history for p in m.parts if p.part_kind == "tool-return"]
    assert outputs[:STEPS] == [read_log(number) for number in range(STEPS)]
    assert "hatch" not in str(history)
    if kind is AnthropicModel and not mode:
        assert_thinking_lasts_between_cuts(provider)


def test_pydantic_media_is_charged_as_media_and_sent_as_it_was(library, provider):
    image = pydantic_ai.BinaryContent(dialogue.png(100, 100, 30_000), media_type="image/png")
    provider.model = lambda _: Says("A quay.")
    library.shelve("The quay was rebuilt in May.")
    capability = LibraryCapability(library, token_budget=BUDGET)
    agent = pydantic_ai.Agent(pydantic_model(provider, OpenAIChatModel), capabilities=[capability])
    asyncio.run(agent.run(["When was this quay rebuilt?", image]))
    sent = str(provider.seen[0].messages)
    assert image.data_uri in sent and "in May" in sent


class Report(pydantic.BaseModel):
    verdict: str = pydantic.Field(description=dialogue.filler(BUDGET, 0))


def report_by_langchain(library, provider, response_format=Report):
    memory = LibraryMiddleware(library, "depot", token_budget=BUDGET)
    model = langchain_model(provider)
    agent = create_agent(model, middleware=[memory], response_format=response_format)
    agent.invoke({"messages": TASK})


def report_by_langchains_provider(library, provider):
    report_by_langchain(library, provider, ProviderStrategy(Report))


def report_by_openai_agent(library, provider):
    client = AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="dummy")
    model = agents.OpenAIResponsesModel("stand-in", client)
    governed = input_filter(library, session_id="depot", token_budget=BUDGET)
    config = agents.RunConfig(call_model_input_filter=governed, tracing_disabled=True)
    agent = agents.Agent("clerk", model=model, output_type=Report)
    asyncio.run(agents.Runner.run(agent, TASK, run_config=config))


@pytest.mark.parametrize(
    "report", [report_by_langchain, report_by_langchains_provider, report_by_openai_agent]
)
def test_the_schema_of_a_structured_reply_counts_against_the_budget(library, provider, report):
    with pytest.raises(BudgetError):
        report(library, provider)
    assert not provider.seen


@dataclass
class Caller:
    session_id: str
    collection: str | None = None
    user_id: int | None = None


def run_langchain(library, provider):
    agent = create_agent(langchain_model(provider), middleware=[LibraryMiddleware(library)])

    async def run(text, caller):
        configurable = {"thread_id": caller.session_id}
        turn = {"messages": [HumanMessage(text)]}
        await agent.ainvoke(turn, {"configurable": configurable}, context=caller)

    return run


def run_langchain_configured(library, provider):
    agent = create_agent(langchain_model(provider), middleware=[LibraryMiddleware(library)])

    async def run(text, caller):
        configurable = {"thread_id": caller.session_id, **vars(caller)}
        await agent.ainvoke({"messages": [HumanMessage(text)]}, {"configurable": configurable})

    return run


def run_openai_agent(library, provider):
    client = AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="dummy")
    model = agents.OpenAIResponsesModel("stand-in", client)
    agent = agents.Agent("reader", tools=history_tools(library), model=model)
    config = agents.RunConfig(call_model_input_filter=input_filter(library), tracing_disabled=True)
    return lambda text, caller: agents.Runner.run(agent, text, context=caller, run_config=config)


def run_pydantic(library, provider):
    model = pydantic_model(provider, OpenAIChatModel)
    agent = pydantic_ai.Agent(model, deps_type=Caller, capabilities=[LibraryCapability(library)])
    return lambda text, caller: agent.run(text, deps=caller, conversation_id=caller.session_id)


every_framework = pytest.mark.parametrize(
    "framework", [run_langchain, run_langchain_configured, run_openai_agent, run_pydantic]
)


@every_framework
def test_one_agent_serves_tenants_at_once_and_keeps_them_apart(library, provider, framework):
    provider.model = lambda seen: Says("Noted " + rules.text_of(seen.messages).split()[-1])
    run, codes = framework(library, provider), {"north": "1111", "south": "2222"}

    async def serve():
        turns = (run(f"The locker code is {codes[name]}", Caller("main", name)) for name in codes)
        await asyncio.gather(*turns)

    asyncio.run(serve())
    for name, code in codes.items():
        found = library.open_context_governor("main", collection=name).search("locker code noted")
        assert sorted(match.text for match in found) == [
            f"Noted {code}",
            f"The locker code is {code}",
        ]


@every_framework
def test_a_run_recalls_its_own_users_other_threads_and_no_one_elses(library, provider, framework):
    provider.model = lambda seen: Says("Noted.")
    run = framework(library, provider)

    async def serve():
        for user, code in (1, "4471"), (2, "9035"):
            await run(f"My locker code is {code}.", Caller(f"first of {user}", "gym", user))
        await run("What is my locker code?", Caller("second of 1", "gym", 1))

    asyncio.run(serve())
    said = rules.text_of(provider.seen[-1].messages)
    assert "4471" in said and "9035" not in said


@every_framework
def test_only_a_run_with_a_user_can_keep_a_note(library, provider, framework):
    script = iter([Says("Hello."), Says(calls=[dialogue.call("remember", text="Is vegan.")])])
    provider.model = lambda seen: next(script, Says("Noted."))
    run = framework(library, provider)

    async def serve():
        await run("Hello.", Caller("alone"))
        await run("I am vegan.", Caller("known", user_id=7))

    asyncio.run(serve())
    assert ["'remember'" in str(seen.tools) for seen in provider.seen] == [False, True, True]
    assert [note.text for note in library.user("7").notes()] == ["Is vegan."]


@every_framework
def test_the_model_can_hide_what_a_user_asks_it_to_forget(library, provider, framework):
    library.open_context_governor("earlier", user_id="7").record("user", "I take warfarin.")
    (told,) = library.user("7").memories()
    script = iter([Says(calls=[dialogue.call("forget", id=told.id)])])
    provider.model = lambda seen: next(script, Says("Done."))
    asyncio.run(framework(library, provider)("Forget my medicine.", Caller("later", user_id=7)))
    assert told in library.user("7").memories(hidden=True)


@every_framework
@pytest.mark.parametrize("field", ["collection", "user_id"])
def test_an_object_that_has_no_text_is_no_id(library, provider, framework, field):
    """Its `str` is an address, which changes with each run and may later be someone else's."""
    run = framework(library, provider)
    with pytest.raises(ValueError, match=f"`{field}` is an object"):
        asyncio.run(run("Hello.", Caller("main", **{field: object()})))
    assert not provider.seen
