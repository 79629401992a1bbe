"""The real Claude Code and Codex, on Linux. Skipped unless HOST_CLIS names their folder:

npm install --prefix /tmp/hosts @anthropic-ai/claude-code @openai/codex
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

from tests.integrations import real_host, samples
from tests.support import rules

pytestmark = pytest.mark.skipif("HOST_CLIS" not in os.environ, reason="needs the hosts' CLIs")
APART = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.mark.parametrize("mode", ["proxy", "direct"])
@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_a_real_host_loads_what_setup_wrote_and_finishes_a_task(host, mode, tmp_path):
    script = [sys.executable, "-m", real_host.__name__, host, os.environ["HOST_CLIS"]]
    subprocess.run([*APART, *script, tmp_path, mode], cwd=Path(__file__).parents[2], check=True)
    report = json.loads((tmp_path / "seen.json").read_text())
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
    kept = ".codex/sessions" if host == "codex" else ".claude/projects"
    transcripts = sorted((tmp_path / "home" / kept).rglob("*.jsonl"))
    assert samples.imported(database, *transcripts).duplicates > real_host.STEPS
    assert str(samples.texts(database)).count("row 7 0 holds") == 1
    if mode == "proxy":
        assert not report["refusals"]
        for is_subagent, task in (False, real_host.TASK), (True, real_host.ERRAND):
            own = [s for s in report["seen"] if real_host.is_subagent(s["headers"]) == is_subagent]
            check_state_outlives_cuts(own[: real_host.STEPS + 1], task, project)


def check_state_outlives_cuts(requests, task, project):
    sizes = [seen["tokens"] for seen in requests]
    assert sum(after < before for before, after in itertools.pairwise(sizes)) >= 2, "two cuts"
    first = requests[0]["body"]
    opening = rules.strings([first.get("system"), first.get("messages") or first["input"]])
    assert real_host.tools_of(first), "the tools"
    assert any(re.match(r"\s*You are (Codex|an agent)", text) for text in opening), "instructions"
    assert any(str(project) in text for text in opening), "the environment"
    for seen in requests:
        assert real_host.tools_of(seen["body"]) == real_host.tools_of(first)
        assert task in json.dumps(seen["body"]), "the task"
        said = rules.text_of(seen["body"])
        assert [text[:80] for text in opening if text not in said] == []
