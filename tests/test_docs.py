"""Every example in the manual runs, and its links lead somewhere.

A page is followed from top to bottom. An `output` block must be in what its examples have printed
or sent to the model. So must a `text` block, except that its figures may differ.
"""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from bench.servers import Bouncer
from library_of_context import LibraryOfContext
from library_of_context.integrations.hosts.setup.commands import handshake
from tests.integrations import samples
from tests.savings.transcripts import ClaudeCode
from tests.support import rules
from tests.support.dialogue import call
from tests.support.programs import cli_json
from tests.support.provider import Provider, Says
from tests.support.terminal import Terminal
from tests.support.threads import chatter, small

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
SEARCHED = "what came before"
FOLLOWED = {"python", "sh", "powershell", "output", "text"}
# Shell blocks that start with these need more than a terminal.
PROGRAMS = "pip", "python -m bench", "python3 -m venv", "npm", "uvicorn", "opentelemetry-instrument"
# These tests take every block of their kind on the page.
ALL_TESTED_BY = {
    ("docs/benchmarks.md", "python -m bench"): "test_a_benchmark_runs_at_a_tiny_size",
    ("docs/install.md", "pip"): "test_pip_accepts_each_way_to_install",
    ("docs/node.md", "ts"): "test_the_node_page_shows_the_examples_own_code",
}
# These take the only one.
ONE_TESTED_BY = {
    ("README.md", "python3 -m venv"): "test_ci_runs_the_readmes_two_commands",
    ("docs/chat-service.md", "html"): "test_the_memory_page_shows_and_changes_what_new_chats_get",
    ("docs/chat-service.md", "uvicorn"): "test_turns_land_on_either_worker",
    ("docs/deployment.md", "ini"): "a_server_behind_pgbouncer",
    ("docs/deployment.md", "sql"): "a_server_behind_pgbouncer",
    ("docs/importing.md", "json"): "test_the_list_of_messages_is_imported",
    ("docs/mcp.md", "json"): "test_the_mcp_entry_starts_the_server",
    ("docs/monitoring.md", "opentelemetry-instrument"): "test_the_launcher_exports_the_daemons",
    ("docs/node.md", "npm"): "test_the_node_example_type_checks_remembers_and_erases",
}


class Block(NamedTuple):
    language: str
    code: str

    @property
    def kind(self):
        programs = PROGRAMS if self.language == "sh" else ()
        return next(filter(self.code.startswith, programs), self.language)


def all_blocks(name):
    """Indented blocks have no language. A diagram is no example."""
    tokens = MarkdownIt().parse(PAGES[name].read_text(encoding="utf-8"))
    found = [Block(t.info, t.content) for t in tokens if t.type in ("fence", "code_block")]
    return [block for block in found if block.language != "mermaid"]


def blocks(name, language):
    return [block.code for block in all_blocks(name) if block.language == language]


def test_no_example_is_left_untested():
    apart = Counter(
        (name, block.kind)
        for name in PAGES
        for block in all_blocks(name)
        if block.kind not in FOLLOWED
    )
    assert apart == dict.fromkeys(ONE_TESTED_BY, 1) | {key: apart[key] for key in ALL_TESTED_BY}
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert all(f"def {name}" in tests for name in (ALL_TESTED_BY | ONE_TESTED_BY).values())


def searches_once(seen):
    if "search_history" in str(seen.tools) and SEARCHED not in str(seen.messages):
        return Says(calls=[call("search_history", subject=SEARCHED)])
    return Says("Done.")


@pytest.fixture
def terminal():
    # The rate makes a request worth caching.
    with Provider(searches_once, rate=4) as provider, Terminal(provider) as terminal:
        yield terminal


@pytest.fixture
def a_short_session(tmp_path):
    ClaudeCode(cwd=str(tmp_path)).steps(2, 100).write(Path.home() / ".claude/projects/a/one.jsonl")


@pytest.fixture
def a_session_with_a_pause(tmp_path):
    session = ClaudeCode(cwd=str(tmp_path)).steps(8, 9000).steps(2, 100, pause=600).steps(9, 100)
    session.write(Path.home() / ".claude/projects/here/one.jsonl")


@pytest.fixture
def a_session_about_pooling(tmp_path):
    more = {"session": "7d1c0e52", "gitBranch": "pooling", "cwd": str(tmp_path)}
    more["timestamp"] = "2025-03-14T18:30:00Z"
    todos = [{"content": "Tune the pool", "status": "pending"}]
    written = {"file_path": "/app/pool.ini", "content": "size = 20"}
    records = [
        samples.claude("user", "Choose a connection pooler.", **more),
        *samples.claude_step("t1", "TodoWrite", {"todos": todos}, "ok", **more),
        *samples.claude_step("t2", "Write", written, "ok", **more),
        samples.claude("assistant", "It will be PgBouncer, in transaction mode.", **more),
    ]
    samples.saved(Path.home() / ".claude/projects/here/7d1c0e52.jsonl", records)


@pytest.fixture
def histories(a_session_about_pooling, tmp_path):
    samples.saved(tmp_path / "conversations.json", samples.CHATGPT)
    zipping = "-m", "zipfile", "-c", "chatgpt-export.zip", "conversations.json"
    subprocess.run([sys.executable, *zipping], check=True)


@pytest.fixture
def a_handbook():
    samples.saved(Path("handbook/kiln.md"), "# The kiln\n\nLet it cool overnight.\n")


@pytest.fixture
def a_chat_that_was_cut():
    with LibraryOfContext(embedder="none") as library:
        thread = small(library, "chat-1", memory_token_budget=0, recent_token_budget=None)
        thread.prepare("The kiln fires at 1240 degrees.")
        chatter(thread, 80)
        thread.prepare("Thanks!")
        thread.prepare("How hot is the kiln?")


@pytest.fixture
def a_chat_database():
    with LibraryOfContext("data/chat.sqlite", embedder="none") as library:
        library.open_context_governor("chat-0").prepare("Hello.")


@pytest.fixture
def a_server_behind_pgbouncer(postgres, pgbouncer, terminal, a_chat_database):
    """With the page's own role, database and settings. `pgbouncer` skips it if there is none."""
    (statements,), (settings,) = (blocks("docs/deployment.md", kind) for kind in ("sql", "ini"))
    for statement in statements.splitlines():
        postgres.as_admin(statement)

    class AsShown(Bouncer):
        def _launch(self, *how):
            for name, more in ("settings", settings), ("users", '"chat" "change me"\n'):
                with (self.folder / name).open("a") as file:
                    file.write(more)
            super()._launch(*how)

    terminal.environment["PGPASSWORD"] = "change me"
    with AsShown(postgres) as bouncer:
        terminal.replacements["db.example.com"] = f"127.0.0.1:{bouncer.port}"
        yield
        assert "unknown parameter" not in bouncer.log.read_text()


READER_HAS = {
    "README.md": "a_short_session",
    "docs/cost.md": "a_session_with_a_pause",
    "docs/deployment.md": "a_server_behind_pgbouncer",
    "docs/documents.md": "a_handbook",
    "docs/hosts.md": "a_session_about_pooling",
    "docs/importing.md": "histories",
    "docs/inspect.md": "a_chat_that_was_cut",
    "docs/operating.md": "a_chat_database",
}


def without_figures(text):
    return re.sub(r"\d+", "0", text)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "README.md" else [pytest.mark.heavy])
        for name in PAGES
        if any(block.kind in FOLLOWED for block in all_blocks(name))
    ],
)
def test_a_page_works_as_it_is_written(name, terminal, request):
    if name in ("docs/cost.md", "docs/hosts.md"):  # the README's `run` has the model
        terminal.environment["LIBRARY_OF_CONTEXT_EMBEDDER"] = "none"
    if name in READER_HAS:
        request.getfixturevalue(READER_HAS[name])
    printed, seen = "", terminal.provider.seen
    for block in all_blocks(name):
        so_far = printed + "".join(rules.text_of(each.body) for each in seen)
        if block.kind == "output":
            assert block.code in so_far
        elif block.kind == "text":
            assert without_figures(block.code) in without_figures(so_far)
        elif block.kind in FOLLOWED:
            printed += (last := terminal.run(*block))
            assert "curl" not in block.code or '"error"' not in last
    second_steps = [each for each in seen if SEARCHED in str(each.messages)]
    assert all(each.cached for each in second_steps), "every agent that we show has its cache on"


def test_the_list_of_messages_is_imported(database):
    (listed,) = blocks("docs/importing.md", "json")
    counts = cli_json("--db", database, "import", samples.saved(Path("list.json"), listed))
    assert (counts["new_events"], counts["skipped"]) == (len(json.loads(listed)), 0)


def test_the_mcp_entry_starts_the_server(tmp_path):
    (entry,) = blocks("docs/mcp.md", "json")
    entry = entry.replace("/path/to/.venv/bin", Path(sys.executable).parent.as_posix())
    (server,) = json.loads(entry.replace("/path/to", tmp_path.as_posix()))["mcpServers"].values()
    tools = handshake([server["command"], *server["args"]], tmp_path)
    page = PAGES["docs/mcp.md"].read_text(encoding="utf-8")
    listed = "".join(re.findall(r"(?m)^\| `[^|]*", page.partition("`--cooperative`")[0]))
    assert set(tools) == {f"library_{name}" for name in re.findall(r"`(\w+)`", listed)}


@pytest.mark.heavy
def test_the_launcher_exports_the_daemons_spans(terminal):
    pytest.importorskip("opentelemetry.distro")
    terminal.environment |= {
        "OTEL_TRACES_EXPORTER": "console",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
        "LIBRARY_OF_CONTEXT_EMBEDDER": "none",
    }
    (launch,), (_, calls) = blocks("docs/monitoring.md", "sh"), blocks("docs/http.md", "sh")
    terminal.run("sh", launch)
    terminal.run("sh", calls)
    spans = terminal.stop_daemon()
    assert '"name": "build_prompt"' in spans and '"service.name": "library"' in spans


@pytest.mark.heavy
def test_pip_accepts_each_way_to_install(terminal, tmp_path, monkeypatch):
    """Each is built and resolved against what is installed. test_package.py runs the wheel."""
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
    monkeypatch.chdir(clone)
    terminal.environment.pop("PIP_QUIET", None)
    shutil.rmtree(".git")  # pip hangs on a local repository that is shallow, as CI's may be
    terminal.run("sh", "git init; git add .; git -c user.name=a -c user.email=a@b commit -m a")
    terminal.replacements |= {
        "/path/to/clone": clone,
        "https://HOST/REPO.git": f"file://localhost{clone}",
        "pip install": "python -m pip install --dry-run --no-index --no-build-isolation",
    }
    for line in "".join(blocks("docs/install.md", "sh")).splitlines():
        said = terminal.run("sh", f"exec 2>&1; {line}")
        assert "Would install library-of-context" in said and "does not provide" not in said


def test_ci_runs_the_readmes_two_commands():
    commands = blocks("README.md", "sh")[0].splitlines()
    assert len(commands) == 2 and all(c in (ROOT / ".ci" / "run").read_text() for c in commands)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text(encoding="utf-8")
    ):
        page = PAGES[name].parent / target if target else PAGES[name]
        assert page.exists()
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8")) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]
