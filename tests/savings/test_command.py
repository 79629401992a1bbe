"""The `savings` command and its page."""

from pathlib import Path

import pytest

from library_of_context.integrations.savings import estimate
from library_of_context.integrations.savings.page import html
from tests.savings.transcripts import ClaudeCode, Codex, priced
from tests.support import browsers
from tests.support.browsers import NARROWEST, OVERFLOW
from tests.support.programs import cli, cli_json


def snapshot(*folders):
    return {path: path.is_file() and path.read_bytes() for f in folders for path in f.rglob("*")}


def test_it_prices_this_projects_sessions_and_changes_nothing(tmp_path):
    home = Path.home()
    ours = ClaudeCode(cwd=str(tmp_path)).steps(2, 100), Codex(cwd=str(tmp_path)).steps(3, 100)
    ours[0].write(home / ".claude/projects/here/one.jsonl")
    ours[1].write(home / ".codex/sessions/2026/rollout-1.jsonl")
    ClaudeCode("two", cwd="/other").steps(1, 100).write(home / ".claude/projects/other/two.jsonl")
    before = snapshot(home, tmp_path)
    found = cli_json("savings", "--json")
    assert (found["sessions"], found["requests"]) == (2, 5)
    assert found["without"] == pytest.approx(sum(made.bill for made in ours), abs=1e-6)
    assert found["with"] == pytest.approx(sum(found["spending"]["with"].values()), abs=1e-5)
    assert snapshot(home, tmp_path) == before
    for name in ".git", "src":
        (tmp_path / name).mkdir()
    assert cli_json("savings", "--json", cwd=tmp_path / "src") == found
    told = cli("savings", home / ".claude", "--output", "page.html").stdout
    assert "2 sessions of Claude Code, with 3 requests" in told and "What this assumes" in told
    assert "Read the logs" not in (tmp_path / "page.html").read_text()


def test_it_says_why_there_is_nothing_to_price(tmp_path):
    assert "no sessions of Claude Code or Codex" in cli("savings", status=1).stderr
    path = ClaudeCode(model="our-own").steps(1, 10).write(tmp_path / "a.jsonl")
    assert "1 request to our-own" in cli("savings", path, status=1).stderr
    assert "one of the transcripts" in cli("savings", path, "-o", path, status=1).stderr


@pytest.mark.heavy
def test_several_processes_give_the_same_estimate(tmp_path, monkeypatch):
    paths = [ClaudeCode(name).steps(2, 900).write(tmp_path / f"{name}.jsonl") for name in "ab"]
    alone = priced(*paths)
    monkeypatch.setattr(estimate, "_BYTES_A_WORKER", 1)
    assert priced(*paths) == alone


@pytest.fixture
def page(tmp_path):
    """Of more sessions than it lists. Their names are markup."""
    made = (ClaudeCode(f"<img src={n}>").steps(2, 10 * n + 10, pause=600) for n in range(32))
    return html(priced(*(one.write(tmp_path / f"{n}.jsonl") for n, one in enumerate(made))))


@browsers.needs_chromium
def test_the_page_has_a_chart_and_rows_that_add_up(tmp_path, page):
    with browsers.chromium_tab() as tab, browsers.showing(tab, tmp_path / "page.html") as show:
        show(page, width=NARROWEST)
        assert tab.evaluate(OVERFLOW) == 0
        assert tab.locator("#chart rect.paused").first.bounding_box()["width"] > 50
        assert "2 more" in tab.locator("#sessions").text_content()
        for table, place in [(name, n) for name in ("spending", "sessions") for n in (1, 2, 3)]:
            cells = tab.locator(f"#{table} td:nth-of-type({place})").all_text_contents()
            *rows, total = (float(cell.lstrip("$")) for cell in cells)
            assert sum(rows) == pytest.approx(total)


@browsers.needs_firefox
@pytest.mark.heavy
def test_the_page_fits_a_narrow_screen_in_firefox(tmp_path, page):
    (file := tmp_path / "page.html").write_text(page, encoding="utf-8")
    with browsers.firefox(tmp_path) as browser:
        browsers.in_a_narrow_frame(browser, file)
        assert browser.find_element("css selector", "#chart rect.paused").rect["width"] > 50
        assert browser.execute_script(f"return {OVERFLOW}") == 0
