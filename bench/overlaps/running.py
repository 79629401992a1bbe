"""Run the state machine for a number of steps, and count the promises that were broken."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from bench.overlaps.checks import BrokenPromiseError, Place
from bench.overlaps.machine import Overlaps
from library_of_context import LibraryOfContext

STEPS_A_RUN, _RUNS_A_SEED = 60, 20


def _pages(path: Path) -> bytes:
    """Read by another process: closing the file in this one would drop SQLite's locks."""
    files = path.parent.glob(f"{path.name}*")
    return subprocess.run(["cat", *files], capture_output=True, check=False).stdout


@contextmanager
def two_files(folder: Path) -> Iterator[list[Place]]:
    with ExitStack() as stack:
        paths = [folder / "a.sqlite", folder / "b.sqlite"]
        libraries = [stack.enter_context(LibraryOfContext(p, embedder="none")) for p in paths]
        yield [
            Place(str(p), one, partial(_pages, p)) for p, one in zip(paths, libraries, strict=True)
        ]


def tally(folder: Path, steps: int) -> Counter[str]:
    """A run ends at its first fault, which is counted by its promise and its step."""
    found = Counter[str]()

    class Counted(Overlaps):
        def on_fault(self, error: BrokenPromiseError, action: str) -> None:
            found[f"{error.args[0]}, in `{action}`"] += 1

        def teardown(self) -> None:
            found["Steps"] += self.steps
            super().teardown()

    some_runs = settings(
        max_examples=_RUNS_A_SEED,
        stateful_step_count=STEPS_A_RUN,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    while found["Steps"] < steps:
        # New files, as every page is read after each erasure.
        with TemporaryDirectory(dir=folder) as own, two_files(Path(own)) as places:
            seeded = seed(found["Steps"])(lambda: Counted(places, folder))
            run_state_machine_as_test(seeded, settings=some_runs)
    return found


if __name__ == "__main__":
    print(json.dumps(tally(Path(sys.argv[1]), int(sys.argv[2]))))
