"""After a cut, an agent that acts still knows what it did, what failed and what its user ruled."""

import json
import random

import pytest

from tests.support.dialogue import ALL_DIALECTS, call, filler, reply, results, step, user
from tests.support.paging import request
from tests.text.results import FORMS, enveloped, orders, printed

every_dialect = pytest.mark.parametrize("dialect", ALL_DIALECTS)
FAILURES = {
    "an error field": '{"error": "card expired"}',
    "plain text": "Error: card expired",
    "MCP": enveloped("card expired", failed=True),
    "MCP, printed": printed(enveloped("card expired", failed=True)),
    "no word for it": '{"status": "abgelehnt", "grund": "card expired"}',
}
FAILED = 3, 11, 22, 35


def do(output, name, **arguments):
    return step("openai", output, name, **arguments)


def reads(count, dialect="openai"):
    steps = (step(dialect, filler(900, n), "read_policy", page=f"p{n}") for n in range(count))
    return [message for messages in steps for message in messages]


def after_a_cut(*messages):
    return request([user("Settle the open orders."), *messages, *reads(8)], 4000)


def line_with(text, word):
    return next(line for line in text.splitlines() if word in line)


@pytest.mark.parametrize("result", FAILURES.values(), ids=FAILURES)
def test_a_failed_action_is_listed_in_its_results_own_words(result):
    card = after_a_cut(*do(result, "refund_order", order_id="A1")).card
    line = line_with(card, "refund_order")
    assert "order_id=A1" in line and "card expired" in line
    assert "-> ok" not in card and "Files" not in card


def test_a_long_result_still_shows_that_it_failed():
    result = json.dumps({"terms": "Refunds take a week. " * 60, "error": "card expired"})
    assert "card expired" in after_a_cut(*do(result, "refund_order", order_id="A1")).card


def test_a_result_that_is_quoted_in_part_still_shows_that_it_failed():
    text = "".join(f"Tried card {n}-4417 for 12.{n}0 on 2026-03-0{n % 9}.\n" for n in range(90))
    for result in printed(f"Declined.\n{text}", is_error=True), f"Refund declined.\n{text}":
        card = after_a_cut(*do(result, "refund_order", order_id="A1")).card
        assert "eclined" in card


def test_short_look_ups_stay_beside_a_large_newest_result():
    asked = [m for n in range(5) for m in do(f"{n} left", "get_stock", sku=f"S{n}")]
    card = request([user("Go."), *reads(4), *asked, *do(filler(2000), "get_terms")], 4000).card
    assert all(f"sku=S{n} -> {n} left" in card for n in range(5))


def test_no_outcome_is_made_up_for_a_call_that_said_nothing():
    card = after_a_cut(*do(" ", "refund_order", order_id="A1")).card
    assert line_with(card, "refund_order").endswith("-> (empty)")


@pytest.mark.parametrize("result", ["Error: disk full", "Zugriff verweigert", *FAILURES.values()])
def test_a_write_that_is_not_confirmed_is_not_among_the_files_changed(result):
    card = after_a_cut(
        *do("Saved.", "write_file", path="good.py", content="x = 1"),
        *do(result, "write_file", path="bad.py", content="y = 2"),
    ).card
    assert "good.py" in (changed := line_with(card, "Files changed")) and "bad.py" not in changed
    assert line_with(card, "write_file bad.py")


def test_a_wrapper_does_not_hide_the_tool_that_it_calls():
    wrapped = do("Refunded.", "call_tool", tool_name="refund_order", params={"order_id": "A1"})
    assert "order_id=A1 -> Refunded." in line_with(after_a_cut(*wrapped).card, "refund_order")


@every_dialect
def test_forty_refunds_and_their_four_failures_are_all_there(dialect):
    messages = [user("Refund these orders.", dialect)]
    for n in range(40):
        result = {"error": "card expired"} if n in FAILED else {"refund_id": f"RF-{n:03}"}
        messages += step(dialect, filler(600, n), "get_order", order_id=f"A{n:02}")
        messages += step(dialect, json.dumps(result), "refund_order", order_id=f"A{n:02}")
    later = [m for n in range(20) for m in step(dialect, filler(900, n), "get_policy", page=n)]
    card = request([*messages, *later], 12_000, dialect).card
    for n in range(40):
        said = "card expired" if n in FAILED else f"RF-{n:03}"
        assert said in line_with(card, f"refund_order order_id=A{n:02}")


def test_each_of_parallel_calls_keeps_its_own_result():
    made = [call("refund_order", order_id=name) for name in ("A1", "A2")]
    said = {made[1].id: "Error: card expired", made[0].id: "Refunded."}
    messages = [user("Go."), *reply("anthropic", calls=made), *results("anthropic", said)]
    card = request([*messages, *reads(8, "anthropic")], 4000, "anthropic").card
    assert "A1 -> Refunded." in card and "A2 -> Error: card expired" in card


def test_when_actions_have_no_room_the_failures_stay_and_the_rest_are_counted():
    said = ("Error: card expired" if n in FAILED else "Refunded." for n in range(300))
    refunds = [m for n, text in enumerate(said) for m in do(text, "refund", order_id=f"A{n}")]
    card = after_a_cut(*refunds).card
    assert all(f"A{n} -> Error: card expired" in card for n in FAILED)
    assert f"less {300 - card.count('] refund '):,} that have no room" in card


@every_dialect
def test_what_the_user_answered_through_a_tool_stays_whole(dialect):
    answer = "Keep the ledger table.\nDrop the two others.\nThanks!"
    asked = step(dialect, answer, "ask_user", question="Which tables may go?")
    prompt = request([user("Tidy up.", dialect), *asked, *reads(12, dialect)], 4000, dialect)
    assert prompt.cut and answer in prompt.text and "Which tables may go?" in prompt.text


def test_a_short_rule_outlives_long_messages():
    words, rule = filler(300).split(), "Never touch the ledger table."
    messages = []
    for n in range(203):
        said = rule if n == 2 else " ".join(random.Random(n).choices(words, k=150))
        messages += [user(said), *do("3 rows", "count_rows", n=n), *reply("openai", "Done.")]
    assert user(rule) in request([*messages, user("Go on.")], 32_000).messages


def test_a_file_that_the_request_names_stays():
    limits = "".join(f"limit_{n} = {n * 37}\n" for n in range(60))
    others = [m for n in range(20) for m in do(filler(500, n), "open", path=f"m{n}.py")]
    messages = [user("Look around."), *do(limits, "open", path="limits.toml"), *others]
    messages += [*reply("openai", "Seen."), user("Now double each value in limits.toml.")]
    assert limits.strip() in request(messages, 5000).text


@pytest.mark.parametrize("form", ["a list", "MCP, printed", "CSV"])
def test_a_later_question_gets_its_record_back_without_a_cut(form):
    rows = orders(900)
    messages = [user("List the orders."), *do(FORMS[form](rows), "list_orders")]
    first = request(messages, 4000)
    messages += [*reply("openai", "There are 900."), user("Where did ORD-00471 go?")]
    second = request(messages, 4000, after=first)
    assert rows[471]["tracking"] not in first.text and not second.cut
    assert "ORD-00471" in line_with(second.text, rows[471]["tracking"])


def test_a_result_is_sent_without_its_envelope_if_that_spares_a_cut():
    rows = orders(20)
    messages = [user("List the orders."), *reads(1)]
    first = request(messages, 3500)
    messages += do(FORMS["MCP, printed"](rows), "list_orders")
    second = request(messages, 3500, after=first)
    assert not second.cut and "TextContent" not in second.text
    assert all(row["tracking"] in second.text for row in rows)
