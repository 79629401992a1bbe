"""A result that is too large is shown by its shape, its count and whole units."""

import json
import re

import pytest

from library_of_context.api.history_tools import definitions
from library_of_context.dialects import DIALECTS
from tests.support.dialogue import ALL_DIALECTS, step, user
from tests.support.paging import request
from tests.text.results import FORMS, TABLES, log, orders

ORDERS = orders(600)
WANTED = ORDERS[471]
QUESTION = "Where is order ORD-00471?"


def shown(result, question=QUESTION, name="list_orders", **arguments):
    messages = [user(question), *step("openai", result, name, **arguments)]
    return request(messages, 2000, tools=definitions(DIALECTS["openai"])).messages[-1]["content"]


@pytest.mark.parametrize("form", FORMS)
def test_the_record_that_was_asked_for_is_whole_under_the_count(form):
    heading, *lines = shown(FORMS[form](ORDERS)).splitlines()
    assert f"600 {'rows' if form in TABLES else 'records'}" in heading and "`pattern`" in heading
    assert any(WANTED["id"] in line and WANTED["tracking"] in line for line in lines)
    assert all(("ORD-" in line) == ("TRK" in line) for line in lines)
    assert any("tracking" in line.lower() for line in lines)
    gaps = re.findall(r"\[… (\d+) r\w+ left out …\]", "\n".join(lines))
    assert sum(map(int, gaps)) + sum("TRK" in line for line in lines) == 600


@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_each_provider_takes_such_an_excerpt(dialect):
    messages = [user(QUESTION, dialect), *step(dialect, json.dumps(ORDERS), "list_orders")]
    assert json.dumps(WANTED) in request(messages, 2000, dialect).text


def test_a_result_that_is_a_value_and_not_text_is_shown_so_too():
    messages = [user(QUESTION, "gemini"), *step("gemini", "", "list_orders")]
    rows = [row | {"note": "ring\ntwice"} for row in ORDERS]
    messages[-1]["parts"][0]["functionResponse"]["response"] = {"orders": rows}
    assert json.dumps(rows[471], ensure_ascii=False) in request(messages, 2000, "gemini").text


def test_the_fields_beside_the_records_stay():
    text = shown(json.dumps({"ok": True, "orders": ORDERS, "next_page": "p2", "more": [1, 2]}))
    assert (
        '"ok": true' in text and '"next_page": "p2"' in text and '600 records in "orders"' in text
    )


@pytest.mark.parametrize("form", ["a list", "CSV", "columns", "Python"])
def test_a_rare_record_is_shown_though_nobody_named_it(form):
    rows = [row | {"status": "verloren"} if row is WANTED else row for row in ORDERS]
    assert WANTED["tracking"] in shown(FORMS[form](rows), "Anything odd?")


@pytest.mark.parametrize(
    "odd",
    ["GET /items/77 503 12ms", "worker[12]: segfault at 0", "磁盘已满", "PUT /items/7 200 1ms"],
)
def test_like_lines_collapse_and_the_rare_one_stays(odd):
    text = shown(log(5000, {3123: odd}), "Why did the site go down?", "run", command="./logs")
    assert odd in text and "5,000 lines" in text and text.count(" 200 ") < 10


def test_many_like_errors_do_not_hide_a_rare_line():
    odd = dict.fromkeys(range(0, 5000, 9), "ERROR retrying upstream") | {3124: "core dumped"}
    text = shown(log(5000, odd), "Why did the site go down?")
    assert "core dumped" in text and 0 < text.count("retrying") < 10


@pytest.mark.parametrize(
    "item",
    [
        "- id: {id}\n  city: {city}\n  tracking: {tracking}\n",
        "Order {id}\nCity: {city}\nTracking: {tracking}\n\n",
    ],
)
def test_a_record_of_several_plain_lines_is_whole(item):
    assert item.format(**WANTED).strip() in shown("".join(item.format(**row) for row in ORDERS))


def test_a_result_that_fits_is_sent_as_the_tool_gave_it():
    result = FORMS["MCP, printed"](ORDERS[:4])
    assert shown(result) == result


def test_only_a_tools_result_may_pass_the_limit_on_text(library, monkeypatch):
    monkeypatch.setattr("library_of_context.dialects.messages.MAX_TEXT_CHARS", 1000)
    thread, text = library.open_context_governor("agent"), "A line of the log.\n" * 100
    assert thread.govern([user("Go."), *step("openai", text)]).event_count == 3
    with pytest.raises(ValueError, match="unless it is a tool's result"):
        thread.govern([user(text)])
