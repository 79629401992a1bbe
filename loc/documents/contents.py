"""What a reader gives. An InputError that it raises is a reason, to follow the file's name."""

from msgspec import Struct

from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_TEXT_CHARS
from library_of_context.text.chapters import Section

ENCRYPTED = "it is encrypted. Open it with its password, and save a copy that has none"
SCAN = "it is a scan, with pictures and no text. Run OCR on it first"
TOO_LONG = f"it has over {MAX_TEXT_CHARS:,} characters. Split it"
FORMATS = "PDF, DOCX, ODT, RTF, XLSX, XLS, ODS, PPTX, ODP, EPUB, HTML or text"


class Contents(Struct, frozen=True):
    sections: list[Section]
    scanned_pages: tuple[int, ...] = ()  # those with a picture and hardly any text
    warnings: tuple[str, ...] = ()  # each follows the file's name


class Length:
    """Counts the text as it is read, so that a file with too much is refused early."""

    def __init__(self) -> None:
        self._chars = 0

    def add(self, text: str) -> str:
        self._chars += len(text)
        if self._chars > MAX_TEXT_CHARS:
            raise InputError(TOO_LONG)
        return text
