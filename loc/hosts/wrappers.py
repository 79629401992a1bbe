"""Tell the user's own words from the text that a host wraps around them.

Wrappers are stored and sent like any text. They are only kept out of what recall looks for and
offers, because a host repeats them in every message, where they would drown the question.
Hooks and import leave out a block that is all the host's, and no such block is shared.
"""

import re

from library_of_context.hosts import HOSTS

# Known tags only: a user may paste any other markup, and ask about it.
_TAGS = "|".join(tag for host in HOSTS.values() for tag in host.wrapper_tags)
_OPENING = re.compile(rf"<({_TAGS})(?: [^<>]{{0,200}})?>")
_NOTICES = [re.compile("|".join(h.notices), re.DOTALL) for h in HOSTS.values() if h.notices]
SUMMARY_OPENINGS = tuple(text for host in HOSTS.values() for text in host.summary_openings)
_INSTRUCTIONS = tuple(text for host in HOSTS.values() for text in host.instruction_openings)
_MOST_UNCLOSED = 8  # kinds of tag; each costs a search to the end of the text


def split_at_wrappers(text: str) -> list[tuple[int, int, bool]]:
    """The text in order, as ranges that each are a wrapper (True) or are not."""
    found, done, unclosed = [], 0, set()
    for opening in _OPENING.finditer(text):
        closing = f"</{opening[1]}>"
        if opening.start() < done or closing in unclosed:
            continue
        if (end := text.find(closing, opening.end())) < 0:
            unclosed.add(closing)
            if len(unclosed) > _MOST_UNCLOSED:
                break
            continue
        found += [(done, opening.start(), False), (opening.start(), end + len(closing), True)]
        done = end + len(closing)
    found.append((done, len(text), False))
    return [(start, end, wrapper) for start, end, wrapper in found if start < end]


def own_words(text: str) -> str:
    parts = split_at_wrappers(text) if "<" in text else []
    if not any(wrapper for _, _, wrapper in parts):
        return text
    return "\n".join(
        text[start:end].strip() for start, end, wrapper in parts if not wrapper
    ).strip()


def is_from_host(text: str) -> bool:
    """Whether a block of a user's message holds nothing that the user typed."""
    text = text.strip()
    is_notice = any(notice.match(text) for notice in _NOTICES)
    return text.startswith(SUMMARY_OPENINGS + _INSTRUCTIONS) or is_notice or not own_words(text)


def directs_the_agent(text: str) -> bool:
    """Whether a block of a user's message has their words, or instructions such as a skill's."""
    return text.lstrip().startswith(_INSTRUCTIONS) or not is_from_host(text)


def typed(text: str) -> str:
    """What the user typed, if anything."""
    for host in HOSTS.values():
        if (found := host.typed_in(text)) is not None:
            return found
    return "" if is_from_host(text) else text
