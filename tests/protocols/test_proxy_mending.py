"""A refusal that we recognise is mended and retried once, and the thread goes on."""

import base64

import pytest
from aiohttp import web

from tests.protocols.test_proxy import PATHS, TOOL, daemon, long_run, provider, running, send
from tests.support import modes
from tests.support.dialogue import call, filler, png, results, step, user
from tests.support.provider import Says

__all__ = ["daemon", "provider", "running"]


def take_steps(daemon, provider, mode, messages, steps, **headers):
    """Returns the last response."""
    dialect, model, _ = modes.MODES[mode]
    provider.mode = mode
    for number in range(steps):
        made = call(number=number)
        provider.model = lambda seen, made=made: Says("Next.", [made], "Hmm.")
        body = {"model": model, "messages": messages, "tools": [TOOL]}
        response = send(daemon, PATHS[dialect], body, **headers)
        assert response.status == 200, response.value
        said = response.value.get("choices", [{}])[0].get("message")
        messages.append(said or {"role": "assistant", "content": response.value["content"]})
        messages += results(dialect, {made.id: filler(400, number)})
    return response


@pytest.mark.parametrize("mode", ["claude-chat", "manual-thinking", "template", "deepseek"])
def test_the_proxy_keeps_to_the_rules_of_the_model_that_a_request_names(daemon, provider, mode):
    provider.window, provider.rate = 4000, 1.55 if "claude" in str(modes.MODES[mode].model) else 1
    headers = {"X_Library_Session": mode, "X_Library_Budget": "4000"}
    take_steps(daemon, provider, mode, [user("Audit it.")], 16, **headers)
    assert not provider.refusals


@pytest.mark.parametrize("mode", ["anthropic", "claude-chat"])
def test_a_fork_loses_thinking_that_was_signed_over_our_request_once(daemon, provider, mode):
    messages = [user("Audit it.")]
    take_steps(
        daemon, provider, mode, messages, 8, X_Library_Session=mode * 2, X_Library_Budget="3000"
    )
    fork = {"X_Library_Session": f"fork of {mode}"}
    first = take_steps(daemon, provider, mode, messages, 1, **fork)
    assert first.getheader("X-Library-Mended") == "reasoning"
    later = take_steps(daemon, provider, mode, messages, 3, **fork)
    assert len(provider.refusals) == 1 and later.getheader("X-Library-Mended") is None
    assert "Hmm." in str(provider.seen[-1].messages), "what was thought since is kept"


@pytest.mark.parametrize("session", ["counted", None])
def test_a_count_is_retried_without_thinking_that_was_signed_over_our_request(
    daemon, provider, session
):
    messages, ours = [user("Audit it.")], {"X_Library_Session": session or "uncounted"}
    take_steps(daemon, provider, "anthropic", messages, 8, X_Library_Budget="3000", **ours)
    body = {"messages": messages, "tools": [TOOL]}
    counted = send(daemon, "/v1/messages/count_tokens", body, X_Library_Session=session)
    assert counted.value["input_tokens"] > 3000 and len(provider.refusals) == 1


def screenshot(number):
    data = base64.b64encode(png(200, 100, 75_000 + number)).decode()
    return [{"type": "image", "source": {"type": "base64", "data": data}}]


@pytest.mark.parametrize("output", [screenshot, lambda n: filler(400, n)], ids=["files", "text"])
def test_a_request_with_too_many_bytes_is_cut_and_stays_smaller(daemon, provider, output, request):
    provider.most_bytes = 1_000_000 if output is screenshot else 20_000
    messages = [user("Watch it."), *(m for n in range(10) for m in step("anthropic", output(n)))]
    for number in range(10, 20):
        messages += step("anthropic", output(number))
        body = {"messages": messages}
        assert send(daemon, "/v1/messages", body, X_Library_Session=request.node.name).status == 200
        assert provider.seen[-1].messages[-1] == messages[-1]
    assert provider.refusals == ["request_too_large"]


def test_a_window_that_is_named_without_a_count_is_learned_at_once(daemon, provider):
    provider.window = 2000
    provider.too_long = (
        "The input token count exceeds the maximum number of tokens allowed {window}."
    )
    assert send(daemon, PATHS["gemini"], long_run("gemini"), X_Library_Session="w").status == 200
    assert len(provider.refusals) == 1


def refuses_two_user_turns(seen):
    """It takes one user message and no more, as no real template does."""

    async def refuse(_):
        return web.json_response({"error": "Conversation roles must alternate"}, status=500)

    return refuse if sum(m["role"] == "user" for m in seen.messages) > 1 else Says("Done.")


def test_a_layout_that_is_refused_gives_way_to_a_plain_one(daemon, provider):
    provider.model, body = refuses_two_user_turns, long_run("openai")
    ours = {"X_Library_Session": "plain", "X_Library_Budget": "4000"}
    first = send(daemon, PATHS["openai"], body, **ours)
    assert (first.status, first.getheader("X-Library-Mended")) == (200, "layout")
    body["messages"] += step("openai", "Fine.")
    assert send(daemon, PATHS["openai"], body, **ours).status == 200
    assert len(provider.seen) == 3 and provider.seen[-1].messages[0] == body["messages"][0]


def test_a_refusal_of_the_clients_own_layout_is_not_retried(daemon, provider):
    provider.model, body = refuses_two_user_turns, {"messages": [user("Hi."), user("Hello?")]}
    assert send(daemon, PATHS["openai"], body, X_Library_Session="own").status == 500
    assert len(provider.seen) == 1


def test_a_users_thread_is_mended_too(daemon, provider):
    provider.window, ours = 2000, {"X_Library_Session": "of ann", "X_Library_User": "ann"}
    response = send(daemon, PATHS["openai"], long_run("openai"), **ours)
    assert (response.status, response.getheader("X-Library-Mended")) == (200, "tokens")
