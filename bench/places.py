"""Where the benchmarks keep their files, apart from the user's."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[1]
DATABASE = "library.sqlite"
_QUIET = {
    "MEM0_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DO_NOT_TRACK": "1",
}


@contextmanager
def scratch(*, fast: bool = False) -> Iterator[Path]:
    """A temporary folder. A fast one is in memory if it can be, so time nothing there."""
    memory = "/dev/shm" if fast and os.access("/dev/shm", os.W_OK) else None
    if memory and shutil.disk_usage(memory).free < 2**31:
        memory = None
    with tempfile.TemporaryDirectory(prefix="bench-", dir=memory) as folder:
        yield Path(folder)


@contextmanager
def apart() -> Iterator[None]:
    """A temporary home, no telemetry and default settings, here and in child processes."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    kept = {"HF_HOME": str(Path(caches, "huggingface"))} | {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONDONTWRITEBYTECODE"  # compiling at each start would spoil the timings
        and not name.startswith(("LIBRARY_OF_CONTEXT_", "OPENAI_", "OPENROUTER_", "MEM0_"))
    }
    with scratch() as home:
        homes = dict.fromkeys(("HOME", "USERPROFILE"), str(home))
        with mock.patch.dict(os.environ, kept | homes | _QUIET, clear=True):
            yield


@contextmanager
def filled(kept: Path, fill: Callable[[Path], object]) -> Iterator[Path]:
    """A scratch copy of the folder `kept`, which `fill` makes the first time."""
    if not kept.exists():
        with scratch(fast=True) as folder:
            fill(folder)
            partial = shutil.copytree(folder, f"{kept}.partial", dirs_exist_ok=True)
        Path(partial).rename(kept)
    with scratch() as folder:
        shutil.copytree(kept, folder, dirs_exist_ok=True)
        if hasattr(os, "sync"):
            os.sync()  # or the first timed commit would pay for the copy
        yield folder
