"""What the proxy does for a coding agent: secrets, the host's own questions, and reading back."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integrations.samples import TOKEN
from tests.protocols.test_proxy import TOOL, daemon, events, provider, running, send
from tests.support import rules
from tests.support.dialogue import call, filler, reply, step, user
from tests.support.programs import eventually, stored_bytes
from tests.support.provider import Says

__all__ = ["daemon", "provider", "running"]
TASK = "Audit the depots, and never touch the north gate."
QUESTION = "Your task is to create a detailed summary of the conversation so far, in full."


def claude_sends(daemon, session, messages, **headers):
    body = {"messages": messages, "tools": [TOOL], "system": f"Deploy with {TOKEN}."}
    response = send(daemon, "/v1/messages", body, x_claude_code_session_id=session, **headers)
    assert response.status == 200, response.value
    return response


def mcp(daemon, tool, meta, **arguments):
    params = {"name": f"library_context_{tool}", "arguments": arguments, "_meta": meta}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Accept": "application/json, text/event-stream"}
    return daemon.request("POST", "/mcp", message, headers).value["result"]


def test_a_secret_goes_upstream_as_it_came_and_to_no_file(daemon, provider):
    provider.model = lambda seen: Says(f"I will use {TOKEN}.")
    messages = [user(f"Use {TOKEN}."), *step("anthropic", "DB_PASSWORD=swordfish", key=TOKEN)]
    for stored in 4, 6:
        answer = claude_sends(daemon, "secret", messages).value["content"]
        assert provider.seen[-1].messages == messages
        eventually(lambda stored=stored: events(daemon, "secret") == stored)  # and none twice
        messages += [{"role": "assistant", "content": answer}, user("Go on.")]
    (match,) = daemon.post("/context/search", session_id="secret", subject="DB_PASSWORD")["matches"]
    assert match["text"] == "DB_PASSWORD=[redacted]"
    on_disk = stored_bytes(daemon.database).lower()
    assert TOKEN[4:].lower().encode() not in on_disk and b"swordfish" not in on_disk


@pytest.mark.parametrize("label", ["compaction", "auxiliary", None])
def test_a_hosts_question_about_the_thread_fits_and_is_not_stored(daemon, provider, label):
    provider.window, session = 4000, f"question-{label}"
    steps = [m for n in range(12) for m in step("anthropic", filler(600, n), command=f"cat {n}")]
    messages, budget = [user(TASK), *steps], {"X_Library_Budget": "4000"}
    answer = claude_sends(daemon, session, messages, **budget).value["content"]
    eventually(lambda: events(daemon, session) == len(messages) + 1)
    question = user(QUESTION + filler(300))
    asking = [*messages, {"role": "assistant", "content": answer}, question]
    claude_sends(daemon, session, asking, x_claude_code_request_class=label, **budget)
    sent = provider.seen[-1].messages
    assert TASK in rules.text_of(sent) and sent[-1] == question
    assert (provider.seen[-1].tokens > 2000) == (label != "auxiliary"), "a summary gets more"
    assert events(daemon, session) == len(messages) + 1


def test_a_summary_question_is_taken_off_the_message_that_it_was_added_to(daemon, provider):
    *before, results = [user(TASK), *step("anthropic", "Nine pallets.", command="ls")]
    asking = results | {"content": [*results["content"], {"type": "text", "text": QUESTION}]}
    claude_sends(daemon, "joined", [*before, asking], x_claude_code_request_class="compaction")
    assert QUESTION in rules.text_of(provider.seen[-1].messages)
    metadata = json.dumps({"request_kind": "compaction"})
    body = {"input": [user(TASK), *reply("responses", "Done."), user("Hand over in full.")]}
    send(daemon, "/v1/responses", body, thread_id="handover", x_codex_turn_metadata=metadata)
    body["input"][-1] = trigger = {"type": "compaction_trigger"}
    send(daemon, "/v1/responses", body, thread_id="handover", x_codex_turn_metadata=metadata)
    assert provider.seen[-1].messages[-1] == trigger
    assert [events(daemon, name) for name in ("joined", "handover")] == [3, 2]
    assert b" in full." not in stored_bytes(daemon.database)


def test_a_side_call_and_a_count_carry_nothing_that_was_forgotten(daemon, provider):
    messages = [user("My pin is 4471."), *reply("anthropic", "Noted."), user("Go on.")]
    claude_sends(daemon, "pin", messages)
    (match,) = daemon.post("/context/search", session_id="pin", subject="4471")["matches"]
    daemon.post("/context/forget", session_id="pin", event_id=match["event_id"])
    host = {"x_claude_code_session_id": "pin"}
    send(daemon, "/v1/messages/count_tokens", {"messages": messages}, **host)
    claude_sends(daemon, "pin", messages, x_claude_code_request_class="auxiliary")
    assert ["4471" in str(seen.body) for seen in provider.seen] == [True, False, False]


@pytest.mark.parametrize("given", [{}, {"session_id": "family"}])
def test_a_subagent_searches_its_own_past_with_no_session_id(daemon, provider, given):
    claude_sends(daemon, "family", [user("The parent's word is nougat.")])
    provider.model = lambda seen: Says(calls=[made])
    made = call("mcp__history__library_context_search", subject="word")
    with ThreadPoolExecutor() as pool:  # Claude Code makes the call before the reply has ended
        meta = {"claudecode/toolUseId": made.id}
        result = pool.submit(mcp, daemon, "search", meta, subject="word", **given)
        task = [user("The subagent's word is marzipan.")]
        claude_sends(daemon, "family", task, x_claude_code_agent_id=made.id)
    assert not result.result()["isError"], result.result()
    (match,) = result.result()["structuredContent"]["matches"]
    assert "marzipan" in match["text"]
    by_codex = {"threadId": f"family/{made.id}", "sessionId": "family"}
    page = mcp(daemon, "read", by_codex, event_id=match["event_id"], **given)["structuredContent"]
    assert page["text"] == match["text"]
    assert "Give `session_id`" in str(mcp(daemon, "read", {}, event_id=match["event_id"]))


def test_a_user_is_remembered_from_thread_to_thread_and_by_nobody_else(daemon, provider):
    def says(session, text, user_id):
        headers = {"X_Library_Session": session, "X_Library_User": user_id}
        return send(daemon, "/v1/chat/completions", {"messages": [user(text)]}, **headers)

    says("ann-1", "The allotment padlock opens with 5821.", "ann")
    for session, user_id in ("ann-2", "ann"), ("bob-1", "bob"):
        says(session, "What opens the allotment padlock?", user_id)
    assert ["5821" in str(seen.body) for seen in provider.seen[1:]] == [True, False]
    assert says("ann-1", "Hello.", "bob").status == 400


@pytest.mark.parametrize(
    "summary",
    [
        {"type": "compaction", "encrypted_content": "sealed"},
        user("Another language model started to solve this problem and produced a summary: ..."),
    ],
)
def test_the_prompts_that_codex_keeps_through_a_compaction_are_stored_once(library, summary):
    thread, prompts = library.open_context_governor("s"), [user("Count pallets."), user("Again.")]
    steps = [step("responses", f"{word} pallets") for word in ("Nine", "Ten")]
    thread.govern([prompts[0], *steps[0], prompts[1], *steps[1]], dialect="responses")
    before = thread.status()["watermarks"]["recorded_through"]
    prompt = thread.govern([*prompts, summary, user("Again.")], dialect="responses")
    assert prompt.event_count == before + 2
    assert [match.abandoned for match in thread.search("pallets")] == [False] * 3


def test_a_secret_that_was_paged_out_is_not_on_the_index_card(library):
    thread = library.open_context_governor("s", token_budget=8000)
    messages = [user(TASK), *step("anthropic", filler(300), command=f"deploy {TOKEN}")]
    for number in range(11):
        messages += step("anthropic", filler(500, number), command=f"cat {number}")
        prompt = thread.govern(messages, dialect="anthropic", tools=[TOOL])
    assert "run deploy [redacted]" in rules.text_of(prompt.messages)
