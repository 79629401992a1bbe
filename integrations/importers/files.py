"""The JSON records of a file: one document, one to a line, or those of an exported zip."""

import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import IO

from library_of_context.integrations.importers.found import Records, Skipped
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_MESSAGE_BYTES

MAX_DOCUMENT_BYTES = 512 * 2**20  # a document is parsed whole, and takes several times its size
OPENING_RECORDS = 1000  # are searched for what a file is, as it may open with a run of bookkeeping
_MOST_INFLATION = 200  # JSON deflates to about a tenth; a zip bomb to a thousandth
_ALWAYS_UNPACKED_BYTES = 2**20  # so little is harmless, however well it packs
_READ_BYTES = 2**20  # at a time, so that a limit is noticed before memory runs out
_OPENING_LINES = 3  # so that two neighbours can be whole though the first line is damaged
_CONVERSATIONS = re.compile(r"(?:^|/)conversations(?:-\d+)?\.json$")
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()
Progress = Callable[[int], object]


def _why(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON at line {error.lineno}, column {error.colno}"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text"
    return "it nests too deep, or holds too long a number"


def lines(file: IO[bytes], progress: Progress, limit: int) -> Iterator[bytes | None]:
    """None stands for a line that is too long. It is never held whole."""
    while line := file.readline(limit):
        fits = len(line) < limit
        yield line if fits else None
        progress(len(line))
        while not (fits or line.endswith(b"\n")) and (line := file.readline(_READ_BYTES)):
            progress(len(line))


def of_lines(file: IO[bytes], progress: Progress) -> Records:
    """A line that cannot be read comes as a `Skipped`."""
    for number, line in enumerate(lines(file, progress, MAX_MESSAGE_BYTES), 1):
        place = f"line {number}"
        try:
            if line is None:
                yield place, Skipped(place, f"it is over {MAX_MESSAGE_BYTES >> 20} MiB")
            elif text := line.decode("utf-8-sig").strip():
                yield place, json.loads(text)
        except (ValueError, RecursionError) as error:
            yield place, Skipped(place, _why(error).replace("line 1, ", ""))


def _values(file: IO[bytes]) -> list[object]:
    """The JSON values that follow one another in a file, however each is laid out."""
    data = bytearray()
    while piece := file.read(_READ_BYTES):
        data += piece
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(f"it is over {MAX_DOCUMENT_BYTES >> 20} MiB. Save it as JSON Lines")
    values: list[object] = []
    try:
        text, end = data.decode("utf-8-sig"), 0
        while start := _NOT_BLANK.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{_why(error)}. Save it again as JSON in UTF-8") from None
    return values


def of_document(file: IO[bytes], progress: Progress) -> Records:
    values = _values(file)
    items = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    return _numbered(items, file.tell(), progress)


def _numbered(items: list[object], size: int, progress: Progress) -> Records:
    for number, item in enumerate(items, 1):
        yield f"item {number}", item
        progress(size // len(items))


def of_json(file: IO[bytes], progress: Progress, *, named_as_lines: bool) -> Records:
    """The opening lines tell JSON Lines from a document. The name counts where they cannot."""
    opening = islice(of_lines(file, int), _OPENING_LINES)
    whole = [isinstance(record, dict | list) for _, record in opening]
    file.seek(0)
    # No document has two neighbouring lines that are whole values.
    if (True, True) in pairwise(whole) or (named_as_lines and whole[:1] == [True]):
        return of_lines(file, progress)
    try:
        return of_document(file, progress)
    except InputError:
        if not (named_as_lines or whole[:1] == [True]):
            raise
    file.seek(0)
    return of_lines(file, progress)  # one of its opening lines is damaged


def of_zip(file: IO[bytes], size: int, progress: Progress) -> Records:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [m for m in archive.infolist() if _CONVERSATIONS.search(m.filename)]
            whole = sum(member.file_size for member in members)
            if not members:
                raise InputError("it holds no conversations.json. Unzip it, and import the folder")
            if whole > _MOST_INFLATION * size + _ALWAYS_UNPACKED_BYTES or any(
                m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members
            ):
                raise InputError("it is packed like no export. If you trust it, unzip it first")
            for member in members:
                with archive.open(member) as inner:
                    yield from of_document(inner, lambda n: progress(n * size // max(whole, 1)))
    except InputError:
        raise
    except _DAMAGED:
        raise InputError("the zip is damaged or locked. Download it again") from None
