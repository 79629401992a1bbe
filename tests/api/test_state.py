"""What carries state is in every request, and what is open or lapsed stays so, across cuts."""

import base64
import itertools
import json

import pytest

from tests.support import rules
from tests.support.dialogue import call, filler, png, reply, results, step, user
from tests.support.threads import shown

BUDGET = 4000
RUN = {"type": "function", "name": "run", "parameters": {"type": "object"}}
TOOLS = {"type": "additional_tools", "role": "developer", "tools": [RUN]}


def govern(library, messages, dialect, budget=BUDGET, user_id=None):
    thread = library.open_context_governor("t", token_budget=budget, user_id=user_id)
    prompt = thread.govern(messages, dialect=dialect)
    rules.accept(prompt, dialect)
    return prompt


def through_cuts(library, messages, dialect, more=lambda number: [], user_id=None):
    """Each request of a loop that is cut at least twice."""
    prompts = []
    for number in range(30):
        messages += [*more(number), *step(dialect, filler(400, number), command=f"check {number}")]
        prompts.append(govern(library, messages, dialect, user_id=user_id))
    assert sum(bool(prompt.account["cut"]) for prompt in prompts) >= 2
    return prompts


def holds(prompt, value):
    return json.dumps(value) in json.dumps(prompt.messages)


def system(*blocks, **fields):
    return {"role": "system", "content": list(blocks), **fields}


def text(words):
    return {"type": "text", "text": words}


def test_codex_keeps_its_tools_instructions_environment_and_task(library):
    sealed = {"type": "encrypted_content", "encrypted_content": "Count the pallets."}
    task = {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": [sealed]}
    rules_ = {"role": "developer", "content": "You are a careful agent."}
    place = "<environment_context><cwd>/depot</cwd></environment_context>"
    inherited = [user("Audit the depots."), *step("responses", "ok"), user("Go on.")]
    messages = [TOOLS, rules_, user(place), *inherited, task]
    for prompt in through_cuts(library, messages, "responses"):
        assert prompt.messages[:2] == [TOOLS, rules_]
        assert place in shown(prompt) and holds(prompt, sealed)


SAW = {"type": "tool_reference", "name": "saw"}
LOADED = {"type": "tool_search_output", "execution": "server", "tools": [{**RUN, "name": "saw"}]}
STATE = [
    ("responses", {"type": "configuration_update", "reasoning": {"effort": "high"}}),
    ("responses", LOADED),
    ("responses", {"type": "compaction", "encrypted_content": "sealed"}),
    ("responses", {"type": "mcp_list_tools", "id": "l", "server_label": "yard", "tools": []}),
    ("responses", {"type": "hologram", "depth": 3}),
    ("anthropic", {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}),
    ("anthropic", system({"type": "tool_addition", "tool": SAW})),
    ("anthropic", system({"type": "tool_removal", "tool": SAW})),
    ("anthropic", {"role": "system", "output_config": {"effort": "low"}}),
    ("anthropic", system(text("The sandbox is read-only."))),
    ("bedrock", system({"toolAddition": {"tool": {"name": "saw"}}})),
    ("gemini", {"role": "user", "parts": [{"hologram": {"depth": 3}}]}),
]


@pytest.mark.parametrize(("dialect", "item"), STATE)
def test_state_from_the_middle_of_a_thread_stays_in_force(library, dialect, item):
    messages = [user("Audit it.", dialect), *step(dialect, filler(400)), item]
    for prompt in through_cuts(library, messages, dialect):
        assert holds(prompt, item.get("parts", [item])[0])


def test_a_cut_leaves_bedrocks_turns_alternating(library):
    messages = [user("Note 0.", "bedrock")]
    for number in range(1, 9):
        messages += [*reply("bedrock", filler(300, number)), user(f"Note {number}.", "bedrock")]
    for prompt in through_cuts(library, messages, "bedrock"):
        assert all(a["role"] != b["role"] for a, b in itertools.pairwise(prompt.messages))


def test_a_superseded_setting_goes_and_the_newest_stays(library):
    def more(number):
        return [{"type": "configuration_update", "reasoning": {"effort": f"e{number}"}}]

    last = through_cuts(library, [user("Go.")], "responses", lambda n: more(n) * (n < 20))[-1]
    assert holds(last, "e19") and not holds(last, "e3")


def test_an_instruction_that_has_lapsed_does_not_come_back(library):
    once = system(text("Check in French this once."), clear_at="next_user_message")
    prompts = through_cuts(library, [user("Check it all."), once], "anthropic")
    for prompt in prompts:
        assert "French" not in shown(prompt) or once in prompt.messages


def test_an_unknown_item_at_every_step_does_not_stop_a_long_thread(library):
    def tick(number):
        return [{"type": "tick", "number": number, "note": filler(200, number)}]

    mood = {"type": "mood", "value": "calm"}
    last = through_cuts(library, [user("Go."), mood], "responses", tick)[-1]
    assert holds(last, mood) and holds(last, tick(29)[0]) and not holds(last, tick(5)[0])
    assert any("unknown" in absence["reason"] for absence in last.account["paged_out"])


@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
def test_a_call_that_is_answered_after_other_steps_is_sent_as_it_came(library, dialect):
    made = call("build")
    opened, (final,) = reply(dialect, calls=[made]), results(dialect, {made.id: "Built."})
    if dialect == "responses":
        opened[0]["async"] = True
    else:
        opened += results(dialect, {made.id: "Started."})
        opened[1]["content"][0]["status"] = "running"
    messages = [user("Build it."), *step(dialect, "ok"), *opened]
    for prompt in through_cuts(library, messages, dialect):
        assert all(holds(prompt, each) for each in opened) and "interrupted" not in shown(prompt)
    messages += [*reply(dialect, "Waiting."), final]
    assert govern(library, messages, dialect).messages[-1] == final
    through_cuts(library, messages, dialect)


def program(dialect, rows):
    """A program that the provider runs, and a call that it makes with its result."""
    made = call("query")
    (calling,), (result,) = reply(dialect, calls=[made]), results(dialect, {made.id: rows})
    if dialect == "responses":
        start = {"type": "program", "id": "p", "call_id": "p1", "code": "q()", "fingerprint": "f"}
        return [start], [calling | {"caller": {"type": "program", "caller_id": "p1"}}, result]
    start = {"type": "server_tool_use", "id": "p1", "name": "code_execution", "input": {}}
    calling["content"][0]["caller"] = {"type": "code_execution_20250825", "tool_id": "p1"}
    first = reply(dialect, calls=[call()])[0]["content"][0]
    opening = {"role": "assistant", "content": [start, first]}
    return [opening, *results(dialect, {first["id"]: "ok"})], [calling, result]


@pytest.mark.parametrize("budget", [4000, 24_000])
@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
def test_a_result_for_running_code_is_whole_and_its_caller_stays(library, dialect, budget):
    start, made = program(dialect, json.dumps([{"id": n, "qty": 7} for n in range(900)]))
    steps = [item for n in range(40) for item in step(dialect, filler(400, n))]
    thread = library.open_context_governor("t", token_budget=budget)
    prompt = thread.govern([user("Sum them."), *start, *steps, *made], dialect=dialect)
    rules.CHECKS[dialect](prompt.messages)
    assert prompt.messages[-2:] == made and prompt.token_count <= budget


def picture(dialect, number):
    data = png(32, 32, number)
    if dialect == "bedrock":
        return {"image": {"format": "png", "source": {"bytes": data}}}
    return {"type": "image", "source": {"type": "base64", "data": base64.b64encode(data).decode()}}


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(("dialect", "number"), [("anthropic", 110), ("bedrock", 25)])
def test_no_request_has_more_images_than_the_provider_takes(library, dialect, number, at_once):
    pictures = [picture(dialect, n) for n in range(number)]
    turns = [user([each]) for each in pictures]
    messages = [m for turn in turns for m in (*reply(dialect, "Seen."), turn)][1:]
    prompt = govern(library, [user(pictures)] if at_once else messages, dialect, budget=100_000)
    assert pictures[-1] in prompt.messages[-1]["content"]


SUMMARY = {"type": "compaction", "content": "Two depots are done.", "signature": "sealed"}
OPENINGS = {
    "a turn of its own": [{"role": "assistant", "content": [SUMMARY]}, user("Where is the fuse?")],
    "the user's first block": [user([SUMMARY, text("Where is the fuse?")])],
    "before a kept step": [{"role": "assistant", "content": [SUMMARY]}, *step("anthropic", "Ok.")],
    "in the middle": [
        user("Audit it."),
        {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]},
        user("Where is the fuse?"),
    ],
}


@pytest.mark.parametrize("opening", OPENINGS.values(), ids=OPENINGS)
def test_what_we_add_comes_after_anthropics_compaction_block(library, opening):
    library.user("ann").remember("Is left-handed.")
    library.shelve("The fuse is in the red drawer.")
    library.open_context_governor("earlier", user_id="ann").prepare("I keep a spare in my van.")
    library.open_context_governor("t", user_id="ann").protect("Mind the step.")
    messages = [*opening]
    prompts = [
        govern(library, messages, "anthropic", user_id="ann"),
        *through_cuts(library, messages, "anthropic", user_id="ann"),
    ]
    for prompt in prompts:
        before, _, after = json.dumps(prompt.messages).partition('"compaction"')
        assert "left-handed" in after and "<" not in before
    assert "red drawer" in shown(prompts[0]) or "fuse" not in str(opening)


@pytest.mark.parametrize(("dialect", "megabytes"), [("anthropic", 32), ("bedrock", 20)])
def test_no_request_has_more_bytes_than_the_provider_takes(library, dialect, megabytes):
    messages = [user("Watch the screen.", dialect)]
    for number in range(megabytes // 4 + 1):  # each takes four as base64
        messages += step(dialect, "")
        (block,), screen = messages[-1]["content"], picture(dialect, 3_000_000 + number)
        block.get("toolResult", block)["content"] = [screen]
    prompt = govern(library, messages, dialect, budget=100_000)
    sent = json.dumps(prompt.messages, default=lambda data: base64.b64encode(data).decode())
    assert 4e6 < len(sent) < megabytes * 1e6 and prompt.messages[-1] == messages[-1]
