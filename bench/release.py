"""An earlier release, from the repository's history, to run beside the present code."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

from bench.places import ROOT

COMMITS = {"1.0.0": "4df0c1e", "2.0.0": "81ac446"}
_FOLDERS = {"loc": "", "actors": "actors", "protocols": "protocols", "integrations": "integrations"}


def environment(site: Path, version: str = "1.0.0") -> dict[str, str]:
    """Unpack it in `site`. In this environment, Python imports it as `library_of_context`."""
    for folder, inside in _FOLDERS.items():
        command = ["git", "-C", str(ROOT), "archive", f"{COMMITS[version]}:{folder}"]
        packed = subprocess.run(command, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(site / "library_of_context" / inside, filter="data")
    return {**os.environ, "PYTHONPATH": str(site)}
