"""Take the images out of a stored message, and put images into a tool's result.

In between, an image is a URL: a `data:` one, or the link by which it was given.
"""

import base64
import re
from collections.abc import Iterator, Sequence

from library_of_context.dialects import DIALECTS, Dialect
from library_of_context.dialects.media import file_in, from_base64, medium_of
from library_of_context.model.events import Event
from library_of_context.model.parts import Part, strings, value_at
from library_of_context.model.plain import Json

# How a file begins, in the formats that the providers take.
_FORMATS = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
_LINK = re.compile(r"https?://")
_OLD_GEMINI = re.compile(r"gemini-[12]\b")
_TAKING_LINKS = "anthropic", "responses"
_TAKING_FILES = *_TAKING_LINKS, "bedrock", "gemini"  # a result of Chat Completions is text alone


def _urls(text: str) -> Iterator[str]:
    if _LINK.match(text):
        yield text
    elif medium_of(text) == "image":
        try:
            file = file_in(text)
        except ValueError:  # it was never base64
            return
        for start, name in _FORMATS.items():
            if file.startswith(start):
                yield f"data:image/{name};base64,{base64.b64encode(file).decode()}"


def images_in(event: Event) -> list[str]:
    """One that was given by a provider's file id is not among them."""
    if not (event.dialect and event.native):
        return []
    parts = DIALECTS[event.dialect].read(event.native)[1]
    holders = [value_at(event.native, part.path) for part in parts if part.medium == "image"]
    return [url for holder in holders for _, _, text in strings(holder) for url in _urls(text)]


def inline(url: str) -> tuple[str, str] | None:
    """The MIME type and the base64 of a `data:` URL. None for a link."""
    mime_type, _, data = url.removeprefix("data:").partition(";base64,")
    return None if _LINK.match(url) else (mime_type, data)


def fits_a_result(dialect: Dialect, url: str, model: str = "") -> bool:
    """Gemini takes files in a result from its third generation on, but no GIF."""
    if dialect.name == "gemini" and (url.startswith("data:image/gif") or _OLD_GEMINI.search(model)):
        return False
    return dialect.name in (_TAKING_LINKS if _LINK.match(url) else _TAKING_FILES)


def _block(dialect: Dialect, url: str) -> Json:
    if dialect.name == "responses":
        return {"type": "input_image", "image_url": url}
    if (file := inline(url)) is None:
        return {"type": "image", "source": {"type": "url", "url": url}}
    mime_type, data = file
    if dialect.name == "bedrock":
        name = mime_type.removeprefix("image/")
        return {"image": {"format": name, "source": {"bytes": from_base64(data)}}}
    if dialect.name == "gemini":
        return {"inlineData": {"mimeType": mime_type, "data": data}}
    return {"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}}


def result_with(dialect: Dialect, call: Part, text: str, urls: Sequence[str]) -> Json:
    """The answer to a call: its text, and then images for which `fits_a_result` holds."""
    result, blocks = dialect.result(call, text), [_block(dialect, url) for url in urls]
    if not blocks:
        return result
    if dialect.name == "gemini":
        result["functionResponse"]["parts"] = blocks
    elif dialect.name == "bedrock":
        result["toolResult"]["content"] += blocks
    else:
        result["output" if "output" in result else "content"] = [dialect.text_block(text), *blocks]
    return result
