"""ODT and ODP. Before anydoc reads one, what that would drop or misread is rewritten as text."""

from collections.abc import Iterator

from lxml import etree

from library_of_context.documents import marks
from library_of_context.documents.blocks import as_one_section, markdown
from library_of_context.documents.contents import ENCRYPTED, Contents
from library_of_context.documents.packages import (
    Element,
    Package,
    attribute,
    remove,
    surround,
    text_of,
)
from library_of_context.documents.slides import as_slides
from library_of_context.documents.symbols import in_font
from library_of_context.model.errors import InputError

_NAMESPACE = "{{urn:oasis:names:tc:opendocument:xmlns:{}:1.0}}"
TEXT, TABLE, OFFICE = map(_NAMESPACE.format, ("text", "table", "office"))
_DRAW, _PRESENTATION = map(_NAMESPACE.format, ("drawing", "presentation"))
_FIELDS = ("page-number", "page-count", "sheet-name")  # in a header, they say nothing


class Styles:
    def __init__(self, package: Package) -> None:
        if "META-INF/manifest.xml" in package.names:
            manifest = package.tree("META-INF/manifest.xml")
            if manifest.find(".//{*}encryption-data") is not None:
                raise InputError(ENCRYPTED)
        self._styles: dict[str | None, dict[str, str]] = {}
        self._margins = None
        if "styles.xml" in package.names:
            self._margins = package.tree("styles.xml")
            self.add(self._margins)

    def add(self, tree: Element) -> None:
        for style in tree.iter("{*}style"):
            inherited = self._styles.get(attribute(style, "parent-style-name"), {})
            own = {str(k).rpartition("}")[2]: str(v) for e in style.iter() for k, v in e.items()}
            self._styles[attribute(style, "name")] = inherited | own

    def get(self, element: Element, name: str) -> str:
        return self._styles.get(attribute(element, "style-name"), {}).get(name, "")

    def apply(self, tree: Element) -> None:
        """Drop hidden text, spell out symbols, and mark raised and lowered text."""
        for element in list(tree.iter(f"{TEXT}span", f"{TEXT}p", f"{TEXT}h", f"{TEXT}section")):
            if element.text:
                element.text = in_font(self.get(element, "font-name"), element.text)
            if "none" in (self.get(element, "display"), element.get(f"{TEXT}display")):
                remove(element)
            elif (shift := self.get(element, "text-position").partition(" ")[0]).strip("0%."):
                lowered = shift.startswith(("sub", "-"))
                surround(element, marks.LOWERED if lowered else marks.RAISED, marks.LEVEL)

    def margins(self, of: Element | None = None) -> Iterator[str]:
        """The headers and footers of a sheet's page style, or else of all."""
        for page in () if self._margins is None else self._margins.iter("{*}master-page"):
            if of is not None and attribute(page, "name") != self.get(of, "master-page-name"):
                continue
            etree.strip_elements(page, *(TEXT + field for field in _FIELDS), with_tail=False)
            for margin in page.iterchildren(etree.Element):
                kind = etree.QName(margin).localname.partition("-")[0]
                shown = kind in ("header", "footer") and attribute(margin, "display") != "false"
                if shown and (text := paragraphs(margin)) not in ("", "Page"):
                    yield f"{kind.title()}: {text}"


def paragraphs(element: Element) -> str:
    """Its text, on one line."""
    for space in element.iter(f"{TEXT}s", f"{TEXT}tab", f"{TEXT}line-break"):
        space.text = " "
    return marks.spelt_out(" ".join(map(text_of, element.iter(f"{TEXT}p", f"{TEXT}h")))).strip()


def comment(annotation: Element, on: str = "") -> str:
    return marks.comment(annotation.findtext("{*}creator"), paragraphs(annotation), on)


def _text_box(text: str, role: str = "") -> Element:
    frame = etree.Element(f"{_DRAW}frame", {f"{_PRESENTATION}class": role})
    etree.SubElement(etree.SubElement(frame, f"{_DRAW}text-box"), f"{TEXT}p").text = text
    return frame


def _prepared(package: Package) -> tuple[Element, Styles]:
    styles, content = Styles(package), package.tree("content.xml")
    styles.add(content)
    styles.apply(content)
    for reading in content.iter(f"{TEXT}ruby-text"):
        surround(reading, "(", ")")
    for box in list(content.iter("{*}fieldmark")):
        if (attribute(box, "type") or "").endswith("FORMCHECKBOX"):
            ticked = any(attribute(each, "value") == "true" for each in box)
            remove(box, marks.TICKED if ticked else marks.UNTICKED)
    for annotation in list(content.iter("{*}annotation")):
        place = next(annotation.iterancestors(f"{TEXT}p", f"{TEXT}h", f"{_DRAW}page"), None)
        if place is not None and place.tag == f"{_DRAW}page":
            place.append(_text_box(comment(annotation)))
        elif place is not None:
            surround(place, "", f" {comment(annotation)}")
        remove(annotation)
    return content, styles


def read_odt(data: bytes) -> Contents:
    package = Package(data)
    margins = list(_prepared(package)[1].margins())
    return as_one_section(markdown(package.saved(), "odt"), margins)


def read_odp(data: bytes) -> Contents:
    package = Package(data)
    content, _ = _prepared(package)
    etree.strip_elements(content, f"{TEXT}page-number", with_tail=False)
    pages = list(content.iter(f"{_DRAW}page"))
    for page in pages:
        page.insert(0, _text_box(marks.NEW_SLIDE, "title"))  # anydoc puts titles first
    for footer in dict.fromkeys(map(text_of, content.iter(f"{_PRESENTATION}footer-decl"))):
        pages[0].append(_text_box(f"Footer: {footer}"))
    pictured = {n for n, page in enumerate(pages, 1) if page.find(".//{*}image") is not None}
    text = markdown(package.saved(), "odp").replace(f"## {marks.NEW_SLIDE}", marks.NEW_SLIDE)
    return as_slides(text, len(pages), pictured)
