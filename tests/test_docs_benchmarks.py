"""Each command on the benchmarks page takes its flags, and most are run at a tiny size."""

import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from bench.__main__ import main
from bench.servers import program
from tests.integrations import samples
from tests.support.browsers import needs_chromium
from tests.test_bench import FACT, FILLER, LOCOMO, LONGMEMEVAL, tool_loop
from tests.test_docs import ROOT, blocks

COMMANDS = [
    shlex.split(line)[3:] for line in "".join(blocks("docs/benchmarks.md", "sh")).splitlines()
]
# Of a flag that is given twice, the last counts. Most peers are only in the `bench` extra.
TINY = {
    "everyday": "--system ours --other-chats 0",
    "recall": "--system ours --budgets 400",
    "live": "--budgets 400",
    "models": "",
    "signals": "",
    "cost": "--turns 1",
    "agents": "--budget 1500",
    "bills": "--no-cliff",
    "memories": "--chats 2 --turns 2 --distinct 10",
    "projects": "--sessions 1 --runs 1",
    "results": "--megabytes 2",
    "reading": "--pages 1 --rows 10",
    "inspect": "--requests 20",
    "scans": "--vectors 300 --distinct 10",
    "clients": "--clients 1 --seconds 1 --distinct 10",
    "stores": "--events 10 --turns 2 --workers 1 --distinct 10",
    "crashes": "--kills 1 --power-cuts 1 --postgres-kills 0",
}
NOT_RUN_HERE = {
    "features": "test_bench.py runs it",
    "overlaps": "test_overlaps.py runs its steps",
    "peers": "it needs the `bench` extra",
}
NEEDS = {
    "inspect": needs_chromium,
    "stores": pytest.mark.skipif(not program("pgbouncer"), reason="needs PgBouncer"),
}


@pytest.fixture
def data_sets():
    """Files with the names that stand for the data sets on the page."""
    asked = {"text": "Where is the key?", "kind": "any", "evidence": [FACT]}
    plain = {"turns": [["user", text, None] for text in (FACT, *FILLER[:3])], "questions": [asked]}
    messages = tool_loop(4)
    times = [f"2026-10-01T10:00:{n:02}Z" for n in range(len(messages))]
    user = json.loads((ROOT / "bench/data/everyday/murdo.json").read_text(encoding="utf-8"))
    replied = [{"role": role, "content": FACT} for role in ("user", "assistant")]
    history = LONGMEMEVAL | {"haystack_session_ids": ["sharegpt_1", "answer_1"]}
    history["haystack_sessions"] = [replied, LONGMEMEVAL["haystack_sessions"][1]]
    files = {
        "USERS/a.json": user | {"chats": user["chats"][:2], "probes": user["probes"][:1]},
        "LOCOMO/a.json": [LOCOMO],
        "LONGMEMEVAL/a.json": history,
        **{f"{name}/a.json": plain for name in ("PREFEVAL", "MTRAG", "XQUAD")},
        "RUNS/a.json": {"messages": messages},
        "SESSIONS/a.json": {"messages": messages, "times": times},
        "TRANSCRIPTS": samples.jsonl(samples.CLAUDE),
    }
    for name, content in files.items():
        samples.saved(Path(name), content)


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_a_benchmark_takes_its_flags(words, data_sets):
    name, *arguments = words
    main.commands[name].make_context(name, arguments)
    assert name in TINY | NOT_RUN_HERE


@pytest.mark.heavy
@pytest.mark.parametrize(
    "words",
    [pytest.param(w, id=w[0], marks=NEEDS.get(w[0], ())) for w in COMMANDS if w[0] in TINY],
)
def test_a_benchmark_runs_at_a_tiny_size(words, data_sets):
    done = CliRunner().invoke(main, [*words, *shlex.split(TINY[words[0]])], catch_exceptions=False)
    assert "| ---" in done.output, done.output
    # `stores` also fails if PostgreSQL is too slow beside SQLite, which two turns cannot tell.
    too_slow = words[0] == "stores" and "broken promise" in done.output
    assert done.exit_code == 0 or too_slow, done.output
