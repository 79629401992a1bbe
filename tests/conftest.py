import gc
import os
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from library_of_context import LibraryOfContext
from tests.support.programs import eventually

pytest_plugins = ["tests.support.postgres"]

# The tests in these files run on PostgreSQL too, unless they are marked `sqlite_only`. The store's
# contract always does, and the repeats of the API's tests are `heavy`.
_REPEATED = [pytest.param("postgres", marks=pytest.mark.heavy)]
OTHER_STORES = {
    "test_conformance.py": ["postgres", "pgbouncer"],
    "test_two_runtimes.py": _REPEATED,
    "test_agent.py": _REPEATED,
    "test_books.py": _REPEATED,
    "test_branches.py": _REPEATED,
    "test_charges.py": _REPEATED,
    "test_derived_text.py": _REPEATED,
    "test_late_replies.py": _REPEATED,
    "test_memories.py": _REPEATED,
    "test_own_documents.py": _REPEATED,
    "test_parts.py": _REPEATED,
    "test_private_subagents.py": _REPEATED,
    "test_project.py": _REPEATED,
    "test_scanning.py": _REPEATED,
    "test_moving.py": _REPEATED,
    "test_overlaps.py": _REPEATED,
    "test_upgrade_from_2.py": _REPEATED,
    "test_erasure.py": _REPEATED,
    "test_events.py": _REPEATED,
    "test_prompts.py": _REPEATED,
    "test_users.py": _REPEATED,
    "test_waking.py": _REPEATED,
}

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=5000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# Models stay where they were downloaded, though each test gets a home folder of its own.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
for name in [name for name in os.environ if name.startswith("LIBRARY_OF_CONTEXT_")]:
    del os.environ[name]
# Many container images set this, and each of the hundreds of child processes would compile anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# NumPy's extra threads spin for a while in each of them, on cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def downloaded_model():
    from library_of_context.embedding.embedders import BUILT_IN, named

    for name in BUILT_IN:
        named(name).load()


@pytest.fixture(autouse=True)
def apart_from_the_user(tmp_path, tmp_path_factory, monkeypatch):
    """No test can reach the user's data, and none may leave a thread behind."""
    home = tmp_path_factory.mktemp("home")
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(home))
    for name in (
        *("CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME", "COPILOT_HOME"),
        *("OPENCODE_DB", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    before = set(threading.enumerate())
    yield
    eventually(
        lambda: (
            not [
                t
                for t in set(threading.enumerate()) - before
                if t.name.startswith("library-of-context")
            ]
        )
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The SDKs' imports make millions of lasting objects, which each collection would go over."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    others = [] if test.get_closest_marker("sqlite_only") else OTHER_STORES.get(test.path.name)
    if others and "database" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", *others], indirect=True)


@pytest.fixture
def database(request, tmp_path):
    """A path, or a URL."""
    if (store := getattr(request, "param", "sqlite")) != "sqlite":
        return request.getfixturevalue(f"{store}_url")
    return tmp_path / "store" / "library.sqlite"


@pytest.fixture
def open_library(database):
    """Open the test's database, after closing whatever had it open. No model unless asked for."""
    opened = []

    def open_(embedder="none", **options):
        for library in opened:
            library.close()
        opened.append(LibraryOfContext(database, embedder=embedder, **options))
        return opened[-1]

    yield open_
    for library in opened:
        library.close()


@pytest.fixture
def library(open_library):
    return open_library()
