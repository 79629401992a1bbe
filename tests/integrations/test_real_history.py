"""What the real Gemini CLI, OpenCode and Copilot CLI write is found and read, on Linux.

npm install --prefix /tmp/hosts @google/gemini-cli opencode-ai @github/copilot
HOST_CLIS=/tmp/hosts/node_modules/.bin pytest tests/integrations/test_real_history.py
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from library_of_context.integrations.importers.finding import history_of
from tests.integrations import real_history as real
from tests.integrations import samples
from tests.integrations.test_real_hosts import APART


@pytest.mark.parametrize("host", real.TOOLS)
def test_a_real_hosts_history_is_found_and_imported(host, database, tmp_path, monkeypatch):
    if "HOST_CLIS" not in os.environ or not Path(os.environ["HOST_CLIS"], host).exists():
        pytest.skip("needs the host's CLI")
    script = [sys.executable, "-m", real.__name__, host, os.environ["HOST_CLIS"], tmp_path]
    subprocess.run([*APART, *script], cwd=Path(__file__).parents[2], check=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    paths = history_of(tmp_path / "my café")[host]
    assert samples.imported(database, *paths).warnings == []
    assert samples.imported(database, *paths).new_events == 0
    errand, session = sorted(samples.texts(database).values(), key=len)
    expected = [real.TASK, "Looking.", "cat boat.txt", real.BOAT, real.ERRAND, real.REPORT]
    expected += [real.ANSWER, real.SEQUEL, real.OWNER]
    assert all(part in text for part, text in zip(expected, session, strict=True)), session
    assert errand[0] == real.ERRAND and real.LOG in errand[2]
