"""A model's family decides what is counted and kept, in whichever format it is served."""

import itertools

import pytest

from library_of_context.dialects.families import family_named
from tests.support import modes, rules
from tests.support.dialogue import call, filler, reply, results, user

BUDGET = 5000


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("claude-3-7-sonnet-latest", "claude-4"),
        ("claude-sonnet-4-20250514", "claude-4"),
        ("claude-sonnet-4@20250514", "claude-4"),
        ("anthropic/claude-haiku-4.5", "claude-4"),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", "claude-4"),
        ("claude-4.6-sonnet", "claude-4"),
        ("claude-opus-4-7", "claude"),
        ("claude-sonnet-5", "claude"),
        ("litellm/anthropic/Claude-Fable-5-2", "claude"),
        ("opus", "claude"),
        ("models/gemini-3-flash-preview", "gemini"),
        ("deepseek/deepseek-v4-pro", "deepseek"),
        ("deepseek-r1-distill-llama-70b", None),
        ("openai/gpt-5", "gpt"),
        ("o3", "gpt"),
        ("octopus-v2", None),
    ],
)
def test_a_family_is_known_by_any_spelling_of_a_models_name(model, family):
    assert getattr(family_named(model), "name", None) == family


def loop(library, mode, *, named=True, turns=1, steps=24):
    """Each request of a tool loop that is cut at least twice, once the server has accepted it."""
    dialect, model, _ = modes.MODES[mode]
    thread = library.open_context_governor("t", token_budget=BUDGET, model=model if named else None)
    messages, prompts = [], []
    for turn, number in itertools.product(range(turns), range(steps + 1)):
        messages += [user(f"Audit depot {turn}.")] * (number == 0)
        prompts.append(prompt := thread.govern(messages, dialect=dialect))
        modes.accept(prompt, mode)
        made = [call(number=number)] * (number < steps)
        messages += reply(mode, "Next.", made, f"Hmm {number}.", (prompt.messages, None, None))
        messages += results(mode, {each.id: filler(500, number) for each in made})
    assert sum(bool(prompt.account["cut"]) for prompt in prompts) >= 2
    return prompts


@pytest.mark.parametrize(
    ("mode", "named"), [("claude-chat", True), ("claude-chat", False), ("claude-responses", True)]
)
def test_claude_behind_a_gateway_loses_its_thinking_at_a_cut_and_only_then(library, mode, named):
    for prompt in loop(library, mode, named=named)[1:]:
        assert ("Hmm" in str(prompt.messages)) == (not prompt.account["cut"])
        assert 1.55 * rules.size(prompt.messages) <= BUDGET


def test_a_turn_with_manual_thinking_begins_with_it_after_every_cut(library):
    last = loop(library, "manual-thinking", turns=2)[-1]
    assert rules.text_of(last.messages).count("Hmm 0.") == 1, "the earlier turn's has gone"
    assert last.account["tokens"]["index_card"] > 100


@pytest.mark.parametrize("mode", ["manual-thinking", "deepseek"])
def test_reasoning_that_cannot_fit_is_dropped_sooner_than_the_request(library, mode):
    dialect, model, _ = modes.MODES[mode]
    asked, made = [user("Go.")], call()
    step = reply(mode, "", [made], filler(2 * BUDGET), (asked, None, None))
    thread = library.open_context_governor("t", token_budget=BUDGET, model=model)
    prompt = thread.govern([*asked, *step, *results(mode, {made.id: "Nine."})], dialect=dialect)
    rules.accept(prompt, dialect)
    assert "Nine." in str(prompt.messages[-1])


def test_a_gateways_reasoning_for_another_model_outlives_a_cut(library):
    sealed = [{"type": "reasoning.encrypted", "data": "sealed", "format": "google-gemini-v1"}]
    messages = [user("Go.")]
    for number in range(20):
        messages += [reply("openai", "", [made := call()])[0] | {"reasoning_details": sealed}]
        messages += results("openai", {made.id: filler(500, number)})
    prompt = library.open_context_governor("t", token_budget=BUDGET).govern(messages)
    calls = [message for message in prompt.messages if message.get("tool_calls")]
    assert prompt.account["cut"] and all(m["reasoning_details"] == sealed for m in calls)


@pytest.mark.parametrize(
    ("dialect", "model", "margin"),
    [
        ("openai", "claude-sonnet-5", 1.6),
        ("responses", "gemini-3-pro", 1.15),
        ("anthropic", "gpt-5", 1),
        ("anthropic", "an-alias", 1.6),
        (None, "claude-sonnet-5", 1.6),
    ],
)
def test_the_margin_is_the_models_and_not_the_formats(library, dialect, model, margin):
    thread, text = library.open_context_governor("t", token_budget=BUDGET, model=model), filler(900)
    prompt = thread.govern([user(text)], dialect=dialect) if dialect else thread.prepare(text)
    assert prompt.token_count / rules.size(prompt.messages) == pytest.approx(margin, abs=0.02)


@pytest.mark.parametrize("named", [True, False])
def test_deepseek_gets_its_reasoning_back_and_the_field_on_our_own_turns(library, named):
    last = loop(library, "deepseek", named=named, turns=2)[-1]
    assert all("Hmm" in m["reasoning_content"] for m in last.messages if m.get("tool_calls"))


def test_a_strict_template_takes_every_request_and_gets_no_unknown_field(library):
    for prompt in loop(library, "template", turns=2):
        assert "reasoning_content" not in str(prompt.messages)


def test_a_result_with_no_call_does_not_put_two_user_turns_together(library):
    messages = [user("Go."), *results("openai", {"lost": "Nine."}), user("And?")]
    modes.accept(library.open_context_governor("t").govern(messages), "template")
