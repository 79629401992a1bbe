"""Time hooks, the MCP server's start and `serve` beside release 1.0.0, turn about."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mcp import Client, StdioServerParameters

from bench import clients, release
from bench.daemon import command, serving
from bench.filling import THREAD, database
from bench.places import DATABASE, ROOT, scratch
from bench.report import Row, Table
from bench.talk import Talk

_EVENTS = 1000
_CLIENTS, _THREADS, _THREAD_EVENTS = 8, 64, 100
_LOADS = 3  # of each release's `serve`


class _Side(NamedTuple):
    """One release, and a database that it filled."""

    environment: Mapping[str, str]
    folder: Path


def _fill(target: str, cache: str, distinct: str, *chat: str) -> None:
    talk = Talk([Path(path) for path in chat], int(distinct))
    sizes = {"events": _EVENTS, "others": _THREADS, "each": _THREAD_EVENTS}
    with database(Path(cache), talk, **sizes) as folder:
        shutil.copytree(folder, target, dirs_exist_ok=True)


def _hook(talk: Talk, name: str, side: _Side) -> float:
    text = next(talk.fresh)
    event = {"session_id": THREAD, "hook_event_name": name, "source": "compact", "prompt": text}
    tool = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_response": text}
    given = json.dumps(event | tool | {"tool_use_id": f"toolu_{text.split()[-1]}"})
    hook = command(side.folder, "hook", "claude-code")
    started = time.perf_counter()
    done = subprocess.run(hook, input=given, env=side.environment, text=True, capture_output=True)
    if done.stderr or done.returncode:  # a hook that fails still exits with 0
        raise RuntimeError(done.stderr)
    return 1000 * (time.perf_counter() - started)


def _handshake(mode: str, side: _Side) -> float:
    words = ["-m", "library_of_context.mcp_server", "--db", str(side.folder / DATABASE)]
    server = StdioServerParameters(command=sys.executable, args=words, env=dict(side.environment))

    async def until_listed() -> float:
        started = time.perf_counter()
        async with Client(server, mode=mode) as client:
            await client.list_tools()
            return 1000 * (time.perf_counter() - started)

    return asyncio.run(until_listed())


def _turns_a_second(talk: Talk, seconds: float, side: _Side) -> float:
    with scratch() as folder:
        shutil.copytree(side.folder, folder, dirs_exist_ok=True)
        with serving(folder, environment=side.environment) as daemon:
            row = asyncio.run(clients.load(daemon, talk, _CLIENTS, _THREADS, seconds, set()))
    if row["Errors"]:
        raise RuntimeError(f"{row['Errors']} turns failed.")
    return row[clients.INDEXED]


def _row(case: str, measure: Callable[[_Side], float], sides: Sequence[_Side], runs: int) -> Row:
    found = [[measure(side) for side in sides] for _ in range(runs)]
    old, new = map(median, zip(*found, strict=True))
    return {"Case": case, "1.0.0": old, "Now": new, "Ratio": new / old}


def _starts(talk: Talk, sides: Sequence[_Side], runs: int) -> Iterator[Row]:
    def hooks(server: str) -> Iterator[Row]:
        for name in "UserPromptSubmit", "PostToolUse":
            yield _row(f"Hook, {name}, {server}, ms", partial(_hook, talk, name), sides, runs)

    for side in sides:
        _hook(talk, "SessionStart", side)
    yield from hooks("no server")
    with ExitStack() as stack:
        for side in sides:
            daemon = stack.enter_context(serving(side.folder, environment=side.environment))
            asyncio.run(daemon.settled())
        yield from hooks("`serve` running")
    for mode in "auto", "legacy":
        yield _row(f"MCP handshake, {mode} mode, ms", partial(_handshake, mode), sides, runs)


def programs(chat: Sequence[Path], distinct: int, cache: Path, runs: int, seconds: int) -> Table:
    talk, rows, sides = Talk(chat, distinct), list[Row](), list[_Side]()
    with ExitStack() as stack:
        for environment in release.environment(stack.enter_context(scratch())), os.environ:
            sides.append(_Side(environment, folder := stack.enter_context(scratch())))
            arguments = map(str, (folder, cache, distinct, *(path.resolve() for path in chat)))
            fill = [sys.executable, "-m", "bench.programs", *arguments]
            subprocess.run(fill, env=environment, cwd=ROOT, check=True)
        if seconds:
            load = partial(_turns_a_second, talk, seconds)
            rows.append(_row("Turns a second through `serve`", load, sides, _LOADS))
        if runs:
            rows += _starts(talk, sides, runs)
    notes = [
        f"Turns are those of {_CLIENTS} clients, as in `clients`, with indexing: the median of "
        f"{_LOADS} loads of {seconds} s. The other rows are medians of {runs} whole processes.",
        f"A hook is on a thread of {_EVENTS:,} events that its host has compacted, so a prompt is "
        "searched for. The handshake ends when the SDK's client has the list of tools.",
    ]
    return Table("programs", "The programs, against release 1.0.0", rows, notes)


if __name__ == "__main__":
    _fill(*sys.argv[1:])
