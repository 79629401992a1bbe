"""Open the zip of XML files that an office document or an EPUB is, within limits."""

import io
import posixpath
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from typing import IO, NamedTuple, TypeAlias
from urllib.parse import unquote

from lxml import etree

from library_of_context.documents.contents import ENCRYPTED
from library_of_context.model.errors import InputError

Element: TypeAlias = etree._Element


class Limits(NamedTuple):
    size: int  # of its markup, in bytes
    elements: int


PARSED_WHOLE = Limits(24 * 2**20, 1_000_000)  # a tree takes up to 800 bytes an element
STREAMED = Limits(256 * 2**20, 8_000_000)  # 100,000 rows of 25 cells, three elements in each
_MOST_PARTS = 50_000  # ten for each slide of a very long deck
_READ_BYTES = 2**20
_MARKUP = (".xml", ".rels", ".opf", ".xhtml", ".html", ".htm", ".css", "mimetype")
_PARSER = etree.XMLParser(
    resolve_entities=False, no_network=True, huge_tree=True, remove_comments=True
)


def check_size(size: int, elements: int, limits: Limits) -> None:
    if size > limits.size:
        raise InputError(f"its text unpacks to over {limits.size >> 20} MiB. Split it")
    if elements > limits.elements:
        raise InputError(f"its text unpacks to over {limits.elements:,} elements. Split it")


def elements_in(markup: bytes) -> int:
    return markup.count(b"<") - markup.count(b"</")


def zipped(parts: Mapping[str, bytes | str]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def remove(element: Element, leaving: str = "") -> None:
    """The text that follows it stays."""
    if (parent := element.getparent()) is None:
        return
    text = leaving + (element.tail or "")
    if (previous := element.getprevious()) is None:
        parent.text = (parent.text or "") + text
    else:
        previous.tail = (previous.tail or "") + text
    parent.remove(element)


def surround(element: Element, before: str, after: str) -> None:
    element.text = before + (element.text or "")
    if len(element):
        element[-1].tail = (element[-1].tail or "") + after
    else:
        element.text += after


def attribute(element: Element | None, name: str) -> str | None:
    """In whatever namespace, as each format has several."""
    found = () if element is None else element.items()
    return next((str(v) for key, v in found if str(key).rpartition("}")[2] == name), None)


def text_of(element: Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)


def one_line(element: Element) -> str:
    """The paragraphs of a text box in XLSX or PPTX."""
    lines = ("".join(map(text_of, line.iter("{*}t"))) for line in element.iter("{*}p"))
    return " ".join(" ".join(lines).split())


class Package:
    def __init__(self, data: bytes, limits: Limits = PARSED_WHOLE) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._limits, self._size, self._elements = limits, 0, 0
        self._checked: dict[str, None] = {}
        self.edited: dict[str, Element] = {}
        self.names = dict.fromkeys(self._archive.namelist())
        if len(self.names) > _MOST_PARTS:
            raise InputError(f"it has over {_MOST_PARTS:,} parts. Split it")
        if any(part.flag_bits & 1 for part in self._archive.infolist()):
            raise InputError(ENCRYPTED)
        self.check(*(name for name in self.names if name.lower().endswith(_MARKUP)))

    def check(self, *names: str) -> None:
        """zipfile gives no more of a part than its stated size, so that can be trusted."""
        new = [name for name in names if name not in self._checked]
        self._checked |= dict.fromkeys(new)
        self._size += sum(self._archive.getinfo(name).file_size for name in new)
        check_size(self._size, self._elements, self._limits)
        for name in new:
            with self._archive.open(name) as part:
                for piece in iter(partial(part.read, _READ_BYTES), b""):
                    self._elements += elements_in(piece)
                    check_size(self._size, self._elements, self._limits)

    def open(self, name: str) -> IO[bytes]:
        self.check(name)
        return self._archive.open(name)

    def read(self, name: str) -> bytes:
        with self.open(name) as part:
            return part.read()

    def tree(self, name: str) -> Element:
        """Changes to it go into `saved`."""
        if name not in self.edited:
            check_size(self._archive.getinfo(name).file_size, 0, PARSED_WHOLE)
            self.edited[name] = etree.fromstring(self.read(name), _PARSER)
        return self.edited[name]

    def resolve(self, base: str, target: str) -> str:
        name = posixpath.normpath(posixpath.join(posixpath.dirname(base), target)).lstrip("/")
        return name if name in self.names else unquote(name)

    def _links(self, name: str) -> Iterator[tuple[str, str, str]]:
        """The id, the kind and the part of each of a part's relationships inside the package."""
        folder, file = posixpath.split(name)
        if (listing := posixpath.join(folder, "_rels", f"{file}.rels")) in self.names:
            for link in self.tree(listing).iter("{*}Relationship"):
                if (part := self.resolve(name, link.get("Target", ""))) in self.names:
                    yield link.get("Id", ""), link.get("Type", "").rpartition("/")[2], part

    def linked(self, name: str, *kinds: str) -> list[str]:
        return [part for _, kind, part in self._links(name) if kind in kinds]

    def parts_by_id(self, name: str) -> dict[str, str]:
        return {link: part for link, _, part in self._links(name)}

    def main_part(self, usual: str) -> str:
        return next(iter(self.linked("", "officeDocument")), usual)

    def saved(self) -> bytes:
        """Its markup alone: pictures are not read, and nothing escapes the limits."""
        edited, self.edited = self.edited, {}
        return zipped(
            {
                name: etree.tostring(edited[name], encoding="utf-8")
                if name in edited
                else self.read(name)
                for name in self._checked
            }
        )
