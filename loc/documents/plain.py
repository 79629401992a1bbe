"""Turn bytes into text."""

from library_of_context.documents.contents import FORMATS, TOO_LONG
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_TEXT_CHARS

# A few accents fit many encodings about equally, and this one is by far the most common.
_ODDS = {"Windows-1252": 3}


def decoded(data: bytes) -> str:
    """With `\\n` for line ends. An encoding that HTML or XML declares is heeded."""
    from chardet import EncodingEra, detect_all

    if len(data) > 4 * MAX_TEXT_CHARS:  # no encoding takes more than four bytes a character
        raise InputError(TOO_LONG)
    guesses = detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data),
        prefer_superset=True,
        encoding_era=EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO,
    )
    best = max(guesses, key=lambda g: g["confidence"] * _ODDS.get(str(g["encoding"]), 1))
    try:
        text = data.decode(best["encoding"] or "utf-8")  # a log with colour codes gets no name
    except UnicodeDecodeError:
        if best["encoding"]:
            reason = f"it is {best['encoding'].upper()} with some bytes of another encoding"
            raise InputError(f"{reason}. Mend those, and save it") from None
        raise InputError(f"it is not text ({best['mime_type']}). Give {FORMATS}") from None
    if "\0" in text:
        raise InputError("it holds NUL bytes, so it is binary or damaged. Take them out")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
