"""Turn a file's bytes into its text, or say why they have none.

Plain text is decoded here. Every other format is parsed in a child process, under limits on memory
and time: a few kilobytes of PDF or DOCX can unpack to gigabytes, and a native parser can crash.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import BinaryIO

import msgspec

from library_of_context.documents import formats
from library_of_context.documents.contents import Contents
from library_of_context.documents.detection import format_of
from library_of_context.documents.plain import decoded
from library_of_context.model.errors import InputError
from library_of_context.text.chapters import Section, markup_of

MAX_FILE_BYTES = 256 * 2**20  # a long PDF with pictures; the text has its own limit
_PARSE_SECONDS = 120  # thousands of pages take a few seconds
_READ_BYTES = 2**20  # at a time, so that the limit is noticed before memory runs out
_PAGES_NAMED = 20  # in a warning, which should fit on a line or two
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
        if kind := format_of(data, PurePath(name).suffix.lower()):
            return _parse_in_child(kind, data)
        return formats.checked(Contents([Section(decoded(bytes(data)), markup_of(name))]))
    except InputError as error:
        raise _refusal(name, str(error)) from None


def warnings_about(contents: Contents, name: str) -> list[str]:
    """Sentences on what was left out, and on what may be misread."""
    warnings = [f"{name} {warning}." for warning in contents.warnings]
    if pages := contents.scanned_pages:
        kind = "Slides" if contents.sections[0].slide else "Pages"
        warnings.append(f"{kind} of {name} are pictures, which were left out: {_listed(pages)}.")
    if doubtful := [each.page for each in contents.sections if each.may_be_misread and each.page]:
        warnings.append(
            f"Pages of {name} may be misread: {_listed(doubtful)}. Check what is cited."
        )
    return warnings


def _listed(pages: Sequence[int]) -> str:
    return ", ".join(map(str, pages[:_PAGES_NAMED])) + "…" * (len(pages) > _PAGES_NAMED)


def _refusal(name: str, reason: str) -> InputError:
    return InputError(f"Cannot shelve {name}: {reason}.")


def _parse_in_child(kind: str, data: bytes | bytearray) -> Contents:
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
    reply: Contents | str = msgspec.json.decode(done.stdout, type=Contents | str)
    if isinstance(reply, str):
        raise InputError(reply)
    return reply
