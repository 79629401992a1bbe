"""One `run` command takes the real Claude Code or Codex through cuts, from a new home.

It is started like real_host.py, as `python -m tests.integrations.real_run HOST BIN DIR`. The agent
reads a file of secrets and many logs. Its subagent reads more, and then asks for one that was
paged out, knowing nothing but what the marker says. A second command compacts the session.
"""

import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.integrations.real_host import (
    BUDGET,
    QUIET_CODEX,
    STEPS,
    TASK,
    Model,
    outcome,
    write_report,
)
from tests.integrations.samples import TOKEN
from tests.support import dialogue, rules
from tests.support.programs import CLI
from tests.support.provider import Provider, Says

PASSWORD = "sw0rdfish-under-ice"
MARKER = re.compile(r'\[paged out: [\d,]+ characters, id "([^"]+)", read it with ([\w.-]+)\]')


class ReadingBack(Model):
    def __call__(self, seen):
        self.request = seen
        if seen.messages[-1].get("type") == "compaction_trigger":
            return Says(items=[{"type": "compaction", "encrypted_content": "sealed"}])
        return super().__call__(seen)

    def _main(self):
        yield self._shell("cat secrets.env", "Reading the settings.")
        yield from self._read_logs()
        yield from self._delegate()

    def _errand(self):
        yield from self._read_logs("pallet-")
        event_id, tool = MARKER.search(rules.text_of(self.request.messages)).groups()
        call = dialogue.call(tool.rpartition(".")[2], event_id=event_id)
        yield self._use("Reading back.", call, "mcp__history")
        yield Says("Twelve.")


def _commands(host, home, url):
    if host == "codex":
        (home / ".codex").mkdir()
        (home / ".codex" / "config.toml").write_text(f'openai_base_url = "{url}/v1"{QUIET_CODEX}')
        compacting = ["-c", "model_auto_compact_token_limit=20000"]
        later = ["exec", *compacting, "resume", "--last", "Go on."]
        return {"CODEX_API_KEY": "dummy"}, [["exec", TASK], later]
    environment = {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    start = ["--permission-mode", "default", "--allowedTools", "Bash(cat *),Agent", "-p"]
    return environment, [[*start, TASK], [*start, "--continue", "/compact"]]


def main(host, binaries, folder):
    reachable = [name for _, name in socket.if_nameindex()]
    assert reachable == ["lo"], "Run this in a network namespace of its own."
    home, project, temporary = (Path(folder, name) for name in ("home", "my café", "tmp"))
    home.mkdir(parents=True)
    temporary.mkdir()
    subprocess.run(["git", "init", "-q", project], check=True)
    (project / "secrets.env").write_text(f"GITHUB={TOKEN}\nDB_PASSWORD={PASSWORD}\n")
    for step in range(STEPS):
        (project / f"log{step}.txt").write_text(dialogue.filler(2000, step))
        (project / f"pallet-log{step}.txt").write_text(dialogue.filler(2000, STEPS + step))
    path = f"{binaries}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    bare = {"HOME": str(home), "PATH": path, "TMPDIR": str(temporary)}
    with Provider(ReadingBack(host), window=BUDGET) as upstream:
        environment, commands = _commands(host, home, upstream.url)
        run = [*CLI, "run", host, "--budget", str(BUDGET), "--"]
        runs = [outcome([*run, *arguments], project, bare | environment) for arguments in commands]
    write_report(folder, runs, upstream)


if __name__ == "__main__":
    main(*sys.argv[1:])
