"""DOCX. Before anydoc reads it, what that would drop or misread is rewritten as plain text."""

import re
from collections.abc import Iterator
from copy import deepcopy

from lxml import etree

from library_of_context.documents import marks
from library_of_context.documents.blocks import as_one_section, markdown
from library_of_context.documents.contents import SCAN, Contents
from library_of_context.documents.packages import Element, Package, attribute, remove, surround
from library_of_context.documents.symbols import in_font, symbol
from library_of_context.model.errors import InputError

_LEAST_RISE = 4  # half points; less only adjusts a line
_EXPONENT = re.compile(r"[-−–+]?\d{1,3} ?")


def _new(beside: Element, name: str, *children: Element, text: str | None = None) -> Element:
    element = etree.Element(etree.QName(etree.QName(beside).namespace, name))
    element.text = text
    element.extend(children)
    return element


def _replace(element: Element, *new: Element) -> None:
    for each in new:
        element.addprevious(each)
    remove(element)


def _is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


def _text(element: Element) -> str:
    paragraphs = ("".join(t.text or "" for t in p.iter("{*}t")) for p in element.iter("{*}p"))
    return marks.spelt_out(" ".join(dict.fromkeys(filter(None, paragraphs))))


class _Styles:
    def __init__(self, package: Package, document: str) -> None:
        trees = map(package.tree, package.linked(document, "styles"))
        self._styles = {attribute(s, "styleId"): s for tree in trees for s in tree.iter("{*}style")}
        self._known: dict[tuple[str | None, str], Element | None] = {}

    def of_style(self, style_id: str | None, path: str) -> Element | None:
        """A property of a style, or of the one that it is based on."""
        if (key := (style_id, path)) not in self._known:
            self._known[key] = None  # ends a cycle of styles
            if style_id and (style := self._styles.get(style_id)) is not None:
                own, base = style.find(path), attribute(style.find("{*}basedOn"), "val")
                self._known[key] = self.of_style(base, path) if own is None else own
        return self._known[key]

    def of_run(self, run: Element, paragraph_style: str | None, name: str) -> Element | None:
        """A property: the run's own, else its style's, else its paragraph's style's."""
        path = f"{{*}}rPr/{{*}}{name}"
        if (own := next(run.iterchildren("{*}rPr"), None)) is not None:
            if (found := next(own.iterchildren(f"{{*}}{name}"), None)) is not None:
                return found
            style = attribute(next(own.iterchildren("{*}rStyle"), None), "val")
            if (found := self.of_style(style, path)) is not None:
                return found
        return self.of_style(paragraph_style, path)


def _spell_out_symbols(tree: Element) -> None:
    for sign in list(tree.iter("{*}sym")):
        shown = symbol(attribute(sign, "font"), int(attribute(sign, "char") or "0", 16))
        _replace(sign, _new(sign, "t", text=shown))
    for hyphen in list(tree.iter("{*}noBreakHyphen")):
        _replace(hyphen, _new(hyphen, "t", text="-"))
    for foreign in list(tree.iter("{*}altChunk")):  # a file of another format, which Word inserts
        text = _new(foreign, "t", text=marks.UNKNOWN)
        _replace(foreign, _new(foreign, "p", _new(foreign, "r", text)))


def _spell_out_form_fields(tree: Element) -> None:
    for field in tree.iter("{*}ffData"):
        if (box := field.find("{*}checkBox")) is not None:
            state = box.find("{*}checked")
            ticked = _is_on(box.find("{*}default") if state is None else state)
            shown = marks.TICKED if ticked else marks.UNTICKED
        elif entries := field.findall("{*}ddList/{*}listEntry"):
            chosen = int(attribute(field.find("{*}ddList/{*}result"), "val") or 0)
            shown = attribute(entries[min(chosen, len(entries) - 1)], "val") or ""
        else:
            continue
        next(field.iterancestors()).addprevious(_new(field, "t", text=shown))


def _unwrap_readings(tree: Element) -> None:
    for ruby in list(tree.iter("{*}ruby")):
        word, reading = (
            "".join(t.text or "" for t in ruby.iterfind(f"{{*}}{part}//{{*}}t"))
            for part in ("rubyBase", "rt")
        )
        _replace(ruby, _new(ruby, "t", text=f"{word}({reading})"))


def _is_raised_by_hand(position: Element | None, run: Element) -> bool:
    """Whole lines are also moved up, to sit beside a picture, so only a lone figure counts."""
    rise = attribute(position, "val") or ""
    if not (rise.isdecimal() and int(rise) >= _LEAST_RISE):
        return False
    return bool(_EXPONENT.fullmatch(run.findtext("{*}t") or ""))


def _apply_styles(tree: Element, styles: _Styles) -> None:
    for paragraph in list(tree.iter("{*}p")):
        style = attribute(paragraph.find("{*}pPr/{*}pStyle"), "val")
        level = styles.of_style(style, "{*}pPr/{*}numPr/{*}ilvl")
        # anydoc takes no level from a style, and would number the heading 1.1 as 2.
        if level is not None and paragraph.find("{*}pPr/{*}numPr") is None:
            paragraph.findall("{*}pPr")[0].append(_new(paragraph, "numPr", deepcopy(level)))
        for run in list(paragraph.iter(etree.QName(etree.QName(paragraph).namespace, "r").text)):
            texts = list(run.iterchildren("{*}t"))
            if _is_on(styles.of_run(run, style, "vanish")):
                for text in texts:  # the run may also start or end a field
                    remove(text)
                continue
            font = attribute(styles.of_run(run, style, "rFonts"), "ascii")
            shift = marks.SHIFTS.get(attribute(styles.of_run(run, style, "vertAlign"), "val") or "")
            if not shift and _is_raised_by_hand(styles.of_run(run, style, "position"), run):
                shift = marks.RAISED
            for text in texts:
                text.text = in_font(font, text.text or "")
                if shift:
                    surround(text, shift, marks.LEVEL)


def _insert_comments(tree: Element, comments: dict[str | None, Element]) -> None:
    """Each goes at the end of its paragraph, where it splits no sentence."""
    places = [(attribute(e, "id"), e) for e in tree.iter("{*}commentReference")]
    for name, reference in places:
        paragraph = next(reference.iterancestors("{*}p"), None)
        if paragraph is not None and name in comments:
            text = _new(paragraph, "t", text=f" {_comment(comments.pop(name))}")
            paragraph.append(_new(paragraph, "r", text))


def _comment(comment: Element) -> str:
    return marks.comment(attribute(comment, "author"), _text(comment))


def _margins(package: Package, document: str) -> Iterator[str]:
    for kind in "header", "footer":
        for part in package.linked(document, kind):
            if text := _text(package.tree(part)).strip():
                yield f"{kind.title()}: {text}"


def read_docx(data: bytes) -> Contents:
    package = Package(data)
    document = package.main_part("word/document.xml")
    styles = _Styles(package, document)
    others = package.linked(document, "footnotes", "endnotes", "comments", "header", "footer")
    trees = [package.tree(part) for part in dict.fromkeys([document, *others])]
    for tree in trees:
        etree.strip_elements(tree, "{*}moveFrom", with_tail=False)
        _spell_out_symbols(tree)
        _apply_styles(tree, styles)
        _spell_out_form_fields(tree)
        _unwrap_readings(tree)
    comments = {attribute(c, "id"): c for tree in trees for c in tree.iterchildren("{*}comment")}
    _insert_comments(trees[0], comments)
    margins = [*map(_comment, comments.values()), *_margins(package, document)]
    has_pictures = bool(package.linked(document, "image"))
    del trees, tree, comments, styles  # so that two copies of the document are not held at once
    text = markdown(package.saved(), "docx")
    if has_pictures and not text:
        raise InputError(SCAN)
    return as_one_section(text, margins)
