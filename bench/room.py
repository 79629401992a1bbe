"""The size of a database against the chat that it holds, beside release 1.0.0."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bench import release
from bench.datasets import Turn, chats
from bench.filling import THREAD, settle
from bench.places import DATABASE, ROOT, scratch
from bench.report import Row, Table
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext


def _hold(folder: str, cache: str) -> None:
    """What runs in each release's process: the chat on its input, a call for each message."""
    with LibraryOfContext(Path(folder, DATABASE), embedder=CachedModel(Path(cache))) as library:
        thread = library.open_context_governor(THREAD)
        for role, text in json.load(sys.stdin):
            (thread.prepare if role == "user" else thread.commit)(text)
        settle(library)


def _bytes(turns: Sequence[Turn], cache: Path, environment: Mapping[str, str]) -> int:
    said = json.dumps([(turn.role, turn.text) for turn in turns if turn.text.strip()])
    with scratch(fast=True) as folder:
        command = [sys.executable, "-m", "bench.room", str(folder), str(cache)]
        subprocess.run(command, input=said, text=True, env=environment, cwd=ROOT, check=True)
        return sum(file.stat().st_size for file in folder.iterdir())


def _threads(paths: Sequence[Path], messages: int) -> Iterator[tuple[str, list[Turn]]]:
    for path in paths:
        found = chats([path])
        yield f"{found[0].dataset}, one chat", found[0].turns
        if len(found) > 1 and messages > len(found[0].turns):
            joined = [turn for chat in found for turn in chat.turns]
            yield f"{found[0].dataset}, chats end to end", joined[:messages]


def room(paths: Sequence[Path], messages: int, cache: Path) -> Table:
    rows = list[Row]()
    with scratch() as site:
        environments = release.environment(site), os.environ
        for name, turns in _threads(paths, messages):
            text = sum(len(turn.text.encode()) for turn in turns)
            old, new = (_bytes(turns, cache, each) / text for each in environments)
            about = {"Chat": name, "Messages": len(turns), "Bytes a message": text // len(turns)}
            rows.append(about | {"1.0.0": old, "Now": new, "Ratio": new / old})
    notes = [
        "Each chat is one thread, held with `prepare` and `commit` at the default settings. The "
        "size is that of the closed files, with vectors, segments and the records of requests."
    ]
    return Table("room", "Database bytes for a byte of chat", rows, notes)


if __name__ == "__main__":
    _hold(*sys.argv[1:])
