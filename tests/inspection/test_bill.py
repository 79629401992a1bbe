"""Where a thread's money went, and what broke its cache."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from library_of_context.inspection import summary
from library_of_context.inspection.spending import column
from tests.support.dialogue import reply, user
from tests.support.inspection import BilledThread, report_of
from tests.support.threads import small

TOOL = {"name": "read", "description": "Read a file.", "input_schema": {"type": "object"}}


def amounts(rows):
    return [round(1000 * float(shown.strip("$").replace(",", ""))) for shown in rows]


def test_the_rows_add_up_to_the_providers_bill(billed):
    report, bill = billed
    assert sum(dollars for _, dollars, _ in report.money.rows) == pytest.approx(bill)
    assert sum(amounts(row[2] for row in report.money.rows)) == amounts([report.money.total])[0]
    assert sum(sum(request.billed.dollars) for request in report.requests) == pytest.approx(bill)
    assert report.money.project.startswith(f"{len(report.requests) + 1} requests cost")
    sent = sum(sum(request.tokens.values()) for request in report.requests)
    assert sum(item.tokens for item in report.largest) == sent


def test_the_largest_result_is_named_by_its_call(billed):
    report, _ = billed
    first = next(item for item in report.largest if item.source is not None)
    assert report.sources[first.source].answers == "run cat huge.log"
    assert {"System text", "Tool definitions"} <= {item.name for item in report.largest}


def test_each_line_of_the_summary_adds_up(billed):
    lines = summary.text(billed[0]).splitlines()
    assert lines[2].startswith("This thread: ") and lines[3].startswith("The project: ")
    start = next(at for at, line in enumerate(lines) if line.split()[:2] == ["Request", "Tools"])
    sent = lines[start].split().index("Sent")
    for line in lines[start + 1 : lines.index("", start)]:
        figures = [int(word.replace(",", "")) for word in line.split()[1 : sent + 1]]
        assert sum(figures[:-1]) == figures[-1]


@pytest.mark.parametrize(
    ("change", "miss", "row"),
    [
        ({}, None, None),
        ({"pause": 720}, "a pause of 12 minutes", "a pause"),
        ({"system": "Be kind. " * 900}, "the system or protected text changed", "a change of sys"),
        ({"tools": [TOOL]}, "the tools changed", "a change of tools"),
        ({"model": "claude-opus-5-5"}, "the model changed", "a change of model"),
        ({"is_cached": False}, "no cause that we can see", "no cause"),
    ],
)
def test_what_broke_the_cache_is_named(library, database, monkeypatch, change, miss, row):
    thread = BilledThread(library, monkeypatch)
    thread.step(2000)
    thread.step(100, **change)
    report = report_of(library, database)
    assert [request.billed.miss for request in report.requests] == [None, miss]
    again = [name for name, _, _ in report.money.rows if name.startswith("Paid again")]
    assert [row in name for name in again] == [True] * bool(row)


def test_a_pause_is_suspected_where_the_caches_life_is_not_known(library, database, monkeypatch):
    thread = BilledThread(library, monkeypatch)
    thread.step(2000, model="gpt-5")
    thread.step(100, model="gpt-5", pause=900)
    assert report_of(library, database).requests[1].billed.miss == "probably a pause of 15 minutes"


def test_a_cut_is_blamed_only_while_the_cache_was_warm(billed):
    cuts = [request.billed.miss for request in billed[0].requests if request.cut]
    assert cuts == ["a cut (the budget was full)", "a pause of 10 minutes"]


def test_without_usage_there_are_estimates_and_no_money(library, database):
    small(library).prepare("Hello. " * 100)
    small(library).prepare("Again.")
    report = report_of(library, database)
    first, second = (request.billed for request in report.requests)
    assert (report.money, first.cached, second.output) == (None, 0, None)
    assert second.cached > 10 * second.new > 0
    assert "Estimated input cost" in summary.text(report)


def test_a_model_with_no_prices_has_tokens_and_no_money(library, database):
    thread = small(library, model="our-own")
    thread.prepare("Hello.")
    thread.report_usage({"prompt_tokens": 12, "completion_tokens": 5})
    report = report_of(library, database)
    assert (report.requests[0].billed.output, report.money.rows) == (5, [])
    assert "prices are not known" in summary.text(report)


def test_each_request_has_its_own_reply(library, database):
    thread, messages = small(library), [user("One?")]
    thread.govern(messages)
    thread.govern([*messages, *reply("openai", "First."), user("Two?")])
    thread.govern([*messages, *reply("openai", "First."), user("Or three?")])
    thread.commit("Third.")
    report = report_of(library, database)
    replies = [[report.sources[index].blocks[0] for index in r.reply] for r in report.requests]
    assert [[report.texts[b.text] for b in some] for some in replies] == [
        ["First."],
        [],
        ["Third."],
    ]


@given(st.lists(st.floats(0, 10_000), max_size=9))
def test_rounded_dollars_add_up(dollars):
    *rows, total = amounts(column(dollars, 2))
    assert sum(rows) == total
    assert all(abs(row / 1000 - exact) <= 0.0101 for row, exact in zip(rows, dollars, strict=True))
