"""The page in Chromium, by mouse and by keyboard."""

import random
import re

import pytest
from playwright.sync_api import expect

from library_of_context.inspection.finding import form_in
from library_of_context.inspection.page import html
from tests.support.browsers import NARROWEST, OVERFLOW, chromium_tab, needs_chromium, showing
from tests.support.inspection import MARKUP, RandomThread, found, report_of
from tests.support.threads import chatter, small

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def tab():
    with chromium_tab() as tab:
        yield tab


@pytest.fixture
def show(tab, tmp_path):
    with showing(tab, tmp_path / "page.html") as open_:
        yield lambda report, *place, **size: open_(html(report), *place, **size)


def test_a_phrase_is_traced_by_keyboard(show, report):
    page = show(report)
    page.keyboard.type("/fires at 1240\n")
    expect(page.locator("#verdict")).to_contain_text("is request 2. Event 1 was paged out at the")
    while page.evaluate("document.activeElement.textContent") != "request 2":
        assert page.evaluate("Boolean(document.activeElement.closest('#bar, #answer'))")
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_have_text("Request 2, as sent")
    expect(page.locator("#title")).to_be_focused()
    expect(page.locator("#messages mark")).to_have_count(0)
    page.locator("#slider").press("ArrowRight")
    expect(page.locator("#chosen")).to_have_text("The chosen request, 3, held it by recall.")
    expect(page.locator("#messages mark")).to_be_visible()
    page.locator("#verdict").get_by_role("link", name="Event 1", exact=True).press("Enter")
    expect(page.locator("#source-0")).to_be_focused()
    expect(page.locator("#source-0")).to_contain_text(MARKUP)
    page.locator("#later").press("Enter")
    expect(page.locator("#source-30")).to_be_focused()


def test_recalled_text_is_folded_listed_and_linked_by_mouse(show, report):
    page = show(report, "#request=4")
    asked = page.locator("#messages article", has_text="How hot")
    expect(asked.locator("pre").first).to_have_text("How hot is our kiln?")
    expect(asked.locator("pre.recalled")).to_be_hidden()
    asked.get_by_text("Recalled text").click()
    expect(asked.locator("pre.recalled")).to_be_visible()
    expect(page.locator("#messages .gone")).to_have_text(re.compile("erased since it was sent"))

    recalled = page.locator("#recalled")
    if recalled.get_attribute("open") is None:  # a long list starts folded
        recalled.locator("summary").click()
    expect(recalled.locator("li", has_text="1240")).to_contain_text("Carried over from request 3")
    expect(recalled).to_contain_text('Note "drink"')
    recalled.get_by_role("link", name="Event 1 of another chat").click()
    expect(page.locator("#events")).to_contain_text("Our kiln is blue.")
    page.go_back()
    recalled.get_by_role("link", name="Event 1", exact=True).click()
    expect(page.locator("#source-0")).to_contain_text("passages of it were brought back")
    page.locator("#source-0").get_by_role("link", name="See it as sent").click()
    expect(asked.locator("pre.recalled")).to_be_in_viewport()


def test_an_excerpt_links_to_its_whole_event_and_the_link_opens_it_again(show, report):
    page = show(report)
    page.fill("#search", "zebra crossing")
    expect(page.locator("#verdict")).to_contain_text("0 of 5 requests are known to have held")
    expect(page.locator("#verdict")).to_contain_text("Event 76 was excerpted")
    expect(page.locator("#verdict")).to_contain_text("Erased, and so not searched: Event 74.")
    page.locator("#shortened summary").click()
    page.locator("#shortened a").click()
    expect(page.locator("#events mark")).to_be_in_viewport()
    assert page.url.endswith("#request=5&event=76")
    page.reload()
    expect(page.locator("#search")).to_have_value("zebra crossing")
    expect(page.locator("#events mark")).to_be_in_viewport()
    expect(page.locator("#source-75")).to_contain_text("In request 5 it was excerpted")
    page.locator("#number").fill("2")
    page.locator("#number").press("Enter")
    expect(page.locator("#source-75")).to_contain_text("It came after request 2.")


def test_results_go_on_and_search_is_at_hand_in_a_narrow_window(show, report):
    page = show(report, "#event=60", width=NARROWEST)
    expect(page.locator("#search")).to_be_in_viewport()
    page.fill("#search", "north depot")
    expect(page.locator("#verdict h2")).to_be_in_viewport()
    for count in 60, 70:
        page.locator("#results button").click()
        expect(page.locator("#results li")).to_have_count(count)
    expect(page.locator("#results button")).to_be_hidden()
    assert page.evaluate(OVERFLOW) == 0
    page.get_by_role("link", name="As sent", exact=True).click()
    expect(page.locator("#title")).to_be_visible()
    assert page.evaluate(OVERFLOW) == 0


def test_the_events_that_were_left_out_are_counted_one_by_one(show, report):
    states = [form_in(report, source, 1).state for source in report.sources[:72]]
    left_out = show(report, "#request=2").locator("#left-out summary")
    assert states.count("paged out") > 50
    expect(left_out).to_have_text(f"Left out ({states.count('paged out')})")


def test_each_chart_has_its_own_legend_in_both_colour_schemes(show, report):
    page, backgrounds = show(report), set()
    colours = "nodes => nodes.map(n => getComputedStyle(n).getPropertyValue('--colour')).sort()"
    for scheme in "dark", "light":
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        for chart in "history", "parts":
            drawn = page.locator(f"#{chart} path:not(.grid, .chosen, .held)")
            expect(drawn.first).to_be_attached()
            listed = page.locator(f"#{chart}-legend li")
            assert drawn.evaluate_all(colours) == listed.evaluate_all(colours)
    assert len(backgrounds) == 2
    page.locator("#parts").click(position={"x": 60, "y": 50})
    page.get_by_role("button", name="Next cut").click()
    expect(page.locator("#title")).to_have_text("Request 2, as sent")
    page.get_by_text("How tokens and cost are compared").click()
    expect(page.get_by_text("priced at 0.1 of a plain token")).to_be_visible()


def test_a_thread_without_requests_can_be_read_and_searched(show, library, database):
    chatter(small(library))
    page = show(report_of(library, database))
    expect(page.locator("#events article")).to_have_count(30)
    page.fill("#search", "parcel 39")
    page.locator("#results a").click()
    expect(page.locator("#source-39 mark")).to_be_in_viewport()
    page.get_by_role("button", name="Earlier events").click()
    expect(page.locator("#events article")).to_have_count(40)


@pytest.mark.parametrize("dialect", ["text", "anthropic"])
def test_the_page_answers_as_the_terminal_does(show, library, database, dialect):
    made = RandomThread(library, "thread", dialect, random.Random(3))
    page = show(report := report_of(library, database))
    ids = [name for source in report.sources[1:4] for name in (source.id, *source.other_ids[1:])]
    phrases = ["paged out", "a.b*c", "NAÏVE  CAFÉ", "today. The", *ids]
    for phrase in [*phrases, *(made.phrase() for _ in range(8))]:
        page.fill("#search", phrase)
        page.press("#search", "Enter")
        told = page.locator("#verdict > *, #runs p").all_text_contents()
        lines = [line.strip() for line in found(report, phrase).splitlines() if "today" not in line]
        assert told == [line for line in lines if re.match(r"\d|The first that", line)]


def figures(cells):
    return [float(re.sub(r"[^\d.]", "", cell) or 0) for cell in cells.all_text_contents()]


def test_the_bill_adds_up_in_each_table_and_fits_a_narrow_screen(show, billed):
    report, bill = billed
    page = show(report, width=NARROWEST)
    expect(page.locator("#totals")).to_contain_text(f"This thread's cost{report.money.total}")
    page.get_by_role("link", name="The bill").click()
    expect(page.locator("#bill-title")).to_be_in_viewport()
    assert page.evaluate(OVERFLOW) == 0
    for table, columns in {"spending": [1], "largest": [2], "costs": [1, 2, 3, 4]}.items():
        for place in columns:
            *rows, total = figures(page.locator(f"#{table} td:nth-of-type({place})"))
            assert sum(rows) == pytest.approx(total, abs=0.001)
    assert total == pytest.approx(bill, abs=0.0001)
    expect(page.locator("#largest")).to_contain_text("the result of run cat huge.log")
    expect(page.locator("#costs .miss")).to_have_count(2)
    page.locator("#more-costs").click()
    expect(page.locator("#costs tbody tr")).to_have_count(len(report.requests))
    page.select_option("#order", "time")
    page.reload()
    expect(page.locator("#bill")).to_be_visible()


def test_a_cut_shows_what_it_removed_and_a_request_its_reply(show, billed):
    page = show(billed[0], "#view=bill")
    page.locator("#costs tr", has_text="a cut (the budget").get_by_role("link").click()
    expect(page.locator("#warnings")).to_contain_text("What broke the cache: a cut")
    expect(page.locator("#reply")).to_contain_text("ls")
    expect(page.locator("#removed")).to_contain_text("Messages went from")
    expect(page.locator("#removed li").first).to_contain_text("the result of run cat huge.log")
    expect(page.locator("#cost .area.again")).to_be_visible()
