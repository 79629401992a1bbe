"""Recognise and measure images, sound, video and documents. They are never read as text."""

import base64
import io
import re
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from library_of_context.model.parts import Medium, strings

# For media that is given by URL or id, or in a format that we cannot measure.
UNSEEN_IMAGE = 1600  # tokens, about what a megapixel takes
UNSEEN_FILE = 3000  # tokens, as for one page of a PDF
# Claude takes fewer images in a request if any has a longer side than this, in pixels.
LARGE_SIDE = 2000
LARGE_IMAGE = "large image"  # its limit is on all the images of a request that has such a one
# One transparent pixel, for a field that must hold an image.
BLANK_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII="
)

_DATA_URL = re.compile(r"data:([\w.+-]+/[^,]{0,200});base64,")
_BASE64_START = re.compile(r"[\w+/-]{64}", re.ASCII)  # no real file is shorter
_FILE_STARTS: dict[Medium, re.Pattern[bytes]] = {
    "image": re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF.{4}WEBP|.{4}ftyp(?:hei|avif)", re.DOTALL),
    "audio": re.compile(rb"OggS|ID3|fLaC|RIFF.{4}WAVE|.{4}ftypM4A", re.DOTALL),
    "video": re.compile(rb"\x1aE\xdf\xa3|.{4}ftyp", re.DOTALL),
    "document": re.compile(rb"%PDF|PK\x03\x04"),
}
_VIDEO_BYTES_A_TOKEN = 200  # 500 kbit/s at about 300 tokens a second
_TEXT_BYTES_A_TOKEN = 3  # fewer than English takes, so that other text is not counted too low
_BINARY_BYTES_A_TOKEN = 100  # an unknown format is mostly layout and pictures
_MOST_UNPACKED = 32 * 2**20  # of an office file's XML; no model reads more
_TAG = re.compile(rb"<[^<>]*>")


class Prices(NamedTuple):
    """What one provider charges."""

    image: Callable[[int, int], int]  # by width and height
    pdf_page: int = 3000  # each page is sent as its text and as an image
    audio_bytes_a_token: int = 400  # 32 kbit/s at ten tokens a second
    low_detail: int = 0  # for an image that asks for it, if the provider has such a price


def medium_of_type(mime_type: str) -> Medium:
    media: tuple[Medium, ...] = ("image", "audio", "video")
    return next((medium for medium in media if mime_type.startswith(medium)), "document")


def medium_of(text: str) -> Medium:
    """What a `data:` URL or bare base64 holds. Empty for any other text."""
    if url := _DATA_URL.match(text):
        return medium_of_type(url[1])
    if found := _BASE64_START.match(text):
        start = from_base64(found[0])
        return next((medium for medium, form in _FILE_STARTS.items() if form.match(start)), "")
    return ""


def from_base64(text: str) -> bytes:
    """Either alphabet, with or without padding."""
    return base64.urlsafe_b64decode(text + "==")


def _inline(holder: Any, data_fields: tuple[str, ...]) -> list[str]:
    return [text for _, field, text in strings(holder) if field in data_fields or medium_of(text)]


def file_in(inline: str) -> bytes:
    """From a `data:` URL or bare base64."""
    return from_base64(inline.rpartition(",")[2])


def _width_and_height(image: bytes) -> Any:
    import imagesize  # it brings an HTTP client, which is slow to import

    return imagesize.get(io.BytesIO(image))


def has_large_image(holder: Any, data_fields: tuple[str, ...]) -> bool:
    """False for one that we cannot measure."""
    try:
        sizes = (_width_and_height(file_in(text)) for text in _inline(holder, data_fields))
        return any(max(size) > LARGE_SIDE for size in sizes)
    except Exception:  # as in `price`
        return False


def over_limits(load: Mapping[str, int], limits: Mapping[str, int], share: float = 1) -> set[str]:
    """Those that a request's files pass, if they may have this share of each."""
    if load.get(LARGE_IMAGE):
        limits = {**limits, "image": limits[LARGE_IMAGE]}
    return {name for name, limit in limits.items() if load.get(name, 0) > share * limit}


def price(medium: Medium, holder: Any, data_fields: tuple[str, ...], prices: Prices) -> int:
    """The tokens of the media in `holder`, which is a block, a field or a list of files."""
    unseen = UNSEEN_IMAGE if medium == "image" else UNSEEN_FILE
    inline = _inline(holder, data_fields)
    try:
        return sum(_file_tokens(medium, file_in(text), prices) for text in inline) or unseen
    except Exception:  # the parsers raise many kinds; the provider will judge the file itself
        return unseen * len(inline)


def _file_tokens(medium: Medium, file: bytes, prices: Prices) -> int:
    if medium == "image":
        width, height = _width_and_height(file)
        return prices.image(width, height) if min(width, height) > 0 else UNSEEN_IMAGE
    if medium == "audio":
        return 1 + len(file) // prices.audio_bytes_a_token
    if medium == "video":
        return UNSEEN_IMAGE + len(file) // _VIDEO_BYTES_A_TOKEN  # at least one frame
    if file.startswith(b"%PDF"):
        import pypdf

        return prices.pdf_page * len(pypdf.PdfReader(io.BytesIO(file)).pages)
    if file.startswith(b"PK\x03\x04"):
        return 1 + _office_text_bytes(file) // _TEXT_BYTES_A_TOKEN
    if b"\0" in file:
        return UNSEEN_FILE + len(file) // _BINARY_BYTES_A_TOKEN
    return 1 + len(file) // _TEXT_BYTES_A_TOKEN


def _office_text_bytes(file: bytes) -> int:
    """DOCX, XLSX and PPTX are zipped XML, of which a provider passes on only the text."""
    total, room = 0, _MOST_UNPACKED
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        for name in archive.namelist():
            if name.endswith(".xml") and room:
                with archive.open(name) as member:
                    xml = member.read(room)
                total, room = total + len(_TAG.sub(b"", xml)), room - len(xml)
    return total
