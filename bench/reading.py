"""The time and memory that reading a long file takes."""

import json
import random
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

from bench.ledger import Hashed
from bench.places import DATABASE, ROOT, scratch
from bench.report import Row, Table
from library_of_context import LibraryOfContext
from library_of_context.documents.reading import read_path
from tests.support import documents

_WORDS = re.findall(r"\w+", "the kiln must warm for a night before any glaze is mixed in our shed")
_LINES_A_PAGE, _WORDS_A_LINE = 45, 14
_MOST_XLS_ROWS = 65_535


def _prose(pages: int) -> Iterator[tuple[str, bytes]]:
    pick = random.Random(0).choices
    texts = [
        [" ".join(pick(_WORDS, k=_WORDS_A_LINE)) + "." for _ in range(_LINES_A_PAGE)]
        for _ in range(pages)
    ]
    lines = [line for page in texts for line in page]
    yield "pdf", documents.pdf(*map("\n".join, texts))
    yield "docx", documents.docx(*lines)
    yield "epub", documents.epub(*("<p>" + "</p><p>".join(page) + "</p>" for page in texts))
    yield "pptx", documents.pptx(*("".join(map(documents.shape, page[:6])) for page in texts))


def _tables(count: int) -> Iterator[tuple[str, bytes]]:
    header = ["order", "part", "day", "count", "price", "share"]
    rows = [
        [n, f"bolt {n % 977}", date(2020, 1, 1) + timedelta(n % 2000), n % 50, n / 8, n % 99 / 100]
        for n in range(count)
    ]
    formats = "General", "General", "d mmm yyyy", "0", '"$"#,##0.00', "0%"
    formatted = [header, *(list(zip(row, formats, strict=True)) for row in rows)]
    yield "xlsx", documents.xlsx(Orders=formatted)
    if count <= _MOST_XLS_ROWS:
        yield "xls", documents.xls(Orders=formatted)
    yield "ods", documents.ods(Orders=[header, *rows])
    yield "csv", "\n".join(",".join(map(str, row)) for row in [header, *rows]).encode()


def _peak_mib() -> float:
    """Not from `getrusage`, which counts what a process held before it started this program."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def _cpu() -> float:
    child = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + child.ru_utime + child.ru_stime


def _measure(path: Path) -> Row:
    """What runs in a process of its own for each file. Embedding is left out."""
    start = _cpu()
    read_path(path)
    row: Row = {"read, CPU s": _cpu() - start}
    row["reader's MiB"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024 or None
    with LibraryOfContext(path.with_name(DATABASE), embedder=Hashed()) as library:
        start = time.perf_counter()
        chunks = len(library.shelve_file(path))
        row["shelve_file, s"] = time.perf_counter() - start
        return row | {"caller's MiB": _peak_mib(), "chunks": chunks}


def reading(pages: Sequence[int], rows: Sequence[int]) -> Table:
    found = list[Row]()
    for make, sizes, unit in (_prose, pages, "pages"), (_tables, rows, "rows"):
        for size in sizes:
            for suffix, data in make(size):
                with scratch() as folder:
                    (path := folder / f"file.{suffix}").write_bytes(data)
                    command = [sys.executable, "-m", __name__, str(path)]
                    measured = json.loads(subprocess.check_output(command, cwd=ROOT))
                found.append({"file": f"{suffix.upper()}, {size:,} {unit}"} | measured)
    notes = [
        "A page has 630 words, a slide 84, and a row six cells.",
        "Memory is the peak. The reader's is never less than that of the process that starts it.",
    ]
    return Table("reading", "Reading long files", found, notes)


if __name__ == "__main__":
    print(json.dumps(_measure(Path(sys.argv[1]))))
