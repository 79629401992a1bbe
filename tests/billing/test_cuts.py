"""With a model's prices, a request is cut when that saves money."""

import pytest

from library_of_context.billing.economy import COLD, REPAYS, Economy
from tests.support import rules
from tests.support.dialogue import call, filler, reply, results, step, user

SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-5-5"  # a read costs 0.1 and 0.05 of other input
LOGS = [step("anthropic", filler(4000, n), command=f"cat log{n}") for n in range(24)]


def history(steps):
    return [user("Read the logs."), *(message for some in LOGS[:steps] for message in some)]


def cut(thread, steps, ttl=None):
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    system[0]["cache_control"] |= {"ttl": ttl} if ttl else {}
    prompt = thread.govern(history(steps), dialect="anthropic", system=system)
    rules.accept(prompt, "anthropic")
    return prompt.account["cut"]


def warmed(library, model=SONNET, ttl=None):
    """A thread whose 36,000 tokens of history are cached."""
    thread = library.open_context_governor(model, model=model)
    assert [cut(thread, 1, ttl), cut(thread, 9, ttl)] == [None, None]
    return thread


@pytest.mark.parametrize(
    ("options", "budget"),
    [
        ({"model": "gpt-5"}, 272_000),
        ({"model": "gpt-5", "token_budget": 9000}, 9000),
        ({"model": "gpt-4", "token_budget": 50_000}, 5462),
        ({"model": "gemini-2.5-pro"}, 920_576),
        ({"model": "our-own", "token_budget": 9000}, 9000),
        ({}, 12_000),
    ],
)
def test_the_window_is_the_limit_and_a_budget_caps_it(library, options, budget):
    assert library.open_context_governor("t", **options).prepare("Hi").token_budget == budget


def test_an_unknown_model_needs_a_budget(library):
    with pytest.raises(ValueError, match="token_budget"):
        library.open_context_governor("t", model="our-own")


def test_the_model_gives_the_tokenizer(library):
    prompt = library.open_context_governor("t", model="gpt-4").prepare("Hi")
    assert prompt.account["tokenizer"] == "cl100k_base"


@pytest.mark.parametrize(
    ("ttl", "pause", "reason"),
    [(None, 280, None), (None, 301, COLD), ("1h", 3500, None), ("1h", 3601, COLD)],
)
def test_a_cut_is_made_once_the_cache_has_expired(library, clock, ttl, pause, reason):
    thread = warmed(library, ttl=ttl)
    clock(pause)
    assert cut(thread, 10, ttl) == reason


def test_a_short_history_is_not_cut_for_the_little_that_it_would_save(library, clock):
    thread = library.open_context_governor("t", model=SONNET)
    cut(thread, 1)
    clock(301)
    assert cut(thread, 4) is None


def test_cheap_reads_put_a_cut_off(library):
    sonnet, opus = warmed(library), warmed(library, OPUS)
    assert REPAYS in [cut(sonnet, steps) for steps in range(10, 15)]
    assert not any(cut(opus, steps) for steps in range(10, 15))


def test_only_what_a_thread_has_saved_is_staked_on_a_slow_return():
    poor, rich = (Economy(0.1, 1.25, is_cold=False, credit=credit) for credit in (0, 25_000))
    assert [one.reason_to_cut(30_000, 20_000) for one in (poor, rich)] == [None, REPAYS]
    assert poor.reason_to_cut(60_000, 20_000) == REPAYS


@pytest.mark.parametrize(("read", "reason"), [(0, COLD), (5000, None)])
def test_reported_usage_tells_whether_there_is_a_cache(library, read, reason):
    thread = library.open_context_governor("t", model=SONNET)
    for steps in 1, 2, 3, 4:
        cut(thread, steps)
        uncached = 6000 * steps - read
        thread.report_usage(
            {"input_tokens": uncached, "cache_read_input_tokens": read, "output_tokens": 9}
        )
    assert cut(thread, 9) == reason


def test_a_cut_for_money_keeps_the_users_words_and_the_newest_result_whole(library):
    pasted, newest = filler(30_000, 100), filler(30_000, 101)
    messages = [user(pasted), *history(24)[1:], *step("anthropic", newest, command="cat big")]
    prompt = library.open_context_governor("t", model=SONNET).govern(messages, dialect="anthropic")
    sent = rules.text_of(prompt.messages)
    assert prompt.account["cut"] == COLD and pasted in sent and newest in sent


def test_words_beside_a_result_stay_whole_in_the_step_that_is_kept_for_its_thinking(library):
    asked, made, skill = user("Read the logs."), call("Skill"), filler(6000, 100)
    opening = reply("anthropic", calls=[made], thinking="Hm.", request=([asked], None, None))
    (result,) = results("anthropic", {made.id: "Launching."})
    result["content"].append({"type": "text", "text": skill})
    messages = [asked, *opening, result, *history(24)[1:]]
    prompt = library.open_context_governor("t", model=SONNET).govern(messages, dialect="anthropic")
    assert prompt.account["cut"] and skill in rules.text_of(prompt.messages)
