"""Tell the user's own words from the text that a host wraps around them.

Wrappers are stored and sent like any text. They are only kept out of what recall looks for and
offers, because a host repeats them in every message, where they would drown the question.
Hooks and import leave out a block that is all the host's, and no such block is shared.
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

# Blocks that are the host's to their end, though not all of them lies inside a wrapper.
_NOTICE = re.compile(
    r"<([a-z_-]{1,30}[-_]notification)>(?=.*</\1>)"  # advice to the model may follow it
    r"|(?:<skill>|<user_action>|<bash-std(?:out|err)>|# AGENTS\.md instructions).*>\Z"
    r"|\[Request interrupted by user|\[SYSTEM NOTIFICATION - NOT USER INPUT\]"
    r"|Another Claude session sent a message:"
    r"|\[Image(?: source|: source| could not be processed): [^\n]*\]\Z"
    r"|</?image(?: name=[^<>]*)?>\Z",
    re.DOTALL,
)
# How Claude Code and Codex open the summary that replaces their history.
SUMMARY_OPENINGS = (
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
)
_COMMAND = re.compile(r"<command-(name|args)>([^<]*)")
# Claude Code puts a line before, and a paragraph after, a prompt that was typed in mid-turn.
_MID_TURN = "The user sent a new message while you were working:\n"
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
    parts = split_at_wrappers(text)
    if not any(wrapper for _, _, wrapper in parts):
        return text
    return "\n".join(
        text[start:end].strip() for start, end, wrapper in parts if not wrapper
    ).strip()


def is_from_host(text: str) -> bool:
    """Whether a block of a user's message holds nothing that the user typed."""
    text = text.strip()
    return text.startswith(SUMMARY_OPENINGS) or bool(_NOTICE.match(text)) or not own_words(text)


def typed(text: str) -> str:
    """What the user typed, if anything. A slash command is stored as markup."""
    if text.startswith(("<command-name>", "<command-message>")):
        command = dict(_COMMAND.findall(text))
        return f"{command.get('name', '')} {command.get('args', '')}".strip()
    if text.startswith(_MID_TURN):
        return text.removeprefix(_MID_TURN).rsplit("\n\n", 1)[0].strip()
    return "" if is_from_host(text) else text
