"""What a chat product shows of a user: their notes and their threads."""

from library_of_context.core.values import Value


class Note(Value, frozen=True):
    key: str
    text: str
    updated_at: float


class ThreadSummary(Value, frozen=True):
    session_id: str
    user_id: str | None
    title: str
    event_count: int
    updated_at: float


TITLE_CHARS = 60  # a line in a chat list


def title_of(text: str) -> str:
    """The opening words."""
    line = " ".join(text[: 4 * TITLE_CHARS].split())
    if len(line) <= TITLE_CHARS:
        return line
    return (line[:TITLE_CHARS].rpartition(" ")[0] or line[:TITLE_CHARS]) + "…"
