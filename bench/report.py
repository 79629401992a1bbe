"""A result table, as Markdown, JSON and a plot."""

import json
import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from os import cpu_count
from pathlib import Path
from typing import Any

import numpy as np

Row = dict[str, Any]
OURS = "Library of Context"
_PACKAGES = "library-of-context", "apsw", "onnxruntime", "usearch"


@dataclass
class Lines:
    """Curves as {panel: {label: {x: y}}}."""

    panels: dict[str, dict[str, dict[float, float]]]
    x: str
    y: str
    doubling: bool = False  # the x axis


@dataclass
class Table:
    """A row's first column names it. The plot is `lines`, or else a panel for each of `bars`."""

    name: str
    title: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    bars: tuple[str, ...] = ()
    lines: Lines | None = None
    packages: tuple[str, ...] = ()
    failed: bool = False  # a promise was broken, so the command exits with 1


def percentiles(seconds: list[float]) -> Row:
    return {
        f"p{p} ms": 1000 * float(np.percentile(seconds, p)) if seconds else None
        for p in (50, 95, 99)
    }


def setting(packages: tuple[str, ...]) -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    versions = (f"{name} {metadata.version(name)}" for name in dict.fromkeys(_PACKAGES + packages))
    return (
        f"{processor}, {cpu_count()} cores, {platform.system()}; "
        f"Python {platform.python_version()}, {', '.join(versions)}."
    )


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 1000 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def markdown(table: Table) -> str:
    columns = list(dict.fromkeys(column for row in table.rows for column in row))
    grid = [columns, ["---"] + ["---:"] * (len(columns) - 1)]
    grid += [[cell(row.get(column)) for column in columns] for row in table.rows]
    body = "\n".join(f"| {' | '.join(line)} |" for line in grid)
    notes = "\n".join(f"- {note}" for note in [*table.notes, setting(table.packages)])
    return f"### {table.title}\n\n{body}\n\n{notes}\n"


def save(table: Table, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    result = {**asdict(table), "setting": setting(table.packages)}
    (folder / f"{table.name}.json").write_text(json.dumps(result, indent=1), encoding="utf-8")
    (folder / f"{table.name}.md").write_text(markdown(table), encoding="utf-8")
