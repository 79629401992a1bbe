"""The faults that the state machine finds, in the present code and in an earlier release."""

import json
import subprocess
import sys
from pathlib import Path

from bench import release
from bench.overlaps.running import tally
from bench.places import ROOT
from bench.report import Table


def overlaps(folder: Path, steps: int, version: str | None) -> Table:
    if version:
        environment = release.environment(folder / "release", version)
        command = [sys.executable, "-m", "bench.overlaps.running", str(folder), str(steps)]
        found = json.loads(subprocess.check_output(command, env=environment, cwd=ROOT))
    else:
        found = dict(tally(folder, steps))
    done = found.pop("Steps")
    counts = {"Steps": done, "Faults": sum(found.values()), **dict(sorted(found.items()))}
    rows = [{"What": name, "Count": count} for name, count in counts.items()]
    title = "Turns, erasures, exports and imports in overlapping order"
    return Table("overlaps", title, rows, failed=bool(found) and not version)
