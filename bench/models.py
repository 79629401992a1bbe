"""The built-in embedding models: what each recalls, and what it takes to run."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from tqdm import tqdm

from bench.datasets import Chat
from bench.evidence import MEASURE, Scores, reopened, sample, stored
from bench.places import DATABASE, scratch
from bench.report import Row, Table
from library_of_context.embedding.embedders import BUILT_IN

_BUDGET, _TURNS = 2000, 50
_A_NEW_PROCESS = f"""
import json, sys, time
started = time.perf_counter()
from library_of_context import LibraryOfContext
import psutil
with LibraryOfContext(sys.argv[1]) as library:
    thread = library.open_context_governor("chat", token_budget={_BUDGET})
    thread.prepare("What did we say about the weekend?")
    first = time.perf_counter()
    for number in range({_TURNS}):
        thread.prepare(f"And what was planned for day {{number}} of the trip?")
    turn = (time.perf_counter() - first) / {_TURNS}
    print(json.dumps([first - started, 1000 * turn, psutil.Process().memory_info().rss / 1e6]))
"""


def _footprint(name: str, chat: Chat) -> Row:
    files = import_module(f"library_of_context.embedding.models.{name}").download()
    with stored(chat, name) as folder, scratch() as cwd:
        command = [sys.executable, "-c", _A_NEW_PROCESS, folder / DATABASE]
        figures = json.loads(subprocess.check_output(command, cwd=cwd))
    named = dict(zip(("First prompt s", "A prompt ms", "Memory MB"), figures, strict=True))
    return {"Download MB": sum(Path(file).stat().st_size for file in files) / 1e6} | named


def models(chats: list[Chat]) -> Table:
    scores, used = Scores(), sample(chats)
    for chat, name in tqdm([(c, name) for c in chats for name in BUILT_IN], disable=None):
        with stored(chat, name) as folder, reopened(folder, name, _BUDGET) as thread:
            for asked in chat.questions:
                scores.add(
                    chat, name, _BUDGET, asked, thread.build_prompt(focus=asked.text).messages
                )
    rows = [
        {"Model": name}
        | {f"{dataset} %": scores.percent(dataset, name, _BUDGET) for dataset in used}
        | _footprint(name, chats[0])
        for name in BUILT_IN
    ]
    notes = [
        MEASURE,
        f"{'; '.join(used.values())}; a budget of {_BUDGET:,}.",
        "The first prompt is timed from the start of a new process, with the model on the disk. "
        "Memory is that process's, after the prompts that follow.",
    ]
    return Table("models", "The built-in models", rows, notes)
