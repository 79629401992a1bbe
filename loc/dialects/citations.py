"""Keep the citations in Claude's earlier replies pointing at what they cite.

A citation names its document or search result by a number, which counts along the request. Paging
a source out moves the later ones. And a reply that was made after a cut counts along our request,
while an earlier one counts along the transcript. So the number is not trusted: the source is
found by its title and the words that were quoted. A citation whose source is not there is dropped,
and the text that it supported stays.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from library_of_context.dialects.blocks import inner, objects
from library_of_context.model.parts import Path, replaced
from library_of_context.model.plain import Json

# Each kind is numbered apart. A page that the provider's search found has no number.
_DOCUMENT, _SEARCH_RESULT, _WEB_PAGE = "document", "search result", "web page"


class Source(NamedTuple):
    kind: str
    name: str
    content: Sequence[str] | None = None  # text, or the texts of its blocks; None for a file


class Cited(NamedTuple):
    kind: str
    name: str
    quoted: str = ""
    start: Any = None  # in characters or in blocks
    end: Any = None
    number: Any = None
    number_at: Path = ()

    def is_from(self, source: Source) -> bool:
        if source.name != self.name:
            return False
        if source.content is None:
            return bool(self.name)
        is_range = isinstance(self.start, int) and isinstance(self.end, int)
        there = source.content[self.start : self.end] if is_range else ""
        return bool(there) and "".join(there).split() == self.quoted.split()


class Sources:
    """Those that a request has shown so far."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(int)
        self._named: dict[tuple[str, str], dict[int, Source]] = defaultdict(dict)

    def add(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._named[source.kind, source.name][self._numbers[source.kind]] = source
            self._numbers[source.kind] += 1

    def corrected(self, citation: Json, cited: Cited | None, *, intact: bool) -> Json | None:
        """`intact` says that we have taken nothing away, so that one we cannot check may stay."""
        if cited is None:  # of a kind that points at nothing in the request
            return citation
        named = self._named[cited.kind, cited.name]
        own = named.get(cited.number) if isinstance(cited.number, int) else None
        if own and cited.is_from(own):
            return citation
        number = next((n for n, source in named.items() if cited.is_from(source)), None)
        if number is None:
            return citation if intact else None
        moved: Json = replaced(citation, cited.number_at, number) if cited.number_at else citation
        return moved


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _texts(content: Any) -> Sequence[str] | None:
    if isinstance(content, list):
        return [_text(block.get("text")) for block in objects(content)]
    return content if isinstance(content, str) else None


def anthropic_sources(block: Any) -> Iterator[Source]:
    """In a block, or in the result that it holds."""
    source, content = inner(block, "source"), inner(block, "content")
    match inner(block, "type"):
        case "document":
            is_text = inner(source, "type") == "text"
            text = _texts(inner(source, "data" if is_text else "content"))
            as_blocks = [text] if isinstance(text, str) and not is_text else text
            yield Source(_DOCUMENT, _text(block.get("title")), as_blocks)
        case "search_result":
            yield Source(_SEARCH_RESULT, _text(source), _texts(content))
        case "web_search_result":
            yield Source(_WEB_PAGE, _text(block.get("url")))
        case _ if isinstance(content, list | dict):
            for each in content if isinstance(content, list) else [content]:
                yield from anthropic_sources(each)


def anthropic_cited(citation: Json) -> Cited | None:
    if citation.get("type") == "web_search_result_location":
        return Cited(_WEB_PAGE, _text(citation.get("url")))
    unit = "char" if "start_char_index" in citation else "block"
    where = citation.get(f"start_{unit}_index"), citation.get(f"end_{unit}_index")
    for kind, number, name in (
        (_DOCUMENT, "document_index", "document_title"),
        (_SEARCH_RESULT, "search_result_index", "source"),
    ):
        if number in citation:
            quoted = _text(citation.get("cited_text"))
            return Cited(
                kind, _text(citation.get(name)), quoted, *where, citation[number], (number,)
            )
    return None


def bedrock_sources(block: Json) -> Iterator[Source]:
    if document := block.get("document"):
        content = inner(document, "source", "text") or inner(document, "source", "content")
        yield Source(_DOCUMENT, _text(inner(document, "name")), _texts(content))
    elif found := block.get("searchResult"):
        yield Source(_SEARCH_RESULT, _text(inner(found, "source")), _texts(inner(found, "content")))
    for each in objects(inner(block, "toolResult", "content")):
        yield from bedrock_sources(each)


def bedrock_cited(citation: Json) -> Cited | None:
    quoted = "".join(_texts(citation.get("sourceContent")) or ())
    for form in "documentChar", "documentPage", "documentChunk", "searchResultLocation":
        if isinstance(where := inner(citation, "location", form), dict):
            kind, number, name = _DOCUMENT, "documentIndex", "title"
            if form == "searchResultLocation":
                kind, number, name = _SEARCH_RESULT, "searchResultIndex", "source"
            place = where.get("start"), where.get("end"), where.get(number)
            return Cited(
                kind, _text(citation.get(name)), quoted, *place, ("location", form, number)
            )
    return None
