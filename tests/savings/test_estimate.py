"""What the sessions would have cost with us."""

import time

import pytest

from library_of_context.integrations.savings import summary
from library_of_context.integrations.savings.reading import conversations_in
from tests.savings.transcripts import FIXED, OUTPUT, ClaudeCode, Codex, priced

THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}


def test_the_estimate_is_near_what_the_product_is_billed(tmp_path, library, monkeypatch):
    made = ClaudeCode().steps(10, 4000).steps(1, 500, pause=900).steps(14, 4000)
    (conversation,) = conversations_in(path := made.write(tmp_path / "a.jsonl"))
    thread, system = library.open_context_governor("t", model=made.model), " the" * FIXED
    bill, last, cached = 0.0, 0.0, []
    for call in conversation.calls:
        monkeypatch.setattr(time, "time", lambda at=call.at: at)
        messages = conversation.messages[: call.length]
        prompt = thread.govern(messages, dialect="anthropic", system=system)
        size = prompt.token_count - prompt.account["tokens"]["margin"]
        thread.report_usage(size)
        read = 0 if call.at - last > 300 else FIXED if prompt.account["cut"] else cached
        bill += (0.3 * read + 3.75 * (size - read) + 15 * OUTPUT) / 1e6
        last, cached = call.at, size
    without, with_us, _ = (one.total for one in priced(path).bills)
    assert with_us == pytest.approx(bill, rel=0.05) and with_us < 0.9 * without


@pytest.mark.parametrize("host", [ClaudeCode, Codex])
def test_a_short_session_saves_nothing_and_is_told_so(tmp_path, host):
    found = priced(host().steps(4, 200).write(tmp_path / "a.jsonl"))
    without, with_us, _ = (one.total for one in found.bills)
    assert without < with_us < 1.1 * without  # our tools and the brief are paid for
    assert "Library of Context would have saved nothing" in summary.text(found)


def test_a_budget_cuts_sooner(tmp_path):
    path = Codex().steps(12, 2000).write(tmp_path / "a.jsonl")
    usual, small, too_small = (priced(path, budget=n).bills for n in (None, 30_000, 5000))
    assert small.with_us.history < usual.with_us.history
    assert too_small.with_us.total == pytest.approx(usual.without.total)  # nothing would fit


@pytest.mark.parametrize(
    ("pause", "minutes", "refreshes", "stays_warm"),
    [
        (200, 30, 0, True),
        (600, 30, 2, True),
        (600, 6, 1, False),
        (7200, 30, 7, False),
        (7200, 600, 11, False),
    ],
)
def test_keeping_warm_pays_for_each_refresh(tmp_path, pause, minutes, refreshes, stays_warm):
    made = ClaudeCode(isSidechain=True)  # nothing is refreshed after a subagent's answer
    made.steps(1, 10, pause).reply({"type": "text", "text": "Done."})
    bills = priced(made.write(tmp_path / "a.jsonl"), minutes=minutes).bills
    assert bills.kept_warm.refreshes == pytest.approx(refreshes * 0.3e-6 * FIXED, rel=0.1)
    assert (bills.kept_warm.paused == 0) == stays_warm and bills.with_us.refreshes == 0


def test_manual_thinking_and_codex_are_not_kept_warm(tmp_path):
    older = ClaudeCode(model="claude-sonnet-4-5")
    older.step(10, 600, before=THINKING)
    for made in older.steps(1, 10), Codex().steps(2, 10, 600):
        found = priced(made.write(tmp_path / "a.jsonl"))
        assert found.bills.kept_warm == found.bills.with_us
        assert "--keep-warm 30 would have saved nothing more" in summary.text(found)


def test_an_edit_of_text_that_we_paged_out_is_charged_a_read(tmp_path):
    made = ClaudeCode()
    line = made.step(30_000, name="Read", file_path="/a.txt").splitlines()[700]
    made.steps(3, 3000).steps(1, 10, pause=900)
    assert priced(made.steps(1, 10).write(tmp_path / "a.jsonl")).bills.with_us.rereads == 0
    made.step(10, name="Edit", file_path="/a.txt", old_string=line, new_string="Gone.")
    assert priced(made.write(tmp_path / "a.jsonl")).bills.with_us.rereads > 0.3e-6 * FIXED
