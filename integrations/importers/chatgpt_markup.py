"""Turn the markup in ChatGPT's replies into the words that its reader saw.

A span opens with U+E200 and its kind, has U+E202 before each field, and closes with U+E201.
ChatGPT draws a name, a link, a citation or a widget in its place.
"""

import json
import re
from contextlib import suppress

# A reply that was stopped may end within a span.
_SPAN = re.compile("( ?)\ue200([a-z_]+)(\ue202[^\ue200\ue201]*)?(?:\ue201|\\Z)")
_WITH_WORDS = ("entity", "product_entity", "url", "link_title", "video", "navlist")
_REFERENCE = re.compile(r"turn\d+[a-z]+\d+")  # such as turn0search3, for a tool's result
# Marks around a cited sentence, and the citations of earlier exports, such as 【3†source】.
_UNSEEN = re.compile("[\ue203\ue204\ue206]| ?【[\\d:]+†[^【】]*】")


def _words(kind: str, fields: list[str]) -> str:
    if kind not in _WITH_WORDS:
        return ""
    first = next((field for field in fields if field and not _REFERENCE.match(field)), "")
    if kind.endswith("entity") and first.startswith("["):
        with suppress(ValueError, RecursionError, IndexError):
            return str(json.loads(first)[1])  # after its category, or its reference
        return ""
    is_link = kind == "url" and fields[-1] != first and fields[-1].startswith("http")
    return f"[{first}]({fields[-1]})" if is_link else first


def as_shown(text: str) -> str:
    def shown(span: re.Match[str]) -> str:
        words = _words(span[2], (span[3] or "").split("\ue202"))
        return span[1] + words if words else ""

    return _UNSEEN.sub("", _SPAN.sub(shown, text))
