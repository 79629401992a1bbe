"""Run our programs as their users do: in processes of their own."""

import http.client
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

from library_of_context.store.locations import location, side_path

CLI = [sys.executable, "-m", "library_of_context"]
MCP = [sys.executable, "-m", "library_of_context.mcp_server"]
PATIENCE = 90  # seconds; a hang fails a test, and slowness does not


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def cli(*arguments, status=0, stdin="", **options):
    command = [*CLI, *map(str, arguments)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", timeout=PATIENCE, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, **options).stdout)


def stored_values(url):
    import psycopg

    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'library_of_context'"
    with psycopg.connect(url) as db:
        return b" ".join(
            value if isinstance(value, bytes) else str(value).encode()
            for (table,) in db.execute(tables).fetchall()
            for row in db.execute(f"TABLE library_of_context.{table}")
            for value in row
        )


def stored_bytes(database):
    """The database and its WAL, read by another process so that this one keeps its locks.

    Of PostgreSQL, which keeps what is deleted in its own files for a time, only the rows.
    """
    if not isinstance(database, Path):
        return stored_values(database)
    script = (
        "import sys\nfor name in sys.argv[1:]: sys.stdout.buffer.write(open(name, 'rb').read())"
    )
    files = [str(p) for p in database.parent.glob(f"{database.name}*")]
    return subprocess.run(
        [sys.executable, "-c", script, *files], capture_output=True, check=True
    ).stdout


class Daemon:
    def __init__(self, database, *serve_flags, flags=("--embedder", "none"), port=0):
        self.database, self.port = database, port
        self.token_file = side_path(location(database), ".daemon-token")
        self.log = self.token_file.with_name("daemon.log")
        self._command = [*CLI, "--db", str(database), *flags, "serve", *map(str, serve_flags)]

    def __enter__(self):
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a") as log:
            command = [*self._command, "--port", str(self.port)]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        greeting = self.process.stdout.readline()
        assert greeting, self.log.read_text()
        self.url = greeting.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        self.token = self.token_file.read_text().strip()
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=PATIENCE)

    def request(self, method, path, body=None, headers=None):
        """The response, with its JSON as `value`. A header given as None is left out."""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            **(headers or {}),
        }
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(
                method, path, data, {k: v for k, v in headers.items() if v is not None}
            )
            response = connection.getresponse()
            response.data = response.read()
        finally:
            connection.close()
        response.value = (
            json.loads(response.data) if "json" in response.getheader("Content-Type", "") else None
        )
        return response

    def post(self, path, **body):
        response = self.request("POST", path, body)
        assert response.status < 300, response.value
        return response.value

    def get(self, path):
        return self.request("GET", path).value


class McpProcess:
    """An MCP server, spoken to line by line."""

    def __init__(self, *flags, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*MCP, *map(str, flags)], **pipes, **options)
        self._sent = 0

    def __enter__(self):
        client = {"name": "test", "version": "1"}
        self.hello = self.rpc(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
        )
        self._send(method="notifications/initialized")
        return self

    def __exit__(self, *_):
        self.rest = self.process.communicate(timeout=PATIENCE)[0]

    def _send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def rpc(self, method, /, **params):
        self._sent += 1
        self._send(id=self._sent, method=method, params=params)
        reply = json.loads(self.process.stdout.readline())
        assert reply["id"] == self._sent
        return reply["result"]

    def raw(self, tool, **arguments):
        return self.rpc("tools/call", name=f"library_{tool}", arguments=arguments)

    def call(self, tool, **arguments):
        result = self.raw(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]
