"""The page in Firefox. `test_page.py` covers its behaviour more fully, in Chromium."""

import re

import pytest
from marionette_driver.keys import Keys

from library_of_context.inspection.page import html
from tests.support.browsers import OVERFLOW, firefox, in_a_narrow_frame, needs_firefox
from tests.support.inspection import MARKUP, found
from tests.support.programs import eventually

pytestmark = [needs_firefox, pytest.mark.heavy]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture
def file(report, tmp_path):
    (file := tmp_path / "page.html").write_text(html(report), encoding="utf-8")
    return file


def one(browser, selector):
    return browser.find_element("css selector", selector)


def test_a_phrase_is_traced_and_survives_a_reload(browser, file, report):
    browser.navigate(file.as_uri())
    one(browser, "#search").send_keys("fires at 1240", Keys.ENTER)
    told = browser.find_elements("css selector", "#verdict > *, #runs p")
    lines = found(report, "fires at 1240").splitlines()
    expected = [line for line in lines if re.match(r"\d|The first that|These may|Erased", line)]
    assert sorted(node.text for node in told) == sorted(expected)
    browser.find_element("link text", "Event 1").click()
    assert MARKUP in one(browser, "#source-0").text
    browser.refresh()
    assert one(browser, "#source-0 mark").text == "fires at 1240"
    assert browser.execute_script("return document.images.length") == 0


def test_the_charts_are_drawn_and_choose_a_request(browser, file):
    browser.navigate(file.as_uri())
    assert one(browser, "#parts .area.recent").rect["height"] > 20
    one(browser, "#parts").click()  # in its middle
    eventually(lambda: one(browser, "#title").text == "Request 3, as sent")


@pytest.mark.parametrize("address", ["#request=4", "#event=76"])
def test_each_view_fits_a_narrow_screen(browser, file, address):
    in_a_narrow_frame(browser, file, address)
    assert one(browser, "#parts path").is_displayed()
    assert browser.execute_script(f"return {OVERFLOW}") == 0


def test_the_bill_is_shown_on_a_narrow_screen(browser, billed, tmp_path):
    (file := tmp_path / "page.html").write_text(html(billed[0]), encoding="utf-8")
    in_a_narrow_frame(browser, file, "#view=bill")
    assert billed[0].money.total in one(browser, "#spending tfoot").text
    assert one(browser, "#cost .area.again").rect["height"] > 20
    assert browser.execute_script(f"return {OVERFLOW}") == 0
