import json
import os
import uuid

import pytest

from library_of_context import ops
from library_of_context.hosts import HOSTS_WITH_HOOKS
from library_of_context.integrations.hosts import hooks
from library_of_context.integrations.hosts.setup.plans import Setup
from library_of_context.model.projects import PROJECT_USER
from library_of_context.protocols.config import Config
from tests.integrations import samples
from tests.integrations.samples import TOKEN, imported, saved, texts
from tests.support import dialogue
from tests.support.programs import Daemon, cli, cli_json, stored_bytes

both_hosts = pytest.mark.parametrize("host", HOSTS_WITH_HOOKS)
FACT = "The harbour gate word is marzipan."
QUESTION = "What is the harbour gate word?"


@pytest.fixture
def fire(database):
    def fire(name, host="claude-code", **fields):
        event = {"session_id": "s1", "hook_event_name": name, **fields}
        with samples.link_to(database) as link:
            return hooks.answer(host, event, link.call, user_id=PROJECT_USER)

    return fire


def tool(name="Bash", given=None, response=None, call_id="t1"):
    fields = {"tool_name": name, "tool_input": given or {"command": "cat boat"}}
    return fields | {"tool_use_id": call_id, "tool_response": response}


@both_hosts
def test_an_import_after_the_hooks_adds_only_what_they_could_not_see(
    host, fire, database, tmp_path
):
    fire("UserPromptSubmit", host, prompt="Check the café's boat.\n")
    fire("PostToolUse", host, **tool(response={"stdout": "Petrel", "interrupted": False}))
    fire("Stop", host, last_assistant_message="It is Petrel.")
    for _ in range(2):
        fire("UserPromptSubmit", host, prompt="yes")
    assert texts(database) == {"s1": [text for text in samples.SAID if text != "Looking."]}
    assert (
        imported(database, saved(tmp_path / "a.jsonl", samples.TRANSCRIPTS[host])).new_events == 1
    )


@pytest.mark.parametrize(("host", "thread"), [("claude-code", "s1/a7"), ("codex", "a7")])
def test_a_subagent_has_the_thread_that_the_proxy_gives_it(host, thread, fire, database):
    fire("SubagentStop", host, agent_id="a7", agent_type="scout", last_assistant_message="Done.")
    fire("SubagentStop", host, agent_id="a8", agent_type="", last_assistant_message="A summary.")
    assert texts(database) == {thread: ["Done."]}


@both_hosts
def test_a_call_whose_id_was_used_before_is_kept_as_import_would_keep_it(
    host, fire, database, tmp_path
):
    steps = [("df -h", "71 percent"), ("uptime", "12 days"), ("uptime", "13 days")]
    for command, output in [*steps, steps[-1]]:  # the last event comes twice
        fire("PostToolUse", host, **tool(given={"command": command}, response=output))
    assert texts(database)["s1"][1::2] == [output for _, output in steps]
    step = samples.codex_step if host == "codex" else samples.claude_step
    records = [r for command, out in steps for r in step("t1", "Bash", {"command": command}, out)]
    path = saved(tmp_path / "a.jsonl", [samples.TRANSCRIPTS[host][0], *records])
    assert imported(database, path).new_events == 0


def test_a_script_whose_steps_the_hooks_saw_is_not_imported_again(fire, database, tmp_path):
    def script(number, output):
        step = {"type": "CommandExecution", "id": f"exec-{uuid.UUID(int=number)}"}
        return [
            samples.codex(type="custom_tool_call", call_id=f"c{number}", name="exec", input="js"),
            samples.codex("event_msg", type="item_completed", item=step),
            samples.codex(type="custom_tool_call_output", call_id=f"c{number}", output=output),
        ]

    fire("PostToolUse", "codex", **tool(response="Petrel", call_id=f"exec-{uuid.UUID(int=1)}"))
    records = [samples.CODEX[0], *script(1, '{"output": "Petrel"}'), *script(2, "Unseen")]
    imported(database, saved(tmp_path / "a.jsonl", records))
    assert texts(database)["s1"][1::2] == ["Petrel", "Unseen"]


@pytest.mark.parametrize("first", ["import", "forget"])
def test_a_forgotten_step_takes_the_imported_output_of_its_script(first, fire, database, tmp_path):
    seen, unseen = (f"exec-{uuid.UUID(int=number)}" for number in (1, 2))
    fire("PostToolUse", "codex", **tool(response="Petrel", call_id=seen))
    records = [
        samples.CODEX[0],
        samples.codex(type="custom_tool_call", call_id="c", name="exec", input="js"),
        *(samples.codex("event_msg", item={"id": step}) for step in (seen, unseen)),
        samples.codex(type="custom_tool_call_output", call_id="c", output="Petrel, Unseen"),
    ]
    path = saved(tmp_path / "a.jsonl", records)
    if first == "import":
        imported(database, path)
    with samples.link_to(database) as link:
        link.call(ops.Forget(session_id="s1", event_id=f"result:{seen}"))
    imported(database, path)
    assert len(texts(database)["s1"]) == 4 and b"Petrel" not in stored_bytes(database)


def test_a_failed_tool_is_recorded_with_its_error(fire, database):
    fire("PostToolUseFailure", tool_name="Bash", tool_use_id="t", error="No such file")
    assert texts(database)["s1"][1] == "No such file"


def test_a_new_session_is_told_its_id_in_one_line(fire):
    (line,) = fire("SessionStart", source="startup").splitlines()
    assert "s1" in line and "library_context_search" in line


@pytest.mark.parametrize("source", ["compact", "resume"])
def test_protected_text_and_the_index_come_back_within_the_limit(
    source, fire, library, database, tmp_path
):
    library.open_context_governor("s1").protect("Never open the hatch.")
    library.close()
    records = [samples.claude("user", f"Check 倉庫 number {n}. " * 20) for n in range(300)]
    imported(database, saved(tmp_path / "a.jsonl", records))
    context = fire("SessionStart", source=source)
    assert "Never open the hatch." in context and "<paged_out>" in context
    assert len(context.encode()) <= 9000


def test_a_prompt_gets_a_strong_match_once_and_only_after_the_host_lost_it(fire):
    fire("UserPromptSubmit", prompt=FACT)
    fire("Stop", last_assistant_message="The depot has twelve pallets.")
    assert fire("UserPromptSubmit", prompt=QUESTION) == ""
    fire("SessionStart", source="compact")
    assert fire("UserPromptSubmit", prompt="Rename the parser module.") == ""
    assert "marzipan" in fire("UserPromptSubmit", prompt=QUESTION)
    assert fire("UserPromptSubmit", prompt=QUESTION) == ""


@both_hosts
def test_a_hosts_notice_is_not_recorded_and_brings_nothing_back(host, fire, database):
    fire("UserPromptSubmit", host, prompt=FACT)
    notice = f"<task-notification>{QUESTION}</task-notification>"
    assert fire("UserPromptSubmit", host, session_id="s2", prompt=notice) == ""
    assert texts(database) == {"s1": [FACT]}


@both_hosts
def test_no_credential_is_stored_and_no_result_of_ours_is_indexed(host, fire, database):
    fire("UserPromptSubmit", host, prompt=f"Use {TOKEN}")
    fire("PostToolUse", host, **tool(given={"command": f"a\n{TOKEN}"}, response={"out": TOKEN}))
    fire("PostToolUse", host, **tool("mcp__x__library_consult", response=FACT, call_id="t2"))
    assert TOKEN.encode() not in stored_bytes(database)
    assert str(texts(database)).count("[redacted]") == 3
    assert "marzipan" not in str(texts(database))


def test_what_the_proxy_stores_is_not_stored_again(fire, open_library, database, tmp_path):
    blocks = [
        {"type": "text", "text": t} for t in ("<system-reminder>Gate</system-reminder>", FACT)
    ]
    with open_library() as library:
        library.open_context_governor("s1").govern([dialogue.user(blocks)], dialect="anthropic")
    fire("PostToolUse", **tool(response="Petrel"))
    fire("Stop", last_assistant_message="Noted.")
    assert imported(database, saved(tmp_path / "a.jsonl", samples.CLAUDE)).new_events == 0
    assert len(texts(database)["s1"]) == 1
    later = samples.claude("user", "Without the proxy.", timestamp="2999-01-01T00:00:00Z")
    assert imported(database, saved(tmp_path / "a.jsonl", [later])).new_events == 1


def run(database, name, *words, **fields):
    event = json.dumps({"session_id": "s1", "hook_event_name": name, **fields})
    return cli("--db", database, "hook", *(words or ["codex"]), stdin=event)


def test_the_command_calls_a_running_server_and_speaks_the_hosts_json(tmp_path):
    with Daemon(database := tmp_path / "library.sqlite"):
        assert run(database, "Stop", last_assistant_message=FACT).stdout == ""
        output = json.loads(run(database, "SessionStart", source="compact").stdout)
    assert output["hookSpecificOutput"]["hookEventName"] == "SessionStart"
    assert "marzipan" in output["hookSpecificOutput"]["additionalContext"]


@pytest.mark.parametrize("is_from_setup", [True, False])
def test_with_a_server_a_hook_loads_no_library_and_keeps_its_flags_and_errors(
    is_from_setup, database, tmp_path
):
    config = Config(database, "a & b", embedder="none")
    edit = Setup("codex", tmp_path, config, is_private=True, remove=False).hooks(
        lambda words: {"words": words}
    )
    words = json.loads(edit(""))["hooks"]["Stop"][0]["hooks"][0]["words"][4:]
    words += [] if is_from_setup else ["--share"]
    needless = {"numpy", "pykka"} | (
        {"click", "msgspec", "logging", "ssl"} if is_from_setup else set()
    )

    def hook(event):
        return cli(*words, stdin=event, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    with Daemon(database) as daemon:
        event = {"session_id": "s1", "hook_event_name": "UserPromptSubmit", "prompt": FACT}
        imported = set(hook(json.dumps(event)).split())
        assert "apsw" in imported and not imported & needless
        assert daemon.post("/context/search", session_id="s1", subject="gate", collection="a & b")[
            "matches"
        ]
        assert "Error: A hook's input is a JSON object" in hook("[]")
    (match,) = cli_json(*words[:4], "search", "marzipan", "--json")
    assert match["private"]


def test_a_stale_note_of_a_server_does_not_stop_a_hook(database):
    saved(database.with_name("library.sqlite.daemon-lock"), b"")
    saved(database.with_name("library.sqlite.daemon"), {"pid": 1})
    run(database, "UserPromptSubmit", prompt=FACT)
    assert texts(database) == {"s1": [FACT]}


def test_a_hook_that_fails_exits_with_zero_and_says_why(database, tmp_path):
    failures = [
        cli("--db", database, "hook", "codex", stdin="not JSON"),
        cli("--db", database, "hook", "codex", stdin="[]"),
        run(database, "Stop", "no-such-host"),
        run(saved(tmp_path / "damaged", b"x" * 999), "Stop", last_assistant_message="Hello."),
    ]
    assert all(done.stdout == "" and "Error" in done.stderr for done in failures)


def test_a_prompt_is_left_to_the_proxy_only_if_it_is_on_its_way_there(database):
    def submit(prompt, **variables):
        event = {"session_id": "s1", "hook_event_name": "UserPromptSubmit", "prompt": prompt}
        cli("--db", database, "hook", "codex", stdin=json.dumps(event), env=os.environ | variables)

    submit("Under run.", LIBRARY_OF_CONTEXT_RUNS="codex")
    with Daemon(database) as daemon:
        submit("Through the daemon.", LIBRARY_OF_CONTEXT_TOKEN=daemon.token)
    submit("With a stale token.", LIBRARY_OF_CONTEXT_TOKEN=daemon.token)
    assert texts(database) == {"s1": ["With a stale token."]}
