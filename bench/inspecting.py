"""How long `inspect` takes on a long thread: to write the page, to open it and to search it."""

import shutil
import time
from collections.abc import Callable
from contextlib import closing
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
from library_of_context.store.opening import open_store

_BUDGET = 16_000
_FILES, _LINES, _STEPS_A_TASK = 40, 12, 25
_STEPS_A_TRANSCRIPT = 500  # then the host starts a new one, as a coding agent does when it compacts
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
_ENTER = """([id, value, event]) => {
  const input = document.getElementById(id);
  input.value = value;
  input.dispatchEvent(new KeyboardEvent(event, { key: "Enter" }));
}"""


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


def _ms(work: Callable[[], object], cpu_clock: Callable[[], float]) -> tuple[float, float]:
    """Of CPU, and by the clock. On a busy machine only the first says much."""
    started = cpu_clock()
    seconds = timed(work)
    return 1000 * (cpu_clock() - started), 1000 * seconds


def _measure(folder: Path, requests: int, tab: Page) -> dict[str, tuple[float, float]]:
    file, key = folder / "page.html", ThreadKey("default", "thread")
    with closing(open_store(folder / DATABASE, read_only=True)) as store:
        rare = " ".join(store.events(key, [1])[0].content.split()[:4])
        commands: dict[str, Callable[[], object]] = {
            "`--output`": lambda: file.write_text(html(gather(store, key)), encoding="utf-8"),
            "`--find`": lambda: summary.found(gather(store, key, rare), rare, str),
        }
        times = {name: _ms(work, time.process_time) for name, work in commands.items()}

    (blank := folder / "blank.html").touch()
    tab.goto(blank.as_uri())  # starts the process that will show the page
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable")

    def browser_cpu() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(float(one["value"]) for one in metrics if one["name"] == "ProcessTime")

    def painted(step: Callable[[], object]) -> None:
        step()
        tab.evaluate(_PAINTED)

    steps: dict[str, Callable[[], object]] = {
        "Open the page": partial(tab.goto, file.as_uri()),
        "Search for a phrase": partial(tab.evaluate, _ENTER, ["search", rare, "keydown"]),
        "Search for `the`": partial(tab.evaluate, _ENTER, ["search", "the", "keydown"]),
        "Show another request": partial(tab.evaluate, _ENTER, ["number", requests // 2, "change"]),
    }
    return times | {name: _ms(partial(painted, step), browser_cpu) for name, step in steps.items()}


def inspecting(talk: Talk, requests: int, cache: Path) -> Table:
    rows: dict[str, Row] = {}
    notes = []
    for name in _THREADS:
        kept = cache / f"inspect-{name}-{requests}-{digest(talk.pool)}"
        with filled(kept, partial(_fill, name, talk, requests)) as folder, sync_playwright() as run:
            tab = run.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            for step, (cpu, clock) in _measure(folder, requests, tab).items():
                row = rows.setdefault(step, {"Step": step})
                row |= {f"{name}, CPU ms": cpu, f"{name}, ms": clock}
            notes.append(
                f"{name}: the page has {(folder / 'page.html').stat().st_size / 1e6:.1f} MB."
            )
    title = f"`inspect` on {requests:,} requests of {_BUDGET:,} tokens"
    return Table("inspect", title, list(rows.values()), notes)
