"""The time and memory that a very large tool result takes. Each case has a process of its own."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable

from bench.places import DATABASE, ROOT, scratch
from bench.report import Row, Table
from library_of_context import LibraryOfContext
from tests.support.dialogue import step, user
from tests.text.results import log, orders

_LINE_BYTES, _ORDER_BYTES = 57, 192
_WANTED = {"log": " 503 ", "JSON": "ORD-004711"}


def _result(kind: str, size: int) -> str:
    if kind == "log":
        return log(size // _LINE_BYTES, {31_234: "GET /items/77 503 12ms"})
    some = orders(1000)
    every = (some[n % 1000] | {"id": f"ORD-{n:06}"} for n in range(size // _ORDER_BYTES))
    return f"[{','.join(map(json.dumps, every))}]"


def _cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _measure(kind: str, megabytes: int) -> Row:
    asked = user("Where is ORD-004711? Is anything odd?")
    messages = [asked, *step("openai", _result(kind, megabytes * 10**6), "list_orders")]
    with scratch() as folder, LibraryOfContext(folder / DATABASE, embedder="none") as library:
        thread = library.open_context_governor("agent", token_budget=16_000)
        first = _cpu_seconds(lambda: thread.govern(messages))
        if _WANTED[kind] not in thread.govern(messages).messages[-1]["content"]:
            raise RuntimeError("The request lacks the record or the line that matters.")
        event_id = thread.events()[-1].event_id
        read = _cpu_seconds(lambda: thread.read(event_id, pattern=_WANTED[kind]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {"`govern`, CPU s": first, "Read by a pattern, CPU s": read, "Peak MiB": peak}


def results(megabytes: list[int]) -> Table:
    def row(kind: str, size: int) -> Row:
        command = [sys.executable, "-m", "bench.results", kind, str(size)]
        found = json.loads(subprocess.check_output(command, cwd=ROOT))
        return {"Result": f"{kind}, {size} MB", **found}

    rows = [row(kind, size) for kind in _WANTED for size in megabytes]
    return Table("results", "A very large tool result", rows, ["The peak is the whole process's."])


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]))))
