"""Tell a file's format. Its bytes decide, and its name settles what they leave open."""

import io
import re
import zipfile

from library_of_context.documents.contents import ENCRYPTED, FORMATS
from library_of_context.model.errors import InputError

_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-")
_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|table)", re.I)
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # also the container of a newer file that has a password
_BY_PART = {
    "word/document": "DOCX",
    "xl/workbook.xml": "XLSX",
    "ppt/presentation": "PPTX",
    "META-INF/container.xml": "EPUB",
}
_BY_MEDIA_TYPE = {b".text": "ODT", b".spreadsheet": "ODS", b".presentation": "ODP"}
_MEDIA_TYPE_BYTES = 100  # more than the longest of them
_BY_SUFFIX = {
    **{f".{kind.lower()}": kind for kind in ("PDF", "DOCX", "ODT", "XLSX", "ODS", "PPTX", "ODP")},
    **dict.fromkeys((".html", ".htm", ".xhtml"), "HTML"),
    ".epub": "EPUB",
}


def _of_zip(data: bytes | bytearray) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names, media_type = archive.namelist(), b""
            if "mimetype" in names:
                with archive.open("mimetype") as part:
                    media_type = part.read(_MEDIA_TYPE_BYTES)
    except Exception:  # zipfile raises many kinds
        raise InputError("it is damaged. Save or download it again") from None
    for start, kind in _BY_PART.items():
        if any(name.startswith(start) for name in names):
            return kind
    for ending, kind in _BY_MEDIA_TYPE.items():
        if b"opendocument" + ending in media_type:
            return kind
    raise InputError(f"it is a zip, or a package of another format. Unzip it, or give {FORMATS}")


def _of_old_office(data: bytes | bytearray, suffix: str) -> str:
    """Its directory names its streams in UTF-16. A document may have a workbook inside it."""

    def has(*streams: str) -> bool:
        return any(f"{stream}\0".encode("utf-16-le") in data for stream in streams)

    if "EncryptedPackage".encode("utf-16-le") in data:
        raise InputError(ENCRYPTED)
    if suffix == ".xls" or (has("Workbook") and not has("WordDocument", "PowerPoint Document")):
        return "XLS"
    raise InputError(
        "it is in an old Office format, or is damaged. Save it as DOCX, PPTX, XLSX or PDF"
    )


def format_of(data: bytes | bytearray, suffix: str) -> str | None:
    """None for text that is kept as it is."""
    if not data:
        raise InputError("it is empty")
    if data.startswith(_OLD_OFFICE):
        return _of_old_office(data, suffix)
    if data.startswith(_ZIP):
        return _of_zip(data)
    if _PDF.match(data):
        return "PDF"
    if data.startswith(b"{\\rtf"):
        return "RTF"
    # Many programs export HTML as .doc or .xls. Under another suffix, it is a template's source.
    if suffix in ("", ".doc", ".xls") and _HTML.match(data):
        return "HTML"
    return _BY_SUFFIX.get(suffix)
