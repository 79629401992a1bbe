"""Make a search's matches tell the whole story: a call with its result, and no id but the one."""

from collections.abc import Sequence

from msgspec.structs import replace

from library_of_context.actors.session.history import History
from library_of_context.dialects import DIALECTS
from library_of_context.dialects.said import makes_a_call
from library_of_context.model.counting import Counter
from library_of_context.model.values import Match, Step
from library_of_context.paging.steps import steps_at
from library_of_context.paging.view import View, or_needed
from library_of_context.text.ids import has_id, ids_in, is_only_ids


def _steps(history: History, match: Match, count: Counter) -> tuple[Step, ...]:
    if match.session_id or not match.sequence:  # of another thread, or a book
        return ()
    stored = history.stored
    event = stored.events([match.sequence])[match.sequence]
    if not (event.dialect and (event.role == "tool" or makes_a_call(event))):
        return ()
    thread = View(stored.loaded(), history.path, DIALECTS[event.dialect], count)
    chars = range(match.offset, match.offset + len(match.text))
    return stored.supplying(thread.loaded, or_needed(steps_at), thread, event, chars)


def completed(
    history: History, subject: str, found: Sequence[Match], count: Counter
) -> list[Match]:
    if is_only_ids(subject):
        found = [m for m in found if any(has_id(m.text, name) for name in ids_in(subject))]
    return [replace(match, steps=_steps(history, match, count)) for match in found]
