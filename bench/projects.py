"""The time of `search` and of a hook, in projects of different sizes. Each starts a process."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count, cycle
from pathlib import Path
from statistics import median

from bench.daemon import command, serving
from bench.places import DATABASE, scratch
from bench.report import Row, Table

_RARE = "QX-4417"  # only the oldest session has it
_QUERIES = {
    "one rare word": [_RARE],
    "common words": ["test", "error"],
    "a question": ["Why", "was", _RARE, "thrown?"],
}
_EVENTS = {
    "session start": {"hook_event_name": "SessionStart", "source": "startup"},
    "prompt": {"hook_event_name": "UserPromptSubmit", "prompt": "Why did the lint test fail?"},
    "tool result": {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_use_id": "t"},
}
_NO_MODEL = {"LIBRARY_OF_CONTEXT_EMBEDDER": "none"}
_sessions = count()


def _run(folder: Path, *arguments: str, given: str = "") -> tuple[float, str]:
    words, started = command(folder, "--embedder", "none", *arguments), time.perf_counter()
    done = subprocess.run(
        words, input=given, cwd=folder, capture_output=True, text=True, check=True
    )
    return time.perf_counter() - started, done.stdout


def _fill(folder: Path, transcripts: Sequence[Path], sessions: int) -> float:
    """With copies of the transcripts, each under a session id of its own."""
    (copies := folder / "copies").mkdir()
    for number, path in zip(range(sessions), cycle(transcripts)):
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        if not number:
            said = {"role": "assistant", "content": f"The migration failed with {_RARE}."}
            records.append(
                {"type": "assistant", "message": said, "timestamp": "2020-01-01T00:00:00Z"}
            )
        lines = (json.dumps(record | {"sessionId": f"copy-{number}"}) + "\n" for record in records)
        (copies / f"{number:05}.jsonl").write_text("".join(lines))
    return _run(folder, "import", str(copies))[0]


def _hook(folder: Path, event: dict[str, str]) -> float:
    """In a private session, so that one run does not change what the next finds."""
    given = json.dumps(event | {"session_id": f"new-{next(_sessions)}"})
    return _run(folder, "hook", "claude-code", "--private", given=given)[0]


def projects(transcripts: Sequence[Path], sizes: Sequence[int], runs: int) -> Table:
    rows: dict[str, Row] = {}

    def add(name: str, values: Sequence[float]) -> None:
        rows[name] = {"Measure": name} | {
            f"{n:,} sessions": v for n, v in zip(sizes, values, strict=True)
        }

    def hooks(how: str, folders: Sequence[Path]) -> None:
        for name, event in _EVENTS.items():
            times = [[_hook(folder, event) for folder in folders] for _ in range(runs)]
            add(f"Hook at a {name}, {how}, s", [*map(median, zip(*times, strict=True))])

    with scratch() as top, ExitStack() as servers:
        folders = [top / str(size) for size in sizes]
        for folder in folders:
            folder.mkdir()
        add("`import`, s", [_fill(f, transcripts, n) for f, n in zip(folders, sizes, strict=True)])
        add("Database, MB", [(folder / DATABASE).stat().st_size / 1e6 for folder in folders])
        for name, words in _QUERIES.items():
            times = [[_run(f, "search", *words)[0] for f in folders] for _ in range(runs)]
            add(f"`search` for {name}, s", [*map(median, zip(*times, strict=True))])
        failed = any("copy-0" not in _run(folder, "search", _RARE)[1] for folder in folders)
        hooks("no server", folders)
        for folder in folders:
            servers.enter_context(serving(folder, environment=os.environ | _NO_MODEL))
        add("A server's first prompt, s", [_hook(folder, _EVENTS["prompt"]) for folder in folders])
        hooks("with a server", folders)
    note = f"Medians of {runs} runs, with the sizes in turn. No model was loaded."
    return Table("projects", "A project's sessions", [*rows.values()], [note], failed=failed)
