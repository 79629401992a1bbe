import os
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from library_of_context.core.values import ThreadKey
from library_of_context.inspection import report
from library_of_context.store import open_store
from library_of_context.store.sqlite import requests
from tests.support import rules
from tests.support.dialogue import DIALECTS, filler, step, user
from tests.support.programs import Daemon, cli
from tests.support.threads import chatter, small

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
MARKUP = '</script><img src="x" onerror="document.title=1"><!-- $data'


def gathered(library, database):
    library.close()
    with closing(open_store(database, read_only=True)) as store:
        found = report.gather(store, ThreadKey("default", "thread"))
    texts = ["\n".join(found["lines"][line] for line in text) for text in found["texts"]]
    return [[(role, texts[text]) for role, text in r["messages"]] for r in found["requests"]]


def test_every_plain_request_is_rebuilt_exactly(library, database):
    thread, sent = small(library), []
    library.shelve("Parcel 7 is fragile.")
    rule = thread.protect("Be exact.")
    for number in range(30):
        sent.append(
            thread.prepare(
                f"Where is parcel {number % 9}? {filler(20, number)}",
                system_prompt=f"Day {number // 9}.",
            )
        )
        thread.commit(
            filler(3000 if number == 9 else 40, number), role="tool" if number % 3 else "assistant"
        )
        sent.append(thread.build_prompt())
        number == 20 and thread.release(rule.event_id)
    assert gathered(library, database) == [
        [(m["role"], m["content"]) for m in p.messages] for p in sent
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_governed_requests_are_rebuilt_with_their_cards_and_excerpts(library, database, dialect):
    thread, messages, sent = small(library, token_budget=3000), [user("Audit it.")], []
    for number in range(25):
        messages += step(
            dialect, filler(5000 if number == 9 else 300, number), path=f"part_{number}.py"
        )
        sent.append(thread.govern(messages, dialect=dialect, system="Be brief."))
    for prompt, rebuilt in zip(sent, gathered(library, database), strict=True):
        whole = "\n".join(text for _, text in rebuilt)
        assert all(
            text in whole
            for text in rules.strings([prompt.system, prompt.messages])
            if " " in text and "{" not in text
        )


def test_only_the_latest_requests_are_kept(library, database, monkeypatch):
    monkeypatch.setattr(requests, "KEPT_REQUESTS", 3)
    for number in range(6):
        small(library).prepare("Hello.", system_prompt=f"System {number}.")
    assert [messages[0][1] for messages in gathered(library, database)] == [
        "System 3.",
        "System 4.",
        "System 5.",
    ]
    assert b"System 2." not in database.read_bytes()


def test_inspect_works_beside_a_daemon_and_heeds_forget(database, tmp_path):
    with Daemon(database) as daemon:
        daemon.post(
            "/context/prepare", session_id="s", user_message="It is marzipan.", event_id="e"
        )
        assert "1 requests" in cli("--db", database, "inspect", "s").stdout
        assert "`threads`" in cli("--db", database, "inspect", "other", status=1).stderr
        cli("--db", database, "forget", "s", "--event", "e")
        cli("--db", database, "inspect", "s", "--output", "page.html")
    assert "marzipan" not in (tmp_path / "page.html").read_text()
    assert os.name != "posix" or not (tmp_path / "page.html").stat().st_mode & 0o077


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_in_a_real_browser(library, database, tmp_path):
    thread = small(library)
    thread.prepare(f"The kiln fires at 1240 degrees. {MARKUP}")
    for number in range(50):
        chatter(thread, 99)
        thread.prepare(f"Thanks {'!' * number}")
    thread.prepare("How hot is the kiln?")
    library.close()
    cli("--db", database, "inspect", "thread", "--output", "page.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        complaints, fetched = [], []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(url := (tmp_path / "page.html").as_uri())
        expect(page.locator("#totals")).to_contain_text("5,002")
        expect(page.locator("#messages")).to_contain_text(MARKUP)
        expect(page.locator("#reasons")).to_contain_text("shares words")
        assert page.locator("#parts .area").count() == 6

        page.keyboard.type("/1240 kiln")
        expect(page.locator("#results")).to_contain_text("Held by recall in 52")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#title")).to_have_text("Request 1, as sent")
        page.locator("#slider").press("ArrowRight")
        expect(page.locator("#facts")).to_contain_text("cut: the recent window was full")

        backgrounds = set()
        for scheme in "light", "dark":
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(
                page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
            )
        assert len(backgrounds) == 2
        assert (complaints, fetched, page.locator("img").count()) == ([], [url], 0)
