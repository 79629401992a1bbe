"""Tell what a coding agent's host wrote in a user's message from what the user typed."""

import re

_TAGS = "|".join(
    (
        # Claude Code
        r"system-reminder|local-command-\w+|[a-z-]+-hook|bash-std(?:out|err)|ide_\w+",
        r"teammate-message|cross-session-message",
        # Codex
        r"environment_context|user_instructions|turn_aborted|skill|recommended_plugins",
        r"codex_internal_context|hook_prompt|user_action",
        # The end of a background task or a subagent, in either
        r"[a-z_-]+[_-]notification",
    )
)
_OPENING = re.compile(rf"<({_TAGS})[\s>]")
_NOTICES = re.compile(
    r"# AGENTS\.md instructions[^<]*<INSTRUCTIONS>|\[Request interrupted by user"
    r"|\[SYSTEM NOTIFICATION - NOT USER INPUT\]|Another Claude session sent a message:"
    r"|This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem"
)


def is_from_host(text: str) -> bool:
    """Whether a block of text is all the host's. A user who merely names a tag is still heard."""
    text = text.strip()
    if not (opening := _OPENING.match(text)):
        return bool(_NOTICES.match(text))
    if f"</{opening[1]}>" not in text:
        return False
    # A notification may be followed by a line of advice to the model.
    return text.endswith(">") or opening[1].endswith("notification")
