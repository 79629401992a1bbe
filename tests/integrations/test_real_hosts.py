"""The real Claude Code and Codex, on Linux. Skipped unless HOST_CLIS names their folder:

npm install --prefix /tmp/hosts @anthropic-ai/claude-code @openai/codex
HOST_CLIS=/tmp/hosts/node_modules/.bin pytest tests/integrations/test_real_hosts.py
"""

import json
import os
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

    database = tmp_path / "my café" / ".library-of-context" / "library.sqlite"
    assert len(samples.texts(database)) == 2, "the session and its subagent"
    kept = ".codex/sessions" if host == "codex" else ".claude/projects"
    transcripts = sorted((tmp_path / "home" / kept).rglob("*.jsonl"))
    assert samples.imported(database, *transcripts).duplicates > real_host.STEPS
    assert str(samples.texts(database)).count("row 7 0 holds") == 1
    if mode == "proxy":
        assert not report["refusals"]
        sizes = [seen["tokens"] for seen in report["seen"]][: real_host.STEPS]
        assert sizes != sorted(sizes), "a cut"
