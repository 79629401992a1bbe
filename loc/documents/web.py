"""EPUB and HTML. anydoc reads only the first, so a page is given to it as a book of one chapter."""

import re

from lxml import etree

from library_of_context.documents import marks, packages
from library_of_context.documents.blocks import as_one_section, markdown
from library_of_context.documents.contents import Contents
from library_of_context.documents.packages import Element, Package, remove, surround, text_of
from library_of_context.documents.plain import decoded
from library_of_context.model.errors import InputError

_CONTAINER = "META-INF/container.xml"
_BOOK = {
    _CONTAINER: '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
    "book.opf": '<package><manifest><item id="a" href="page.xhtml"/></manifest>'
    '<spine><itemref idref="a"/></spine></package>',
}
_UNSEEN = ("script", "template", "img", "svg", "iframe", "rp", "datalist")
_AROUND = {
    "sup": (marks.RAISED, marks.LEVEL),
    "sub": (marks.LOWERED, marks.LEVEL),
    "rt": ("(", ")"),
    "q": ("“", "”"),
    "button": (" ", " "),
    "textarea": (" ", " "),
}
# A browser starts a new line at each of these.
_BLOCKS = (
    *("div", "section", "article", "aside", "main", "nav", "header", "footer", "figure", "form"),
    *("figcaption", "center", "details", "summary", "dl", "dt", "dd", "address", "fieldset"),
    *("legend", "hgroup", "dialog", "search"),
)
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_SHIFTED = re.compile(r"vertical-align\s*:\s*(su[pb])", re.IGNORECASE)
_CLASS = re.compile(r"\.([\w-]+)\s*(?=,|$)")  # at the end of a selector
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")  # HTML allows names that XML does not
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>")  # XHTML has these


def _value(field: Element) -> str:
    """What a form's field shows."""
    if field.tag == "select":
        options = list(field.iter("option"))
        chosen = [option for option in options if option.get("selected") is not None]
        return f" {', '.join(map(text_of, chosen or options[:1]))} "
    if (kind := field.get("type", "").lower()) in ("checkbox", "radio"):
        return f" {marks.UNTICKED if field.get('checked') is None else marks.TICKED} "
    return "" if kind in ("hidden", "password") else f" {field.get('value', '')} "


def _gather_strays(listed: Element) -> None:
    """A browser shows what stands in a list outside any item, as part of the item before it."""
    item = None
    for child in list(listed):
        if child.tag == "li":
            item = child
        elif item is not None:
            item.append(child)
        else:
            listed.addprevious(child)


def _shifting_classes(css: str) -> dict[str, str]:
    """Google Docs and many books raise text by a class. anydoc heeds only other properties."""
    classes: dict[str, str] = {}
    for rule in css.split("}"):
        selectors, _, style = rule.rpartition("{")
        if shifted := _SHIFTED.search(style):
            classes |= dict.fromkeys(_CLASS.findall(selectors), shifted[1].lower())
    return classes


def _acts_as(element: Element, classes: dict[str, str]) -> str:
    """`sup` or `sub` if its style shifts it, and otherwise its own tag."""
    if shifted := _SHIFTED.search(element.get("style", "")):
        return shifted[1].lower()
    own = element.get("class", "").split()
    return next((classes[name] for name in own if name in classes), element.tag)


def _is_hidden(element: Element) -> bool:
    if element.get("hidden", "until-found") != "until-found":  # that one is only folded away
        return True
    return element.tag in _UNSEEN or bool(_HIDDEN.search(element.get("style", "")))


def _as_a_browser_shows_it(html: str, shared_classes: dict[str, str]) -> Element:
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    page = etree.fromstring(_NOT_IN_XML.sub(" ", _SELF_CLOSED.sub("", html)).encode(), parser)
    if any("depth" in error.message.lower() for error in parser.error_log):
        raise InputError("its tags nest too deep to be read whole. Save it as text")
    page = etree.Element("html") if page is None else page
    if page.find("body") is None:  # anydoc would take the page for a damaged one
        etree.SubElement(page, "body")
    for whole in page, *page.iter("body"):  # many pages hide it until a script has run
        whole.attrib.clear()
    classes = shared_classes | _shifting_classes("".join(map(text_of, page.iter("style"))))
    for element in list(page.iter()):
        if _is_hidden(element):
            remove(element)
        elif element.tag in ("input", "select"):
            remove(element, _value(element))
        elif element.tag in ("ul", "ol"):
            _gather_strays(element)
        elif element.tag in _BLOCKS:
            element.tag = "div"
            etree.SubElement(element, "p")  # anydoc breaks the line only at one that holds a block
        elif around := _AROUND.get(_acts_as(element, classes)):
            surround(element, *around)
        elif not _NAME.fullmatch(element.tag):
            element.tag = element.tag.rpartition(":")[2] if element.tag.startswith("m:") else "span"
        for name in element.keys():  # noqa: SIM118
            if not _NAME.fullmatch(str(name)):
                del element.attrib[name]
    return page


def read_html(data: bytes) -> Contents:
    # Only its elements count: most of a saved page's bytes may be pictures.
    packages.check_size(0, packages.elements_in(data), packages.PARSED_WHOLE)
    page = etree.tostring(_as_a_browser_shows_it(decoded(data), {}), encoding="utf-8")
    return as_one_section(markdown(packages.zipped(_BOOK | {"page.xhtml": page}), "epub"))


def read_epub(data: bytes) -> Contents:
    package = Package(data)
    listing = next(package.tree(_CONTAINER).iter("{*}rootfile")).get("full-path", "")
    book = package.tree(listing)
    items = {item.get("id"): item.get("href", "") for item in book.iter("{*}item")}
    chapters = {
        package.resolve(listing, items[ref.get("idref")]) for ref in book.iter("{*}itemref")
    }
    if "META-INF/encryption.xml" in package.names:  # most books list only their fonts there
        locked = package.tree("META-INF/encryption.xml").iter("{*}CipherReference")
        if any(package.resolve("", each.get("URI", "")) in chapters for each in locked):
            raise InputError("it is encrypted against copying (DRM). Give a copy that is not")
    package.check(*chapters)
    sheets = (package.read(name) for name in package.names if name.endswith(".css"))
    classes = _shifting_classes(b"".join(sheets).decode(errors="replace"))
    for chapter in chapters:
        package.edited[chapter] = _as_a_browser_shows_it(decoded(package.read(chapter)), classes)
    return as_one_section(markdown(package.saved(), "epub"))
