"""Tell the user's own words from the text that a host wraps around them.

Wrappers are stored and sent like any text. They are only kept out of what recall looks for and
offers, because a host repeats them in every message, where they would drown the question.
"""

import re

# Known tags only: a user may paste any other markup, and ask about it.
_OPENING = re.compile(
    r"<(system[-_]reminder|local-command-\w{1,20}|command-(?:name|message)|[a-z-]{1,40}-hook"
    r"|ide_\w{1,30}|[a-z_-]{1,30}[-_]notification|teammate-message|cross-session-message"
    r"|environment_(?:context|details)|user_(?:instructions|info)|turn_aborted|hook_prompt"
    r"|codex_internal_context|recommended_plugins|additional_data|reminderInstructions)"
    r"(?: [^<>]{0,200})?>"
)


def stretches(text: str) -> list[tuple[int, int, bool]]:
    """The text in order, as stretches that each are a wrapper (True) or are not."""
    found, done, unclosed = [], 0, set()
    for opening in _OPENING.finditer(text):
        closing = f"</{opening[1]}>"
        if opening.start() < done or closing in unclosed:
            continue
        if (end := text.find(closing, opening.end())) < 0:
            unclosed.add(closing)
            continue
        found += [(done, opening.start(), False), (opening.start(), end + len(closing), True)]
        done = end + len(closing)
    found.append((done, len(text), False))
    return [(start, end, wrapper) for start, end, wrapper in found if start < end]


def own_words(text: str) -> str:
    parts = stretches(text)
    if not any(wrapper for _, _, wrapper in parts):
        return text
    return "\n".join(
        text[start:end].strip() for start, end, wrapper in parts if not wrapper
    ).strip()
