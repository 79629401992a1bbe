"""The manual's chat service, under each of the servers that the page names."""

import http.client
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browsers import chromium_tab, needs_chromium
from tests.support.programs import PATIENCE, cli, eventually, stored_bytes
from tests.support.provider import Provider, Says
from tests.test_docs import blocks

PAGE = "docs/chat-service.md"
DATABASE = Path("data/chat.sqlite")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="gunicorn needs POSIX")


class Client:
    """A connection stays with the worker that accepted it."""

    def __init__(self, port):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)

    def call(self, method, path, user="ann", status=200, **body):
        self.connection.request(method, path, json.dumps(body) if body else None, {"X-User": user})
        response = self.connection.getresponse()
        text = response.read().decode()
        assert response.status == status, text
        return json.loads(text) if "json" in response.getheader("Content-Type") else text


@contextmanager
def serving(command, provider):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    Path("app.py").write_text(blocks(PAGE, "python")[0], encoding="utf-8")
    Path("memory.html").write_text(blocks(PAGE, "html")[0], encoding="utf-8")
    environment = os.environ | {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{provider.url}/v1"}
    words = [sys.executable, "-m", *shlex.split(command.replace("8000", str(port)))]
    with Path("log").open("w") as log:
        server = subprocess.Popen(words, env=environment, stdout=log, stderr=log)
    try:
        yield psutil.Process(server.pid), port
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait(PATIENCE)
    assert not any(word in Path("log").read_text() for word in ("Traceback", "ERROR", "terminate"))


def workers_of(server, port):
    """The two that have answered, found by the connections that they hold."""
    found = {}

    def look():
        with suppress(OSError), closing((client := Client(port)).connection):
            client.call("GET", "/chats")
            mine = client.connection.sock.getsockname()
            for child in server.children():
                if any(tuple(c.raddr) == mine for c in child.net_connections("tcp")):
                    found[child.pid] = child

    def both():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: look(), range(4)))
        return len(found) == 2

    eventually(both)
    return list(found.values())


def client_of(worker, port):
    while True:
        (client := Client(port)).call("GET", "/chats")
        mine = client.connection.sock.getsockname()
        if any(tuple(c.raddr) == mine for c in worker.net_connections("tcp")):
            return client
        client.connection.close()


FIRST, *OTHERS = blocks(PAGE, "sh")[0].splitlines()


@pytest.mark.parametrize(
    "command", [FIRST, *(pytest.param(each, marks=pytest.mark.heavy) for each in OTHERS)]
)
def test_turns_land_on_either_worker_while_commands_export_and_forget(command):
    with Provider() as provider, serving(command, provider) as (server, port):
        workers = workers_of(server, port)

        def call(side, *arguments, **more):
            with closing((client := client_of(workers[side], port)).connection):
                return client.call(*arguments, **more)

        def last_prompt():
            return json.dumps(provider.seen[-1].body["messages"])

        call(0, "PUT", "/chats/a/turns/1", message="My dog is called Bruno.")
        call(1, "PUT", "/chats/a/turns/2", message="My pin is 4471.")
        assert "Bruno" in last_prompt()
        with ThreadPoolExecutor(1) as pool:
            commands = pool.map(
                lambda words: cli("--db", DATABASE, *words).stdout,
                [("export",), ("forget", "a", "--event", "2:user")],
            )
            for turn in range(3, 9):
                assert call(turn % 2, "PUT", f"/chats/a/turns/{turn}", message=f"Turn {turn}.")
            assert "4471" in next(commands) and json.loads(next(commands))["forgotten"]
        assert b"4471" not in stored_bytes(DATABASE)

        for side in 0, 1:
            call(side, "POST", "/chats/a/turns/8/regenerate")
            assert "4471" not in last_prompt() and last_prompt().endswith('Turn 8."}]')
        roles = [event["role"] for event in call(0, "GET", "/chats/a")]
        assert roles == ["user", "assistant"] * 8

        call(1, "PUT", "/chats/b/turns/1", message="What is my dog called?")
        assert "Bruno" in last_prompt()
        call(0, "PUT", "/chats/c/turns/1", user="bob", message="What is my dog called?")
        assert "Bruno" not in last_prompt()
        call(1, "GET", "/chats/a", user="bob", status=400)
        titles = [chat["title"] for chat in call(0, "GET", "/chats")]
        assert titles == ["What is my dog called?", "My dog is called Bruno."]

        assert call(1, "DELETE", "/account") == {"chats_erased": 2}
        assert call(0, "GET", "/chats") == [] and b"Bruno" not in stored_bytes(DATABASE)
        assert not provider.refusals


@needs_chromium
def test_the_memory_page_shows_and_changes_what_new_chats_get():
    with (
        Provider(lambda seen: Says(f"Reply {len(provider.seen)}.")) as provider,
        serving(FIRST, provider) as (server, port),
        chromium_tab() as page,
    ):
        workers_of(server, port)
        page.set_extra_http_headers({"X-User": "ann"})
        remembered, hidden = page.locator("#remembered li"), page.locator("#hidden li")

        def in_a_new_chat(message, incognito=True):
            page.goto(f"http://127.0.0.1:{port}/")
            page.get_by_label("Incognito").set_checked(incognito)
            page.get_by_label("Message").fill(message)
            page.get_by_role("button", name="Send").click()
            expect(page.get_by_role("status")).to_contain_text("Reply", timeout=1000 * PATIENCE)
            return json.dumps(provider.seen[-1].body["messages"])

        in_a_new_chat("My dog is called <b>Bruno</b>.", incognito=False)
        assert "Bruno" in in_a_new_chat("Is warfarin bad for my dog?")
        expect(remembered).to_contain_text(["My dog is called <b>Bruno</b>."])
        expect(remembered).to_have_count(1)

        remembered.get_by_role("button", name="Hide").click()
        expect(hidden).to_have_count(1)
        prompt = in_a_new_chat("What is my dog called?")
        assert "Bruno" not in prompt and "warfarin" not in prompt
        hidden.get_by_role("button", name="Restore").click()
        remembered.get_by_role("button", name="Erase").click()
        expect(page.locator("li")).to_have_count(0)
        assert b"Bruno" not in stored_bytes(DATABASE)

        Path("my lease.txt").write_text("The lease ends on 9 Floreal.")
        page.get_by_label("Upload").set_input_files("my lease.txt")
        expect(page.locator("#documents li")).to_contain_text(["my lease.txt"])
        assert "Floreal" in in_a_new_chat("When does my lease end?")
        page.get_by_role("button", name="Delete").click()
        expect(page.locator("li")).to_have_count(0)
        assert b"Floreal" not in stored_bytes(DATABASE)
