"""Write out the stored text that is quoted on the card, or after a later step.

No stored line can pass for one of ours there. One that begins as ours do is marked as a quotation
with "> ". All others stay as they are, so that code keeps its layout.
"""

import re
from functools import partial

from library_of_context.model.tags import entry
from library_of_context.paging import markers
from library_of_context.paging.items import Thread
from library_of_context.paging.layout import Quote
from library_of_context.text.outline import Outline, tight
from library_of_context.text.redaction import redacted

# How each line that we write between the tags of `paged_out` begins.
_LIKE_OURS = re.compile(
    r"[\u200b-\u200f\u2060\ufeff]*+(?:"  # characters that cannot be seen
    r"==>|\[(?:as \w+ in|…|\.\.\.|from line)"  # a quote's heading, source and gaps
    r'|\[[^\]]++\]\s*+(?:.*->|user|assistant|"[^"]*+":)'  # a step, or a message
    r"|\[\d++-[0-9a-f]{4}\]"  # an id of the kind that we give
    r"|- \[[^\]]{2,}+\] "  # a to-do, and not a tick box or a link
    r"|(?:open to-dos|earlier requests|the assistant's last notes|steps and how they ended"
    r"|files (?:changed|read))[^:]*+:|text from (?:those|paged-out) steps"  # a title
    r"|\d++ earlier messages are paged out"
    r")",
    re.IGNORECASE,
)


def stored(text: str, *, opens_a_line: bool = True) -> str:
    """Stored text as it is quoted. Its first line may follow words of ours."""
    lines = text.splitlines(keepends=True)
    marked = (
        f"> {line}" if (number or opens_a_line) and _LIKE_OURS.match(line) else line
        for number, line in enumerate(lines)
    )
    return entry("\n" * opens_a_line + "".join(marked))[opens_a_line:-1]


def _gap_in_a_value(outline: Outline, lines: range) -> str:
    records = outline.records_in(lines)
    return f"…{records:,} more…" if records else "…"


def units_text(thread: Thread, quote: Quote) -> str:
    """The quoted units of a result, to follow its call. A value takes one line."""
    outline = thread[quote.position].outline(quote.part)
    if outline.is_one_value or quote.kept == ((0, len(outline.text)),):
        pieces = markers.kept_units(outline, quote.kept, partial(tight, outline), _gap_in_a_value)
        return stored(redacted("".join(pieces)), opens_a_line=False)
    lines = markers.kept_units(outline, quote.kept, lambda text: stored(redacted(text)))
    return "\n".join([f"(part of {outline.shape})", *lines])
