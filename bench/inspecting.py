"""How long `inspect` takes on a long thread: to write the page, to open it and to search it."""

import shutil
from functools import partial
from itertools import islice
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from bench.filling import digest
from bench.places import DATABASE, filled
from bench.report import Row, Table
from bench.talk import Talk
from bench.turns import timed
from library_of_context import LibraryContextGovernor, LibraryOfContext, ThreadKey
from library_of_context.inspection import summary
from library_of_context.inspection.page import html
from library_of_context.inspection.report import gather
from library_of_context.store import open_store

_BUDGET = 16_000
_FILES, _LINES, _STEPS_A_TASK = 40, 12, 25
_STEPS_A_TRANSCRIPT = 500  # then the host starts a new one, as a coding agent does when it compacts
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
# Timed inside the page, up to the next frame, so that the driver's own delay is left out.
_ACT = f"""async ([id, value, event]) => {{
  const input = document.getElementById(id), started = performance.now();
  input.value = value;
  input.dispatchEvent(new KeyboardEvent(event, {{ key: "Enter" }}));
  await {_PAINTED};
  return performance.now() - started;
}}"""


def _chat(thread: LibraryContextGovernor, talk: Talk, requests: int) -> None:
    for number in range(requests):
        thread.prepare(next(talk.fresh), system_prompt=f"Be brief. It is minute {number}.")
        thread.commit(next(talk.fresh))


def _agent(thread: LibraryContextGovernor, talk: Talk, requests: int) -> None:
    messages: list[Row] = []
    for number in range(requests):
        if number % _STEPS_A_TRANSCRIPT == 0:
            messages = []
        if number % _STEPS_A_TASK == 0:
            messages.append({"role": "user", "content": next(talk.fresh)})
        function = {"name": "read", "arguments": f'{{"path": "part_{number % _FILES}.py"}}'}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        output = "\n".join(islice(talk.fresh, _LINES))
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
        thread.govern(messages, system="Be brief.", dropped="trimmed")


_THREADS = {"Chat": _chat, "Agent": _agent}


def _fill(name: str, talk: Talk, requests: int, folder: Path) -> None:
    with LibraryOfContext(folder / DATABASE, embedder="none") as library:
        thread = library.open_context_governor("thread", token_budget=_BUDGET)
        _THREADS[name](thread, talk, requests)


def _measure(folder: Path, requests: int, tab: Page) -> Row:
    store, file = open_store(folder / DATABASE, read_only=True), folder / "page.html"
    key = ThreadKey("default", "thread")
    rare = " ".join(store.events(key, [1])[0].content.split()[:4])
    writing = timed(lambda: file.write_text(html(gather(store, key)), encoding="utf-8"))
    finding = timed(lambda: summary.found(gather(store, key), rare, str))
    store.close()
    opening = timed(lambda: (tab.goto(file.as_uri()), tab.evaluate(_PAINTED)))
    return {
        "Page MB": file.stat().st_size / 1e6,
        "Write s": writing,
        "--find s": finding,
        "Open ms": 1000 * opening,
        "Search a phrase ms": tab.evaluate(_ACT, ["search", rare, "keydown"]),
        "Search `the` ms": tab.evaluate(_ACT, ["search", "the", "keydown"]),
        "Show a request ms": tab.evaluate(_ACT, ["number", requests // 2, "change"]),
    }


def inspecting(talk: Talk, requests: int, cache: Path) -> Table:
    rows = []
    for name in _THREADS:
        kept = cache / f"inspect-{name}-{requests}-{digest(talk.pool)}"
        with filled(kept, partial(_fill, name, talk, requests)) as folder, sync_playwright() as run:
            tab = run.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            rows.append({"Thread": name, **_measure(folder, requests, tab)})
    return Table("inspect", f"`inspect` on {requests:,} requests of {_BUDGET:,} tokens", rows)
