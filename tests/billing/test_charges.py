"""What is stored of each request's cost, and the baseline beside it."""

from contextlib import closing

import pytest

from library_of_context.billing.baseline import Turn, charge_for
from library_of_context.billing.charges import charge_beside, summed
from library_of_context.dialects.usage import Usage
from library_of_context.model.values import ThreadKey
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store

MODEL = "claude-haiku-4-5"  # its window is 200,000
REPORTED = {"input_tokens": 0, "cache_creation_input_tokens": 2000, "output_tokens": 100}


def turn(at, sent, history, *, cut=False):
    return Turn(1.8e9 + at, MODEL, sent, history, sent != history, cut, cache_seconds=300)


FIRST = charge_for(turn(0, 90_000, 90_000), Usage(written=90_000, output=50), [])


def test_a_request_that_we_did_not_change_saves_nothing():
    second = charge_for(turn(9, 91_000, 91_000), Usage(3, 90_000, 997, 0, 50), [FIRST])
    assert (FIRST.without, second.without) == (FIRST.paid, second.paid)


def test_the_miss_that_a_cut_causes_is_not_charged_to_the_baseline():
    cut = charge_for(turn(9, 40_000, 91_000, cut=True), Usage(0, 30_000, 10_000), [FIRST])
    assert cut.without.usage == Usage(read=90_000, written=1000)
    assert cut.without.dollars < cut.paid.dollars
    later = charge_for(turn(20, 42_000, 93_000), Usage(0, 40_000, 2000), [cut])
    assert later.without.usage == Usage(read=91_000, written=2000)


def test_after_a_pause_the_baseline_writes_the_whole_history_again():
    cut = charge_for(turn(301, 40_000, 91_000, cut=True), Usage(written=40_000), [FIRST])
    assert cut.without.usage == Usage(written=91_000)


def test_a_cache_that_only_our_refreshes_kept_is_cold_in_the_baseline():
    refresh = charge_beside(Usage(read=90_000), MODEL, FIRST.at + 280, "refresh")
    after = charge_for(turn(500, 91_000, 91_000), Usage(0, 90_000, 1000), [FIRST, refresh])
    assert (refresh.without.dollars, after.without.usage) == (0, Usage(written=91_000))


def test_the_baseline_leaves_room_for_a_reply_in_the_window():
    last, sizes = FIRST, []
    for step in range(1, 60):
        made = turn(step, 40_000, 90_000 + 10_000 * step, cut=True)
        last = charge_for(made, Usage(0, 30_000, 10_000), [last])
        sizes.append(last.without.usage.input)
    assert (min(sizes), max(sizes)) == (40_000, 130_000)


@pytest.fixture
def store(library, database):
    with closing(open_store(location(database))) as opened:
        yield opened


def test_each_request_is_charged_once_and_goes_with_its_thread(library, store):
    for name, model in ("known", MODEL), ("unknown", "our-own"):
        thread = library.open_context_governor(name, collection="c", model=model, token_budget=9000)
        for question in "Which pooler?", "Why?":
            thread.prepare(question)
            thread.report_usage(2000)  # only a size, which cannot be priced
            thread.report_usage(REPORTED)
            thread.report_usage(REPORTED)
    charges = store.charges(ThreadKey("c", "known"))
    assert [(number, charge.model) for number, charge in charges] == [(1, MODEL), (2, MODEL)]
    assert summed(store.totals("c").values()) == pytest.approx((4, 2, 0.006, 0.006, 0.006, 0))
    library.forget_thread("unknown", collection="c")
    assert [*store.totals("c")] == ["known"]
