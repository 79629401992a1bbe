"""PPTX. anydoc runs the slides together, so a mark is first put at the start of each."""

from collections.abc import Iterator

from lxml import etree

from library_of_context.documents import marks
from library_of_context.documents.blocks import markdown
from library_of_context.documents.contents import SCAN, Contents
from library_of_context.documents.packages import Element, Package, attribute, one_line, surround
from library_of_context.documents.symbols import in_font
from library_of_context.model.errors import InputError
from library_of_context.text.chapters import Section

HIDDEN = "[Hidden slide]"
_P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"
_A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def as_slides(text: str, count: int, pictured: set[int]) -> Contents:
    """`pictured` has the numbers of the slides with a picture."""
    _, *slides = (slide.strip() for slide in text.split(marks.NEW_SLIDE))
    if len(slides) != count:
        raise InputError("some of its slides are damaged. Save or download it again")
    scanned = tuple(n for n, slide in enumerate(slides, 1) if n in pictured and not slide)
    if scanned and not any(slides):
        raise InputError(SCAN)
    sections = [Section(slide, "markdown", page=n, slide=n) for n, slide in enumerate(slides, 1)]
    return Contents(sections, scanned)


def _text_box(text: str) -> Element:
    shape = inner = etree.Element(f"{_P}sp")
    for tag in f"{_P}txBody", f"{_A}p", f"{_A}r", f"{_A}t":
        inner = etree.SubElement(inner, tag)
    inner.text = text
    return shape


def _apply_styles(tree: Element) -> None:
    for properties in tree.iter("{*}rPr"):
        shift = float(properties.get("baseline", "0").rstrip("%"))
        font, second = (attribute(properties.find(f), "typeface") for f in ("{*}latin", "{*}sym"))
        for text in properties.itersiblings("{*}t"):
            text.text = in_font(second, in_font(font, text.text or ""), letters=False)
            if shift:
                surround(text, marks.RAISED if shift > 0 else marks.LOWERED, marks.LEVEL)


def _footers(slide: Element) -> Iterator[str]:
    for shape in slide.iter("{*}sp"):
        if attribute(shape.find(".//{*}ph"), "type") == "ftr" and (text := one_line(shape)):
            yield f"Footer: {text}"


def _comments(package: Package, slide: str, authors: dict[str | None, str | None]) -> Iterator[str]:
    for part in package.linked(slide, "comments"):
        for comment in package.tree(part).iter("{*}cm", "{*}reply"):
            body = comment.find("{*}txBody")
            text = comment.findtext("{*}text") if body is None else one_line(body)
            yield marks.comment(authors.get(comment.get("authorId")), text or "")


def read_pptx(data: bytes) -> Contents:
    package = Package(data)
    deck = package.main_part("ppt/presentation.xml")
    parts = package.parts_by_id(deck)
    listed = package.tree(deck).iterfind("{*}sldIdLst/{*}sldId")
    slides = [parts[str(v)] for each in listed for key, v in each.items() if "}id" in str(key)]
    people = map(package.tree, package.linked(deck, "commentAuthors", "authors"))
    authors = {author.get("id"): author.get("name") for tree in people for author in tree}
    footers: set[str] = set()
    for part in slides:
        slide = package.tree(part)
        for each in part, *package.linked(part, "notesSlide"):
            _apply_styles(package.tree(each))
        new_footers = [footer for footer in _footers(slide) if footer not in footers]
        footers.update(new_footers)
        hidden = [HIDDEN] * (slide.get("show") in ("0", "false"))
        shapes = next(slide.iter("{*}spTree"))
        shapes.insert(0, _text_box(marks.NEW_SLIDE + "".join(hidden)))
        shapes.extend(map(_text_box, [*new_footers, *_comments(package, part, authors)]))
    pictured = {n for n, part in enumerate(slides, 1) if package.linked(part, "image")}
    return as_slides(markdown(package.saved(), "pptx"), len(slides), pictured)
