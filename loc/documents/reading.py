"""Turn a file's bytes into its text, or say why they have none.

A file's first bytes tell its format, and its name settles what they leave open. Plain text is
decoded here. Every other format is parsed in a child process, under limits on memory and time:
a few kilobytes of PDF or DOCX can unpack to gigabytes, and a native parser can crash.
"""

import os
import re
import subprocess
import sys
from pathlib import Path, PurePath
from typing import BinaryIO

import msgspec

from library_of_context.documents import formats
from library_of_context.documents.contents import Contents
from library_of_context.model.errors import InputError
from library_of_context.text.chapters import Section, markup_of

MAX_FILE_BYTES = 256 * 2**20  # a long PDF with pictures; the text has its own limit
_PARSE_SECONDS = 120  # thousands of pages take a few seconds
_READ_BYTES = 2**20  # at a time, so that the limit is noticed before memory runs out
_PAGES_NAMED = 20  # in a warning, which should fit on a line or two
_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-")
_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)", re.I)
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the container of a DOCX that has a password
_BY_SUFFIX = {".pdf": "PDF", ".docx": "DOCX", ".html": "HTML", ".htm": "HTML", ".xhtml": "HTML"}
_TOO_LARGE = f"it is over {MAX_FILE_BYTES >> 20} MiB. Split it"


def read_path(path: Path) -> Contents:
    """Raises InputError for a file that gives no text, and OSError for one that cannot be read."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise _refusal(str(path), _TOO_LARGE)
        return read_stream(file, str(path))


def read_stream(file: BinaryIO, name: str) -> Contents:
    data = bytearray()
    while piece := file.read(_READ_BYTES):
        data += piece
        if len(data) > MAX_FILE_BYTES:
            raise _refusal(name, _TOO_LARGE)
    return read_bytes(data, name)


def read_bytes(data: bytes | bytearray, name: str) -> Contents:
    try:
        kind = _format_of(data, PurePath(name).suffix.lower())
        read = formats.parse(kind, data) if kind == "text" else _parse_in_child(kind, data)
    except InputError as error:
        raise _refusal(name, str(error)) from None
    if not read.paged:
        return Contents([Section(read.text, markup_of(name) if kind == "text" else "markdown")])
    pages = enumerate(read.text.split(formats.PAGE_BREAK), 1)
    return Contents([Section(text, page=n) for n, text in pages], read.scanned_pages)


def warnings_about(contents: Contents, name: str) -> list[str]:
    """A warning about the pages that gave no text, if there are any."""
    if not (pages := contents.scanned_pages):
        return []
    listed = ", ".join(map(str, pages[:_PAGES_NAMED])) + "…" * (len(pages) > _PAGES_NAMED)
    return [f"Pages of {name} hold pictures and no text, and were left out: {listed}."]


def _refusal(name: str, reason: str) -> InputError:
    return InputError(f"Cannot shelve {name}: {reason}.")


def _format_of(data: bytes | bytearray, suffix: str) -> str:
    if not data:
        raise InputError("it is empty")
    if data.startswith(_OLD_OFFICE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise InputError(formats.ENCRYPTED)
        raise InputError("it is in an old Office format. Save it as DOCX, PDF or CSV")
    if _PDF.match(data):
        return "PDF"
    if data.startswith(_ZIP):
        return "DOCX"
    if data.startswith(b"{\\rtf"):
        return "RTF"
    # Under another suffix, markup is a template's source code, and is kept as it is.
    if suffix in ("", ".doc") and _HTML.match(data):
        return "HTML"
    return _BY_SUFFIX.get(suffix, "text")


def _parse_in_child(kind: str, data: bytes | bytearray) -> formats.Contents:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", formats.__name__, kind],
            input=data,
            capture_output=True,
            timeout=_PARSE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"reading it takes over {_PARSE_SECONDS} seconds. Split it") from None
    if done.returncode:  # native code ends its process when it is refused memory
        raise InputError(f"the {kind} reader crashed. It is damaged, or {formats.TOO_MUCH_MEMORY}")
    reply: formats.Contents | str = msgspec.json.decode(done.stdout, type=formats.Contents | str)
    if isinstance(reply, str):
        raise InputError(reply)
    return reply
