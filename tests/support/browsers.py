"""Real browsers for the pages. Chromium is driven by Playwright, and Firefox by Marionette."""

import os
import shutil
from contextlib import contextmanager
from unittest import mock

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
needs_firefox = pytest.mark.skipif(not FIREFOX, reason="needs Firefox")
NARROWEST = 320  # pixels
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@contextmanager
def chromium_tab():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page()


@contextmanager
def showing(tab, file):
    """Gives a function that opens a page. None may complain, fetch anything or make an image."""
    complaints = []
    listeners = {
        "pageerror": lambda error: complaints.append(error),
        "console": lambda message: complaints.append(message.text),
        "request": lambda asked: asked.url.startswith(file.as_uri()) or complaints.append(asked),
    }

    def open_(text, address="", width=1400):
        file.write_text(text, encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(file.as_uri() + address)
        return tab

    for name, listener in listeners.items():
        tab.on(name, listener)
    yield open_
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert (complaints, tab.locator("img").count()) == ([], 0)


@contextmanager
def firefox(home):
    """It looks up no host, and its settings service is off, so it reaches no network."""
    from marionette_driver.marionette import Marionette

    with mock.patch.dict(os.environ, HOME=str(home), MOZ_REMOTE_SETTINGS_DEVTOOLS="1"):
        browser = Marionette(
            bin=FIREFOX,
            port=0,
            headless=True,
            workspace=str(home),
            gecko_log=str(home / "gecko.log"),
            prefs={"network.dns.disabled": True, "network.proxy.type": 0},
        )
        try:
            browser.start_session()
            browser.timeout.implicit = 5
            browser.set_window_rect(width=1400, height=900)
            yield browser
        finally:
            browser.cleanup()


def in_a_narrow_frame(browser, file, address=""):
    """Firefox's window cannot be made as narrow as a phone."""
    frame = f'<iframe src="{file.name}{address}" width="{NARROWEST}" height="700"></iframe>'
    (outer := file.with_name("frame.html")).write_text(frame, encoding="utf-8")
    browser.navigate(outer.as_uri())
    browser.switch_to_frame(0)
