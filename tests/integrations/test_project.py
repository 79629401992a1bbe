"""A project's sessions remember each other, whether hooks, `import` or the proxy recorded them."""

import json
import subprocess
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest

from library_of_context import ops
from library_of_context.actors.search import users
from library_of_context.integrations.hosts import hooks
from library_of_context.integrations.hosts.project import (
    branch_at,
    project_database,
    project_user,
    root_of,
)
from library_of_context.integrations.importers.importer import Importer
from library_of_context.model.projects import PROJECT_USER, Origin
from library_of_context.store import computed
from library_of_context.store.locations import location
from library_of_context.tokenizers import counter
from tests.integrations import samples
from tests.integrations.samples import TOKEN, claude, claude_step, saved
from tests.support import rules
from tests.support.programs import McpProcess, cli, cli_json

ASKED, DECIDED = "Choose a connection pooler.", "It will be PgBouncer, in transaction mode."
QUESTION, CARRY_ON = "Which connection pooler did we choose?", "Carry on where we left off."
ERROR = "error QX-4417: relation pallet_bays is locked"
TODOS = [
    {"content": "Tune the pool", "status": "pending"},
    {"content": "Pick", "status": "completed"},
]


def first_session(session="s1"):
    more = {"session": session, "gitBranch": "pooling"}
    subagent = more | {"isSidechain": True, "agentId": "a7"}
    return [
        claude("user", ASKED, **more),
        claude("assistant", "Let me look.", **more),
        *claude_step("t1", "TodoWrite", {"todos": TODOS}, "ok", **more),
        *claude_step("t2", "Write", {"file_path": "/app/pool.ini", "content": "a"}, "ok", **more),
        claude("assistant", DECIDED, **more),
        claude("user", "Burn the tulips.", **subagent),
        *claude_step("t3", "Bash", {"command": "./migrate"}, ERROR, **subagent),
    ]


def other_work(count, words="Rename the module"):
    for n in range(count):
        more = {"session": f"other{n}", "timestamp": f"2025-04-{n % 28 + 1:02}T09:00:00Z"}
        yield claude("user", f"{words} number {n}.", **more)
        yield claude("assistant", f"{words} is done.", **more)


class Project:
    def __init__(self, link, folder):
        self.call, self._path = link.call, folder / "history.jsonl"

    def add(self, records, user=PROJECT_USER, **options):
        importer = Importer(self.call, pytest.fail, project_user=user, **options)
        importer.add(saved(self._path, list(records)))
        importer.finish()

    def hook(self, name, session="new", user=PROJECT_USER, options=None, **fields):
        event = {"session_id": session, "hook_event_name": name, **fields}
        return hooks.answer("claude-code", event, self.call, user_id=user, **options or {})

    def request(self, *said, session="new", user=PROJECT_USER, **fields):
        turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
        fields |= {"session_id": session, "user_id": user, "messages": turns}
        return self.call(ops.parse(ops.Govern, fields)).messages

    def shown(self, way, prompt, session="new", user=PROJECT_USER):
        """What a new session's model gets with its first prompt."""
        if way == "proxy":
            return rules.text_of(self.request(prompt, session=session, user=user))
        start = self.hook("SessionStart", session, user, source="startup")
        return start + self.hook("UserPromptSubmit", session, user, prompt=prompt)


@pytest.fixture
def project(database, tmp_path):
    with samples.link_to(location(database)) as link:
        yield Project(link, tmp_path)


both_ways = pytest.mark.parametrize("way", ["hooks", "proxy"])


@both_ways
def test_a_new_session_is_told_how_the_last_one_ended(way, project):
    ended = datetime.fromisoformat(samples.WHEN).astimezone()
    project.add(first_session())
    shown = project.shown(way, CARRY_ON)
    assert (
        f'# {ended:%a %d %B %Y, until %H:%M}, on branch "pooling"\n'
        f"user: {ASKED}\nassistant: {DECIDED}\n"
        "To-dos left open:\n- [pending] Tune the pool\nFiles changed in /app: pool.ini\n"
    ) in shown
    assert "tulips" not in shown, "a subagent is no session, and its task is not the user's"


@both_ways
def test_the_brief_keeps_to_its_size_and_to_the_newest_sessions(way, project):
    project.add(other_work(9, "倉庫を数える。 " * 500))
    brief = project.shown(way, "Hello.").partition("</recalled>")[0].partition("<recalled>")[2]
    assert 500 < counter()(brief) <= 1000
    assert "9 April" in brief and "5 April" not in brief


@both_ways
def test_an_older_question_comes_with_its_answer_and_a_result_with_its_call(way, project):
    project.add([*first_session(), *other_work(6)])
    assert DECIDED not in project.shown(way, "Write a haiku about rain.", "n1")
    assert f"user: {ASKED}\nassistant: {DECIDED}" in project.shown(way, QUESTION, "n2")
    assert f"./migrate\ntool: {ERROR}" in project.shown(way, "Why was pallet_bays locked?", "n3")
    assert "Burn" not in project.shown(way, "Did I ask to burn the tulips?", "n4")


def test_what_one_agent_wrote_to_another_is_not_shown_as_the_users(project):
    relayed = samples.codex(type="agent_message", content=[{"text": "Dig up the tulips."}])
    project.add([*samples.CODEX, relayed])
    shown = project.shown("hooks", "Did I ask to dig up the tulips?")
    assert "Check the café's boat." in shown and "Dig up" not in shown


def test_the_brief_stays_put_until_its_source_is_erased(project):
    project.add(first_session())
    opening = project.request(CARRY_ON)[0]
    project.add([claude("user", "One more thing."), *other_work(5)])
    assert project.request(CARRY_ON, "Yes.", "Good.")[0] == opening
    project.call(ops.ForgetThread(session_id="s1"))
    assert "PgBouncer" not in str(project.request(CARRY_ON, "Yes.", "Good."))


def test_inspect_shows_the_brief_that_was_sent(project, database, tmp_path):
    project.add(first_session())
    project.request(CARRY_ON)
    cli("--db", database, "inspect", "new", "-o", page := tmp_path / "page.html")
    assert "Tune the pool" in page.read_text()


def test_a_subagent_recalls_other_sessions_but_not_the_call_that_gave_its_task(project):
    project.add(
        [*first_session(), *claude_step("t4", "Agent", {"prompt": QUESTION}, "", session="p")]
    )
    origin = Origin("claude-code", is_subagent=True, parent="p")
    shown = rules.text_of(project.request(QUESTION, session="p/1", origin=origin))
    assert DECIDED in shown and shown.count(QUESTION) == 1


def test_a_subagent_gets_no_brief_and_is_as_private_as_its_parent(project):
    project.add(first_session())
    project.request("Keep this quiet.", session="p", private=True)
    origin = Origin("claude-code", is_subagent=True, parent="p")
    assert "earlier sessions" not in str(project.request("Go.", session="p/1", origin=origin))
    project.request("Go.", "The gate word is marzipan.", "Thanks.", session="p/1")
    assert project.call(ops.Search(session_id="s1", subject="marzipan")) == []


@both_ways
@pytest.mark.parametrize("recorded_by", ["import", "hooks"])
def test_a_private_session_remembers_and_is_not_remembered(way, recorded_by, project):
    project.add(other_work(1))
    if recorded_by == "hooks":
        told = project.hook("SessionStart", "s1", options={"private": True}, source="startup")
        project.hook("UserPromptSubmit", "s1", options={"private": True}, prompt=ASKED)
        assert "Rename the module" in told
    project.add(first_session(), private=recorded_by == "import")
    assert "PgBouncer" not in project.shown(way, QUESTION)
    assert project.call(ops.Search(session_id="new", subject="QX-4417")) == []


@both_ways
def test_projects_and_the_librarys_own_threads_stay_apart_in_one_database(way, project, database):
    ours, theirs = (project_user(database, Path(name)) for name in ("ours", "theirs"))
    project.add(first_session(), theirs)
    project.request(ASKED, DECIDED, "Good.", session="app", user=None)
    assert "PgBouncer" not in project.shown(way, QUESTION, user=ours)
    assert "PgBouncer" not in str(project.request(QUESTION, session="app2", user=None))
    assert "PgBouncer" in project.shown(way, QUESTION, "n2", theirs)


@both_ways
def test_a_secret_that_one_session_kept_is_not_handed_to_the_next(way, project):
    project.add([claude("user", ASKED), claude("assistant", f"Use {TOKEN}")], keep_secrets=True)
    shown = project.shown(way, QUESTION)
    assert "Use [redacted]" in shown and TOKEN not in shown


def test_a_thread_with_no_user_joins_when_it_goes_on_and_needs_none_named(project):
    project.add(first_session(), user=None)
    assert "PgBouncer" not in project.shown("hooks", QUESTION, "n1")
    project.hook("UserPromptSubmit", "s1", prompt="And now?")
    assert "PgBouncer" in project.shown("hooks", QUESTION, "n2")
    assert project.call(ops.Search(session_id="s1", subject="PgBouncer"))


def test_hooks_leave_the_projects_memory_to_the_proxy_and_tell_it_the_project(project):
    project.add(first_session())
    proxied = partial(project.hook, options={"proxied": True})
    told = proxied("SessionStart", source="startup") + proxied("UserPromptSubmit", prompt=QUESTION)
    assert "PgBouncer" not in told
    assert "Tune the pool" in str(project.request(QUESTION, user=None))


def test_a_hook_with_no_server_searches_only_the_newest_segments(project, monkeypatch):
    monkeypatch.setattr(computed, "SEGMENT_TEXTS", 4)
    monkeypatch.setattr(users, "_RECENT_SEGMENTS", 10)
    project.add([*first_session(), *other_work(20)])
    alone = partial(project.hook, "UserPromptSubmit", options={"recent_only": True})
    assert "number 7" in alone("n1", prompt="Did we rename the module number 7?")
    assert DECIDED not in alone("n2", prompt=QUESTION)
    assert DECIDED in project.hook("UserPromptSubmit", "n3", prompt=QUESTION)


def test_a_folder_belongs_to_its_repository_or_to_a_nearer_database(tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "a/b", top := tmp_path / "top"], check=True)
    (deep := top / "service" / "src").mkdir(parents=True)
    assert (root_of(deep), branch_at(deep)) == (top, "a/b")
    (top / "service" / ".library-of-context").mkdir()
    assert root_of(deep) == top / "service"
    (Path.home() / ".git").mkdir()
    assert root_of(Path.home() / "one") == Path.home() / "one"


def test_the_commands_and_the_models_tools_find_the_project_by_themselves(tmp_path):
    Path(".library-of-context").mkdir()
    saved(Path(".library-of-context/library.sqlite"), b"")
    path = saved(tmp_path / "a.jsonl", first_session())
    assert "no longer needed" in cli("--embedder", "none", "import", path, "--share").stderr
    assert f"s1     {ASKED}" in cli("threads").stdout
    printed = cli("search", "qx-4417").stdout
    assert all(text in printed for text in ("2025-03-14", ERROR, "Resume: claude --resume s1\n"))
    event = {"session_id": "s2", "hook_event_name": "SessionStart", "source": "startup"}
    flags = "--db", ".library-of-context/library.sqlite", "--embedder", "none"
    assert DECIDED in cli(*flags, "hook", "codex", stdin=json.dumps(event)).stdout
    with McpProcess(*flags, "--cooperative") as server:
        (match, *_) = server.call("context_search", subject="pallet_bays")["matches"]
        assert server.call("context_read", event_id=match["event_id"])["text"] == ERROR


def test_search_gives_json_and_keeps_to_its_collection(project, database):
    project.add(first_session())
    project.request("./migrate", collection="other")
    (match,) = cli_json("--db", database, "search", "./migrate", "--json")
    assert (match["session_id"], match["subagent_of"], match["role"]) == (
        "s1/a7",
        "s1",
        "assistant",
    )
    assert (match["title"], match["branch"]) == ("Burn the tulips.", "pooling")


def test_upkeep_is_of_the_projects_database_and_leaves_no_other_to_hide_it(tmp_path):
    with samples.link_to(project_database(tmp_path)) as link:
        Project(link, tmp_path).add(first_session())
    assert cli_json("doctor")["sqlite"]["thread_events"] > 0
    assert DECIDED in cli("export").stdout
    cli("--embedder", "none", "consult", "pooler")
    assert not Path("data").exists()


def test_forgetting_a_session_erases_its_subagents_and_theirs(project, database):
    project.add([*first_session(), *other_work(1)])
    project.request("Dig.", session="deep", origin=Origin("codex", "", True, "s1/a7"))
    assert cli_json("--db", database, "forget", "s1") == {"forgotten": True, "subagents": 2}
    assert [t["session_id"] for t in cli_json("--db", database, "threads", "--json")] == ["other0"]
