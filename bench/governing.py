"""What governing adds to an agent's step: as a call, through the proxy, and as a hook."""

import asyncio
import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from bench import tokens
from bench.daemon import Client, command, serving
from bench.filling import THREAD, database, settle
from bench.places import DATABASE, scratch
from bench.report import Row, Table, percentiles
from bench.talk import Talk
from bench.turns import exchanges, timed
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext

_HOOK_EVENTS = 1000


def _tool_loop(texts: Iterator[str], lines: int) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "content": next(texts)}
    for step in range(10**9):
        function = {"name": "read", "arguments": json.dumps({"path": f"notes/part_{step}.md"})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        result = "\n".join(next(texts) for _ in range(lines))
        yield {"role": "tool", "tool_call_id": call["id"], "content": result}


@contextmanager
def _stepping(talk: Talk, cache: Path, length: int) -> Iterator[Callable[[str, str], float]]:
    """Gives a function that adds a reply and a user's message, and times `govern` on the latter."""
    messages = [turn.message for turn in talk.history(length - 1)]

    def step(asked: str, reply: str) -> float:
        messages.append({"role": "assistant", "content": reply})
        thread.govern(messages)
        messages.append({"role": "user", "content": asked})
        seconds = timed(lambda: thread.govern(messages))
        thread.flush()
        return seconds

    with scratch() as folder:
        with LibraryOfContext(folder / DATABASE, embedder=CachedModel(cache)) as library:
            library.open_context_governor(THREAD).govern(messages)
            settle(library)
        with LibraryOfContext(folder / DATABASE) as library:
            settle(library)
            thread = library.open_context_governor(THREAD)
            yield step


def _govern(talk: Talk, cache: Path, lengths: Sequence[int], steps: int) -> list[Row]:
    with ExitStack() as stack:
        sides = [stack.enter_context(_stepping(talk, cache, length)) for length in lengths]
        _, *rounds = ([step(*pair) for step in sides] for pair in exchanges(talk, 1 + steps))
    return [
        {"Case": f"`govern`, {length:,} messages and a new one", **percentiles(seconds)}
        for length, seconds in zip(lengths, zip(*rounds, strict=True), strict=True)
    ]


async def _proxy(talk: Talk, size: int, steps: int) -> list[Row]:
    loop, messages, received = _tool_loop(talk.fresh, 8), [], []
    while tokens.size(messages) < size or messages[-1]["role"] != "tool":
        messages.append(next(loop))

    async def upstream(request: web.Request) -> web.Response:
        received.append(await request.read())
        return web.json_response({"choices": [{"index": 0, "message": reply}]})

    async def send(client: Client, body: bytes) -> float:
        headers = {"Content-Type": "application/json", "X-Library-Session": THREAD}
        started = time.perf_counter()
        async with client.session.post("/v1/chat/completions", data=body, headers=headers) as sent:
            await sent.read()
        return time.perf_counter() - started

    app = web.Application(client_max_size=2**28)
    app.router.add_post("/v1/chat/completions", upstream)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    between, at_cuts, previous = [], [], []
    try:
        with scratch() as folder, serving(folder, "--openai-upstream", f"{url}/v1") as daemon:
            async with daemon.client("X-Library-Token") as proxy, Client(url, {}) as direct:
                for step in range(steps + 1):
                    reply = next(loop)
                    body = json.dumps({"model": "any", "messages": messages}).encode()
                    added = -await send(direct, body) + await send(proxy, body)
                    governed = json.loads(received.pop())["messages"]
                    if step:
                        (between if governed[: len(previous)] == previous else at_cuts).append(
                            added
                        )
                    async with daemon.client() as http:  # stands for the model's time to answer
                        await http.flush(THREAD)
                    previous, messages = governed, [*messages, reply, next(loop)]
                    received.clear()
    finally:
        await runner.cleanup()
    name = f"Added by the proxy, {size:,} tokens"
    cases = {f"{name}, between cuts": between, f"{name}, at a cut": at_cuts}
    return [{"Case": case, **percentiles(seconds)} for case, seconds in cases.items() if seconds]


def _hooks(talk: Talk, cache: Path, runs: int) -> list[Row]:
    def run(folder: Path, name: str) -> float:
        text = next(talk.fresh)
        event = {"session_id": THREAD, "hook_event_name": name, "cwd": str(folder), "prompt": text}
        tool = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_response": text}
        given = json.dumps(event | tool | {"tool_use_id": f"toolu_{text.split()[-1]}"})
        hook = command(folder, "hook", "claude-code")
        started = time.perf_counter()
        done = subprocess.run(hook, input=given, text=True, capture_output=True, check=True)
        if done.stderr:  # a hook that fails still exits with 0
            raise RuntimeError(done.stderr)
        return time.perf_counter() - started

    def rows(folder: Path, server: str) -> Iterator[Row]:
        for name in "UserPromptSubmit", "PostToolUse":
            seconds = [run(folder, name) for _ in range(runs + 1)][1:]
            yield {"Case": f"Hook, {name}, {server}", **percentiles(seconds)}

    with database(cache, talk, events=_HOOK_EVENTS) as folder:
        compacted = {"session_id": THREAD, "hook_event_name": "SessionStart", "source": "compact"}
        send = partial(subprocess.run, text=True, capture_output=True, check=True)
        send(command(folder, "hook", "claude-code"), input=json.dumps(compacted))
        alone = list(rows(folder, "no server"))
        with serving(folder):
            return [*alone, *rows(folder, "server running")]


def governing(
    talk: Talk, cache: Path, messages: Sequence[int], size: int, steps: int, hooks: int
) -> Table:
    rows = [*_govern(talk, cache, messages, steps), *asyncio.run(_proxy(talk, size, steps))]
    rows += _hooks(talk, cache, hooks) if hooks else []
    notes = [
        f"Default settings; {steps} steps, and {hooks} runs of each hook. `govern` is timed on a "
        "new user message, so it recalls too.",
        "The proxy's figure is a tool loop's request through `serve`, less the same request sent "
        "straight to a loopback upstream that answers at once.",
        f"A hook is a whole process, on a thread of {_HOOK_EVENTS:,} events that its host has "
        "compacted, so a prompt is searched for.",
    ]
    return Table("governing", "The cost of governing a step", rows, notes, ("p50 ms", "p99 ms"))
