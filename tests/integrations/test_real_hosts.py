"""The real hosts, on Linux. Skipped unless HOST_CLIS names their folder:

npm install --prefix /tmp/hosts @anthropic-ai/claude-code @openai/codex opencode-ai \\
    @google/gemini-cli
HOST_CLIS=/tmp/hosts/node_modules/.bin pytest tests/integrations/test_real_hosts.py
"""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from library_of_context.protocols.proxy.identity import purpose_of
from tests.integrations import real_host, real_project, real_run, samples
from tests.support import rules
from tests.support.programs import cli_json

pytestmark = pytest.mark.skipif("HOST_CLIS" not in os.environ, reason="needs the hosts' CLIs")
APART = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def played(scenario, host, folder, *arguments):
    script = [sys.executable, "-m", scenario.__name__, host, os.environ["HOST_CLIS"], folder]
    subprocess.run([*APART, *script, *arguments], cwd=Path(__file__).parents[2], check=True)
    return json.loads((folder / "seen.json").read_text())


@pytest.mark.parametrize("mode", ["proxy", "direct"])
@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_a_real_host_loads_what_setup_wrote_and_finishes_a_task(host, mode, tmp_path):
    report = played(real_host, host, tmp_path, mode)
    assert [run["status"] for run in report["runs"]] == [0] * len(report["runs"])
    assert "All the logs are read." in report["runs"][0]["out"]
    requests = [rules.text_of(seen["body"]) for seen in report["seen"]]
    assert "long-term memory" in requests[0], "the instructions"
    assert "session_id is" in requests[0], "the SessionStart hook"
    assert any('"matches"' in text for text in requests), "a result from the MCP server"
    restored = requests[-1].rpartition("Protected note: ")[2]
    assert restored.startswith(real_host.RULE) and "</paged_out>" in restored, "after a compaction"

    project = tmp_path / "my café"
    database = project / ".library-of-context" / "library.sqlite"
    assert len(samples.texts(database)) == 2, "the session and its subagent"
    assert times_the_task_is_stored(database) == 1
    kept = ".codex/sessions" if host == "codex" else ".claude/projects"
    transcripts = sorted((tmp_path / "home" / kept).rglob("*.jsonl"))
    assert samples.imported(database, *transcripts).duplicates > real_host.STEPS
    assert str(samples.texts(database)).count("row 7 0 holds") == 1
    if mode == "proxy":
        assert not report["refusals"]
        for is_subagent, task in (False, real_host.TASK), (True, real_host.ERRAND):
            own = [s for s in report["seen"] if real_host.is_subagent(s["headers"]) == is_subagent]
            check_state_outlives_cuts(own[: real_host.STEPS + 1], task, project)


def times_the_task_is_stored(database):
    events = (event for some in samples.stored(database).values() for event in some)
    return sum(event.role == "user" and real_host.TASK in event.content for event in events)


def is_summarising(seen):
    headers = {name.lower(): value for name, value in seen["headers"].items()}
    return purpose_of(headers, "") == "summary"


def check_state_outlives_cuts(requests, task, project):
    sizes = [seen["tokens"] for seen in requests]
    assert sum(after < before for before, after in itertools.pairwise(sizes)) >= 2, "two cuts"
    first = requests[0]["body"]
    opening = rules.strings([first.get("system"), first.get("messages") or first["input"]])
    opening = [text for text in opening if not text.startswith("<recalled>")]  # until the next cut
    assert real_host.tools_of(first), "the tools"
    assert any(re.match(r"\s*You are (Codex|an agent)", text) for text in opening), "instructions"
    assert any(str(project) in text for text in opening), "the environment"
    for seen in requests:
        assert real_host.tools_of(seen["body"]) == real_host.tools_of(first)
        assert task in json.dumps(seen["body"]), "the task"
        said = rules.text_of(seen["body"])
        assert [text[:80] for text in opening if text not in said] == []


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_one_command_takes_a_real_host_through_cuts_and_keeps_no_secret(host, tmp_path):
    report = played(real_run, host, tmp_path)
    first, compacting = report["runs"]
    assert (first["status"], compacting["status"], report["refusals"]) == (0, 0, [])
    assert "All the logs are read." in first["out"]
    stated = (re.search(r"This run: .* cost \$([\d.]+)", run["err"])[1] for run in report["runs"])
    bill = sum(seen["dollars"] for seen in report["seen"])
    assert sum(map(float, stated)) == pytest.approx(bill, rel=0.02)

    main, errand = (
        [s for s in report["seen"] if real_host.is_subagent(s["headers"]) == is_subagent]
        for is_subagent in (False, True)
    )
    check_state_outlives_cuts(errand, real_host.ERRAND, project := tmp_path / "my café")
    before, after = (set(re.findall(r"row \d+ 20 ", str(seen["body"]))) for seen in errand[-2:])
    assert len(after - before) == 1, "a log that was paged out is read back"
    summarising = next(filter(is_summarising, main))
    assert real_host.TASK in rules.text_of(summarising["body"])

    assert samples.TOKEN in rules.text_of(main[1]["body"]), "the model needs what the host read"
    ours = [path for path in (project / ".library-of-context").rglob("*") if path.is_file()]
    kept = b"".join(path.read_bytes() for path in ours).lower()
    assert samples.TOKEN[4:].lower().encode() not in kept and real_run.PASSWORD.encode() not in kept
    assert b"detailed summary of" not in kept and b"compaction_trigger" not in kept
    assert times_the_task_is_stored(project / ".library-of-context" / "library.sqlite") == 1
    assert not list((tmp_path / "tmp").glob("library-of-context-*"))


@pytest.mark.parametrize(
    ("host", "mode"),
    [
        *((host, "run") for host in real_project.SETTINGS),
        ("claude-code", "hooks"),
        ("codex", "hooks"),
    ],
)
def test_a_real_hosts_sessions_remember_each_other(host, mode, tmp_path):
    report = played(real_project, host, tmp_path, mode)
    assert ([run["status"] for run in report["runs"]], report["refusals"]) == ([0] * 4, [])
    first, second, third, resumed = report["sessions"]
    assert "earlier sessions, oldest first" not in first[0]
    assert real_project.DECISION in second[0] and 'on branch "pooling"' in second[0]
    assert real_project.ERROR not in second[-1], "only the subagent has seen it"
    found = [request.count("QX-4417") for request in third]
    assert 0 < found[0] < found[-2] < found[-1], "recalled unasked, then searched, then read"
    assert resumed[0].count("earlier sessions, oldest first") == 1

    project = tmp_path / "my café"
    listed = cli_json("threads", "--json", cwd=project)
    titles = [thread["title"].strip('"') for thread in listed]
    assert len(titles) == 4 and set(real_project.PROMPTS[:3]) < set(titles)
    (match,) = cli_json("search", "QX-4417", "--json", cwd=project)
    parent = listed[titles.index(real_project.PROMPTS[1])]["session_id"]
    assert match["subagent_of"] == parent and match["resume"].endswith(f" {parent}")
    (match,) = cli_json("search", "table was locked", "--json", cwd=project)
    assert match["has_every_word"], "a resumed session is not stored again"
    if mode == "run":
        imported = cli_json("import", cwd=project, env={"HOME": str(tmp_path / "home")})
        assert (imported["threads"], imported["new_events"]) == (4, 0), "each has its host's id"
