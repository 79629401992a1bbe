"""Check that the default install needs no compiler on any platform that docs/install.md lists.

    pip install uv && python .ci/wheels.py

pip takes the newest release even where that has no wheel. So for each platform and Python, this
resolves the dependencies as an installer would, and then asks for exactly those releases as wheels.
"""

import itertools
import os
import subprocess
import sys
import tomllib
from pathlib import Path

PLATFORMS = {
    "Windows x64": "x86_64-pc-windows-msvc",
    "macOS 14, Apple silicon": "aarch64-apple-darwin",
    "macOS 14, Intel": "x86_64-apple-darwin",
    "Linux x64, glibc 2.28": "x86_64-manylinux_2_28",
    "Linux ARM, glibc 2.28": "aarch64-manylinux_2_28",
}
PYTHONS = ("3.11", "3.12", "3.13", "3.14")


def resolve(requirements: str, *options: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--system-certs"]
    return subprocess.run(
        [*command, "--python", sys.executable, "--no-header", "--no-annotate", *options],
        input=requirements,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
        capture_output=True,
        text=True,
    )


def problem(requirements: str, platform: str, python: str) -> str:
    target = "--python-platform", platform, "--python-version", python
    done = resolve(requirements, *target)
    if done.returncode == 0:
        done = resolve(done.stdout, *target, "--no-deps", "--only-binary", ":all:")
    return done.stderr if done.returncode else ""


def main() -> int:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    requirements, failures = "\n".join(project["project"]["dependencies"]), 0
    for (name, platform), python in itertools.product(PLATFORMS.items(), PYTHONS):
        found = problem(requirements, platform, python)
        print(f"{name}, Python {python}: {found or 'wheels'}")
        failures += bool(found)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
