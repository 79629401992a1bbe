"""A filled database, and each of the ways in which users reach it."""

import http.client
import json
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from pathlib import Path
from typing import Any

from propcache.api import cached_property

from bench.filling import THREAD, settle
from bench.operations import perform
from bench.talk import Talk
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext, ops

USER = "the user"
EVENTS_A_CHAT = 10
_LONG_AGO = "2020-01-01T00:00:00Z"


class _Provider(BaseHTTPRequestHandler):
    """It answers at once, so that a request's time is the proxy's."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        reply = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Noted."}}]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: object) -> None:
        pass


class Site(ExitStack):
    """One thread has `events` events, and one user as many in chats. There is a book for each chat.

    A server starts when it is first called.
    """

    def __init__(self, database: str, folder: Path, talk: Talk, cache: Path, events: int) -> None:
        super().__init__()
        self.database, self.folder, self.talk, self.events = database, folder, talk, events
        self.chats, self.numbers = events // EVENTS_A_CHAT, count()
        self.transcript: list[Any] = []
        with LibraryOfContext(database, embedder=CachedModel(cache)) as self.library:
            self._ingest(THREAD, [{"message": turn.message} for turn in talk.history(events)])
            self.add_chats("default", USER)
            for turn in talk.history(self.chats):
                self.library.shelve(turn.text)
            settle(self.library)
        self.library = self.enter_context(LibraryOfContext(database))

    def _ingest(self, session_id: str, entries: list[Any], **whose: str) -> None:
        for start in range(0, len(entries), 1000):
            some = entries[start : start + 1000]
            perform(self.library, ops.Ingest, session_id=session_id, entries=some, **whose)

    def add_chats(self, collection: str, user_id: str) -> None:
        turns = self.talk.history(self.events)
        for number in range(self.chats):
            said = islice(turns, EVENTS_A_CHAT)
            entries = [{"message": turn.message, "occurred_at": _LONG_AGO} for turn in said]
            self._ingest(f"chat-{number}", entries, collection=collection, user_id=user_id)

    def text(self) -> str:
        return next(self.talk.fresh)

    def name(self) -> str:
        return f"new-{next(self.numbers)}"

    def _program(self, *words: str, **pipes: Any) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", *words]
        process = self.enter_context(subprocess.Popen(command, text=True, **pipes))
        self.callback(process.terminate)
        return process

    @cached_property
    def daemon(self) -> tuple[int, str]:
        """Its port and its token."""
        provider = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Provider))
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        self.callback(provider.shutdown)
        upstream, token = f"http://127.0.0.1:{provider.server_port}/v1", self.folder / "token"
        flags = "--port", "0", "--openai-upstream", upstream, "--auth-token-file", str(token)
        words = "library_of_context", "--db", self.database, "serve", *flags
        greeting = self._program(*words, stdout=subprocess.PIPE).stdout.readline()
        return int(greeting.rpartition(":")[2]), token.read_text().strip()

    def post(self, path: str, body: dict[str, Any], session_id: str = "") -> None:
        port, token = self.daemon
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        if session_id:
            headers = {**headers, "Authorization": "Bearer unused", "X-Library-Token": token}
            headers["X-Library-Session"] = session_id
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", path, json.dumps(body), headers)
            response = connection.getresponse()
            if (answer := response.read()) and response.status >= 300:
                raise RuntimeError(f"{path}: {answer!r}")

    @cached_property
    def _mcp(self) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        server = self._program("library_of_context.mcp_server", "--db", self.database, **pipes)
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        _send(server, id=0, method="initialize", params=hello)
        server.stdout.readline()
        _send(server, method="notifications/initialized")
        return server

    def tool(self, name: str, arguments: dict[str, Any]) -> None:
        params = {"name": f"library_{name}", "arguments": arguments}
        _send(self._mcp, id=next(self.numbers) + 1, method="tools/call", params=params)
        if (result := json.loads(self._mcp.stdout.readline())["result"])["isError"]:
            raise RuntimeError(f"{name}: {result}")

    def command(self, words: list[str], given: str = "") -> None:
        command = [sys.executable, "-m", "library_of_context", "--db", self.database, *words]
        done = subprocess.run(command, input=given, text=True, capture_output=True, cwd=self.folder)
        if done.returncode or (words[0] == "hook" and done.stderr):  # a hook always exits with 0
            raise RuntimeError(f"{words[0]}: {done.stderr}")


def _send(server: subprocess.Popen[str], **message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
