"""What images, documents and audio cost. They are charged by size, never read as text."""

import base64
import io
import math
from collections.abc import Iterator
from typing import Any

from library_of_context.core.plain import Json

IMAGE_TYPES = {"image", "image_url", "input_image", "computer_screenshot"}
MEDIA_TYPES = IMAGE_TYPES | {"document", "file", "input_file", "input_audio"}

UNSEEN_IMAGE = 1600  # given by URL or id, or in a format that we cannot measure
UNSEEN_FILE = 3000
PDF_PAGE = 3000  # providers send each page as its text and as an image
_LOW_DETAIL = 85
_AUDIO_BYTES_A_TOKEN = 400  # 32 kbit/s at ten tokens a second


def _fields(value: Any) -> Iterator[tuple[str, str]]:
    for key, child in value.items():
        if isinstance(child, dict):
            yield from _fields(child)
        elif isinstance(child, str):
            yield key, child


def _data(fields: dict[str, str]) -> bytes:
    for key, text in fields.items():
        if key in ("data", "file_data") or text.startswith("data:"):
            return base64.b64decode(text.rpartition(",")[2])
    raise ValueError("the media is not inline")


def _image_tokens(block: Json, data: bytes) -> int:
    import imagesize

    width, height = imagesize.get(io.BytesIO(data))
    if min(width, height) <= 0:
        return UNSEEN_IMAGE
    if block["type"] == "image":  # Anthropic, at its highest resolution
        return int(min(math.ceil(width / 28) * math.ceil(height / 28), 4784))
    patches = math.ceil(1.2 * math.ceil(width / 32) * math.ceil(height / 32))
    shrink = min(1, 2048 / max(width, height), 768 / min(width, height))
    tiles = math.ceil(width * shrink / 512) * math.ceil(height * shrink / 512)
    return int(max(_LOW_DETAIL + 170 * tiles, min(patches, 3000)))  # OpenAI, high detail


def _pdf_tokens(data: bytes) -> int:
    import pypdf

    return PDF_PAGE * len(pypdf.PdfReader(io.BytesIO(data)).pages)


def media_tokens(block: Json) -> int:
    fields = dict(_fields(block))
    image = block["type"] in IMAGE_TYPES
    if image and fields.get("detail") == "low":
        return _LOW_DETAIL
    try:
        data = _data(fields)
        if image:
            return _image_tokens(block, data)
        if block["type"] == "input_audio":
            return 1 + len(data) // _AUDIO_BYTES_A_TOKEN
        return _pdf_tokens(data) if data.startswith(b"%PDF") else 1 + len(data) // 3
    except Exception:  # the parsers raise many kinds; the provider will judge the file itself
        return UNSEEN_IMAGE if image else UNSEEN_FILE
