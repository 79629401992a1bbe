"""A real `serve` in its own process, and a client for it."""

import asyncio
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from bench.places import DATABASE

_PATIENCE_SECONDS = 300


class Daemon(NamedTuple):
    process: subprocess.Popen[str]
    url: str
    token: str

    def client(self) -> "Client":
        return Client(self.url, {"Authorization": f"Bearer {self.token}"})


class Client:
    """Its calls raise aiohttp.ClientError for anything but success."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.session = aiohttp.ClientSession(
            url,
            headers=headers,
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(_PATIENCE_SECONDS),
            raise_for_status=True,
        )

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    async def post(self, path: str, /, **body: Any) -> bytes:
        async with self.session.post(path, json=body) as response:
            return await response.read()

    async def get(self, path: str) -> Any:
        async with self.session.get(path) as response:
            return await response.json()

    async def flush(self, session_id: str) -> None:
        await self.post("/context/flush", session_id=session_id, timeout_seconds=240)

    async def indexed(self) -> None:
        """Only watches: nothing asks the daemon to index."""
        while (await self.get("/stats"))["sqlite"]["pending_embeddings"]:
            await asyncio.sleep(0.1)


def command(folder: Path, *arguments: str) -> list[str]:
    return [sys.executable, "-m", "library_of_context", "--db", str(folder / DATABASE), *arguments]


@contextmanager
def serving(
    folder: Path, *flags: str, environment: Mapping[str, str] | None = None
) -> Iterator[Daemon]:
    serve = command(folder, "serve", "--port", "0", *flags)
    with subprocess.Popen(serve, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (greeting := process.stdout.readline()):
                raise RuntimeError("The daemon did not start.")
            token = (folder / f"{DATABASE}.daemon-token").read_text().strip()
            yield Daemon(process, greeting.split()[-1], token)
        finally:
            process.terminate()
