"""What users install, used from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.programs import Daemon, McpProcess, cli

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "loc": "",
    "actors": "actors/",
    "protocols": "protocols/",
    "integrations": "integrations/",
}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tracked(*folders):
    return run("git", "-C", ROOT, "ls-files", *folders).splitlines()


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A repository with a copy of the source, and none of the checkout's stale build files."""
    tree = tmp_path_factory.mktemp("tree")
    for name in tracked(*FOLDERS, "pyproject.toml", "README.md", "LICENSE"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tree / name)
    git = "git", "-C", tree, "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Source"]:
        run(*git, *words)
    return tree


@pytest.fixture(scope="module")
def wheel(tree):
    """Built through the source distribution."""
    run(sys.executable, "-m", "build", "--no-isolation", tree)
    return next(tree.glob("dist/*.whl"))


@pytest.fixture
def git_url(tree):
    return f"git+{tree.as_uri()}"


def test_the_wheel_holds_the_whole_tree_and_needs_no_torch(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
        metadata = archive.read(
            next(n for n in archive.namelist() if n.endswith("/METADATA"))
        ).decode()
    places = (name.partition("/") for name in tracked(*FOLDERS))
    assert packed == {f"library_of_context/{FOLDERS[top]}{rest}" for top, _, rest in places}
    assert "library_of_context/py.typed" in packed
    required = [
        line
        for line in metadata.splitlines()
        if line.startswith("Requires-Dist") and "extra ==" not in line
    ]
    assert required and not [line for line in required if "torch" in line or "transformers" in line]


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_installed_package_runs_every_program(source, request, tmp_path, database, monkeypatch):
    """With this environment's dependencies. `.ci/run` also installs it with its own."""
    site, offline = tmp_path / "site", ("--no-deps", "--no-index", "--no-build-isolation")
    install = sys.executable, "-m", "pip", "install", *offline, "--no-compile", "--target", site
    run(*install, request.getfixturevalue(source))
    monkeypatch.setenv("PYTHONPATH", str(site))
    where = "import library_of_context.actors as a; print(a.__file__)"
    assert run(sys.executable, "-c", where).startswith(f"{site}{os.sep}")
    assert "PASS" in run(site / "bin" / "library-of-context", "quickstart")
    assert "--db" in run(site / "bin" / "library-of-context-mcp", "--help")
    with Daemon(database) as daemon, McpProcess("--db", database) as server:
        daemon.post("/context/prepare", session_id="s", user_message="Hello.")
        assert server.call("stats")["sqlite"]["thread_events"] == 1
    cli("--db", database, "inspect", "s", "--output", "page.html")
    cli("setup", "codex")
    assert (tmp_path / ".codex" / "config.toml").exists()
