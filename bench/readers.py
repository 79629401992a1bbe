"""How much of a file's text our reader keeps, beside other libraries."""

import asyncio
import re
import subprocess
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from bench.places import scratch
from bench.report import OURS, Row, Table
from library_of_context.documents.detection import format_of
from library_of_context.documents.formats import parse

_FEWEST_WORDS = 10  # in a file that is compared; fewer say nothing of a reader
_KINDS = {
    "PDF": (".pdf",),
    "documents": (".docx", ".odt", ".rtf"),
    "slides": (".pptx", ".odp"),
    "sheets": (".xlsx", ".xls", ".ods"),
}


def _ours(path: str) -> str:
    data = Path(path).read_bytes()
    contents = parse(format_of(data, Path(path).suffix) or "", data)
    return "\n".join(section.text for section in contents.sections)


def _xberg(path: str) -> str:
    xberg = import_module("xberg")
    options = xberg.ExtractionConfig(output_format="markdown", disable_ocr=True, use_cache=False)
    done = asyncio.run(xberg.extract(xberg.ExtractInput(kind="uri", uri=path), options))
    return str(done.results[0].content)


def _liteparse(path: str) -> str:
    options = {"output_format": "markdown", "keep_headers_footers": True, "quiet": True}
    return str(import_module("liteparse").LiteParse(ocr_enabled=False, **options).parse(path).text)


def _pdf_oxide(path: str) -> str:
    pdf = import_module("pdf_oxide").PdfDocument(path)
    return "\n".join(map(pdf.to_markdown, range(pdf.page_count())))


def _pdf_inspector(path: str) -> str:
    pages = import_module("pdf_inspector").extract_pages_markdown(path).pages
    return "\n".join(page.markdown for page in pages)


def _pdfium(path: str) -> str:
    pages = import_module("pypdfium2").PdfDocument(path)
    return "\n".join(page.get_textpage().get_text_range().replace("\ufffe", "") for page in pages)


def _readers(kind: str) -> dict[str, Callable[[str], str]]:
    others: dict[str, Callable[[str], str]] = {
        "anydoc": lambda path: import_module("anydoc").to_markdown(path),
        "xberg": _xberg,
    }
    if kind == "PDF":
        others |= {"liteparse": _liteparse, "pdf_oxide": _pdf_oxide}
        others |= {"pdf_inspector": _pdf_inspector, "pypdfium2": _pdfium}
    else:
        others["office_oxide"] = lambda path: import_module("office_oxide").to_markdown(path)
    return {OURS: _ours} | {name: read for name, read in others.items() if find_spec(name)}


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", re.sub(r"</?(?:sup|sub|br|u)>", " ", text))
    return re.findall(r"[^\W_]+", plain.lower())


def _reference(path: Path) -> list[str]:
    with scratch() as folder:
        if path.suffix != ".pdf":
            profile = f"-env:UserInstallation={folder.as_uri()}/profile"
            command = ["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir"]
            subprocess.run([*command, str(folder), str(path)], capture_output=True, check=False)
            path = folder / f"{path.stem}.pdf"
        done = subprocess.run(["pdftotext", str(path), "-"], capture_output=True, check=False)
    return _words(done.stdout.decode())


def _score(read: Callable[[str], str], references: dict[Path, list[str]]) -> Row:
    words, pairs, refused, seconds = [], [], 0, 0.0
    for path, wanted in references.items():
        start = time.process_time()
        try:
            text = read(str(path))
        except Exception:  # each reader has its own
            text, refused = "", refused + 1
        seconds += time.process_time() - start
        got, neighbours = _words(text), set(pairwise(wanted))
        words.append((Counter(wanted) & Counter(got)).total() / len(wanted))
        pairs.append(len(neighbours & set(pairwise(got))) / len(neighbours))
    shares = {"words, %": 100 * fmean(words), "pairs, %": 100 * fmean(pairs)}
    return {"files": len(references), "refused": refused, **shares, "CPU s": seconds}


def readers(folders: Sequence[Path]) -> Table:
    files, rows = sorted(file for folder in folders for file in folder.rglob("*")), list[Row]()
    for kind, suffixes in _KINDS.items():
        found = ((file, _reference(file)) for file in files if file.suffix in suffixes)
        if references := {file: words for file, words in found if len(words) >= _FEWEST_WORDS}:
            for name, read in _readers(kind).items():
                rows.append({"reader": f"{kind}: {name}"} | _score(read, references))
    notes = ["Pairs are of neighbouring words, so they also measure the order of the text."]
    return Table("readers", "How much of a file's text each reader keeps", rows, notes)
