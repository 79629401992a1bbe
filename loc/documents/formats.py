"""One reader for each format. An InputError's text is a reason that follows the file's name.

Run as a program, this parses standard input under a cap on memory. It writes a `Contents` as
JSON, or the reason for a refusal.
"""

import io
import sys
import zipfile
from collections.abc import Callable

import msgspec

from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_TEXT_CHARS

PAGE_BREAK = "\f"

# For the parser's process, so that a hostile file cannot exhaust the machine.
_MAX_MEMORY_BYTES = 2**30
_MAX_DOCX_XML_BYTES = 24 * 2**20  # parsed, it takes up to 40 times its size
# With fewer candidates, a short text is less often taken for a rare encoding.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# A few accents fit many encodings about equally, and this one is by far the most common.
_ODDS = {"Windows-1252": 3}
ENCRYPTED = "it is encrypted. Open it with its password, and save a copy that has none"
TOO_MUCH_MEMORY = f"it needs over {_MAX_MEMORY_BYTES >> 20} MiB of memory. Split it"
_TOO_LONG = f"it has over {MAX_TEXT_CHARS:,} characters. Split it"


class Contents(msgspec.Struct, frozen=True):
    text: str
    paged: bool = False  # a PAGE_BREAK stands between its pages
    scanned_pages: tuple[int, ...] = ()  # those with a picture and no text


def _plain(data: bytes) -> Contents:
    import chardet

    if len(data) > 4 * MAX_TEXT_CHARS:  # no encoding takes more than four bytes a character
        raise InputError(_TOO_LONG)
    guesses = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=len(data), include_encodings=_ENCODINGS
    )
    best = max(guesses, key=lambda g: g["confidence"] * _ODDS.get(str(g["encoding"]), 1))
    encoding = best["encoding"] or "utf-8"  # a log full of colour codes gets none, but is text
    text = data.decode(encoding, "replace")
    if "\0" in text and best["encoding"]:
        raise InputError("it holds NUL bytes, so it is binary or damaged. Take them out")
    if "\0" in text or (not best["encoding"] and "\ufffd" in text):
        raise InputError(f"it is not text ({best['mime_type']}). Give text, HTML, PDF, DOCX or RTF")
    if _is_damaged_utf8(data):
        raise InputError("it is UTF-8 with some bytes of another encoding. Mend those, and save it")
    return Contents(text.removeprefix("\ufeff"))


def _is_damaged_utf8(data: bytes) -> bool:
    """Such a file passes for Windows-1252, and every accent in it would be misread."""
    sound = data.decode("utf-8", "ignore")
    accents = len(sound) - len(sound.encode("ascii", "ignore"))
    return 0 < len(data) - len(sound.encode()) <= accents


def _markdown(html: str) -> Contents:
    """Headings, lists, tables and code keep their form. Link targets and pictures are left out."""
    from html_to_markdown import ConversionOptions, PreprocessingOptions, WarningKind, convert

    options = ConversionOptions(
        preprocessing=PreprocessingOptions(enabled=False),  # it would drop forms and headers
        extract_metadata=False,
        compact_tables=True,
        skip_images=True,
        strip_tags=["a"],
    )
    converted = convert(html, options)
    if any(warning.kind == WarningKind.DEPTH_LIMIT_EXCEEDED for warning in converted.warnings):
        raise InputError("its tags nest too deep to be read whole. Save it as text")
    return Contents(converted.content or "")


def _html(data: bytes) -> Contents:
    return _markdown(_plain(data).text)


def _rtf(data: bytes) -> Contents:
    from striprtf.striprtf import rtf_to_text

    text = rtf_to_text(data.decode("cp1252", "replace"))  # type: ignore[no-untyped-call]
    return Contents(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _docx(data: bytes) -> Contents:
    import mammoth

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [part for part in archive.infolist() if part.filename.startswith("word/")]
    if not parts:
        raise InputError(
            "it is a zip, a spreadsheet or another package, and not a Word document. "
            "Unzip it, or save it as DOCX, PDF or CSV"
        )
    if sum(p.file_size for p in parts if p.filename.endswith(".xml")) > _MAX_DOCX_XML_BYTES:
        raise InputError(f"its text unpacks to over {_MAX_DOCX_XML_BYTES >> 20} MiB. Split it")
    return _markdown(mammoth.convert_to_html(io.BytesIO(data), convert_image=lambda _: []).value)


def _pdf(data: bytes) -> Contents:
    import pypdfium2
    from pypdfium2 import raw

    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InputError(ENCRYPTED) from None
        raise
    pages, scanned, length = [], [], 0
    for number, page in enumerate(pdf, 1):
        # PDFium joins a word that is hyphenated at a line's end, and leaves U+FFFE for the hyphen.
        text = page.get_textpage().get_text_range().replace("\ufffe", "").replace(PAGE_BREAK, "\n")
        if not text.strip() and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
            scanned.append(number)
        page.close()
        pages.append(text)
        if (length := length + len(text)) > MAX_TEXT_CHARS:
            raise InputError(_TOO_LONG)
    if scanned and not any(map(str.strip, pages)):
        raise InputError("it is a scan, with pictures and no text. Run OCR on it first")
    return Contents(PAGE_BREAK.join(pages), paged=True, scanned_pages=tuple(scanned))


_READERS: dict[str, Callable[[bytes], Contents]] = {
    "text": _plain,
    "HTML": _html,
    "RTF": _rtf,
    "DOCX": _docx,
    "PDF": _pdf,
}


def parse(kind: str, data: bytes | bytearray) -> Contents:
    contents = _READERS[kind](bytes(data))
    text = contents.text.replace("\r\n", "\n").replace("\r", "\n")
    if len(text) > MAX_TEXT_CHARS:
        raise InputError(_TOO_LONG)
    if not text.strip():
        raise InputError("it holds no text")
    return msgspec.structs.replace(contents, text=text)


def _main(kind: str) -> None:
    if sys.platform == "linux":  # other systems lack this limit, or do not enforce it
        import resource

        inherited = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if not 0 <= inherited <= _MAX_MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the file's text
    reply: Contents | str
    try:
        reply = parse(kind, sys.stdin.buffer.read())
    except InputError as error:
        reply = str(error)
    except MemoryError:
        reply = TOO_MUCH_MEMORY
    except ImportError as error:
        reply = f"the {kind} reader lacks the package {error.name}. Install this library again"
    except Exception:  # the parsers raise many kinds
        reply = f"it is damaged, or is not a {kind} file. Save or download it again"
    sys.stdout.buffer.write(msgspec.json.encode(reply))


if __name__ == "__main__":
    _main(sys.argv[1])
