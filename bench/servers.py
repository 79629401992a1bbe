"""A throwaway PostgreSQL, a PgBouncer in front of it, and a relay that counts, delays and cuts.

Each listens on a free loopback port and keeps its files in a temporary folder.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import psutil

ROLE = "app"  # no superuser
_START_SECONDS = 60


def program(name: str) -> str | None:
    """Debian keeps the server's programs off the path."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = os.pathsep.join(map(str, [*folders, "/usr/sbin", os.environ.get("PATH", "")]))
    return shutil.which(name, path=path)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def through(port: int, url: str) -> str:
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


class _Program:
    _at_once: signal.Signals = signal.SIGQUIT  # what ends it with no wait for its clients

    def __init__(self) -> None:
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="library-of-context-"))
        self.log = self.folder / "log"
        self._options: dict[str, Any] = {"cwd": self.folder, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # neither program runs as root
            shutil.chown(self.folder, "nobody")
            self._options["user"] = "nobody"

    def _launch(self, command: list[Any], url: str) -> None:
        """Returns when the URL answers."""
        import psycopg

        deadline, self.process = time.monotonic() + _START_SECONDS, None
        while time.monotonic() < deadline:
            if self.process is None or self.process.poll() is not None:  # as a supervisor would
                with self.log.open("a") as log:
                    self.process = subprocess.Popen(
                        command, stdout=log, stderr=log, **self._options
                    )
            with suppress(psycopg.OperationalError), psycopg.connect(url):
                return
            time.sleep(0.05)
        raise RuntimeError(f"{command[0]} did not start:\n{self.log.read_text()[-2000:]}")

    def stop(self, how: int = signal.SIGINT) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def __exit__(self, *_: object) -> None:
        self.stop(self._at_once)
        shutil.rmtree(self.folder)


class Postgres(_Program):
    """With the default settings but for these."""

    def __init__(self, **settings: object) -> None:
        if not program("initdb"):
            raise SystemExit("This needs PostgreSQL's server. Run: apt-get install postgresql")
        super().__init__()
        self.password = f"secret-{secrets.token_hex(8)}"
        self._settings = settings | {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": self.folder,
        }
        self._admin = f"host={self.folder} port={self.port} user=postgres"

    def __enter__(self) -> Self:
        flags = "-D data -U postgres -E UTF8 --no-sync --auth-local=trust --auth-host=scram-sha-256"
        subprocess.run(
            [program("initdb"), *flags.split()], check=True, capture_output=True, **self._options
        )
        self.start()
        self.as_admin(f"CREATE ROLE {ROLE} LOGIN PASSWORD '{self.password}'")
        return self

    def start(self) -> None:
        flags = [f"--{name}={value}" for name, value in self._settings.items()]
        self._launch([program("postgres"), "-D", "data", *flags], self._admin)

    def _processes(self) -> list[psutil.Process]:
        first = psutil.Process(self.process.pid)
        return [first, *first.children()]

    def kill(self) -> None:
        """Every process of it, with no chance to write what it holds."""
        self.process.send_signal(signal.SIGSTOP)  # so that it starts no more
        for each in reversed(self._processes()):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait()

    def cpu_seconds(self) -> float:
        """The first process goes last, as it takes over the time of each child that ends."""
        seconds = 0.0
        for each in reversed(self._processes()):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(each.cpu_times()[:4])
        return seconds

    def as_admin(self, statement: str, database: str = "postgres") -> list[Any]:
        import psycopg

        with psycopg.connect(self._admin, dbname=database, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self, options: str = f"OWNER {ROLE}") -> str:
        name = f"library_{secrets.token_hex(4)}"
        self.as_admin(f"CREATE DATABASE {name} {options}")
        return f"postgresql://{ROLE}:{self.password}@127.0.0.1:{self.port}/{name}"


class Bouncer(_Program):
    """In transaction mode. It hands out its connections in turn, so none stays with a client."""

    # It has no handler for SIGQUIT, which a shell makes its background jobs ignore.
    _at_once = signal.SIGKILL

    def __init__(self, server: Postgres) -> None:
        super().__init__()
        self._server = server

    def __enter__(self) -> Self:
        server = self._server
        (self.folder / "users").write_text(f'"{ROLE}" "{server.password}"\n')
        (self.folder / "settings").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\nserver_round_robin = 1\nserver_login_retry = 1\n"
        )
        url = f"postgresql://{ROLE}:{server.password}@127.0.0.1:{self.port}/postgres"
        self._launch([program("pgbouncer"), "settings"], url)
        return self


class Relay:
    """A network between clients and a server that is given `sslmode=disable`."""

    def __init__(self, port: int, delay_seconds: float = 0) -> None:
        self._target, self._delay = ("127.0.0.1", port), delay_seconds
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.round_trips = 0
        self.cut_at: tuple[str, int] | None = None  # lose the "request" or "answer" of that trip

    def _forward(self, source: socket.socket, sink: socket.socket, side: str) -> None:
        unread = b""
        with suppress(OSError), source:
            while data := source.recv(2**20):
                if self.cut_at == (side, self.round_trips):
                    self.cut_at = None
                    break
                if side == "answer":
                    unread = self._count(unread + data)
                    if self._delay:
                        time.sleep(self._delay)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _count(self, data: bytes) -> bytes:
        """A message is a letter and its length. Z ends each answer that a client waits for."""
        at = 0
        while at + 5 <= len(data):
            if (end := at + 1 + int.from_bytes(data[at + 1 : at + 5])) > len(data):
                break
            self.round_trips += data[at] == ord("Z")
            at = end
        return data[at:]

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._target)
                for way in (client, server, "request"), (server, client, "answer"):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._forward, args=way, daemon=True).start()

    @contextmanager
    def to(self, url: str) -> Iterator[str]:
        threading.Thread(target=self._accept, daemon=True).start()
        with self._listener:
            try:
                yield f"{through(self.port, url)}?sslmode=disable&gssencmode=disable"
            finally:
                with suppress(OSError):
                    self._listener.shutdown(socket.SHUT_RDWR)
