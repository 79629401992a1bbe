"""Keep erased text from living on in a copy, or coming back in a result of our own tools."""

from collections.abc import Sequence

from library_of_context.actors.session.history import History
from library_of_context.dialects.messages import emptied
from library_of_context.model.events import Event, copy_mark
from library_of_context.store.lineage import cited_by
from library_of_context.store.store import Store


def link_copies(history: History, copies: Sequence[tuple[int, int]]) -> None:
    """Each event of a pair leads to the other, for the eraser."""
    pairs = [*copies, *((second, first) for first, second in copies)]
    events = history.stored.events([sequence for sequence, _ in pairs])
    history.stage(aliases=tuple((copy_mark(events[s].event_id), other) for s, other in pairs))


def without_erased_quotes(store: Store, history: History, drafts: Sequence[Event]) -> list[Event]:
    """A result may have been made before an erasure, and reach us after it."""

    def checked(draft: Event) -> Event:
        cited = cited_by(draft, history.user_id)
        return emptied(draft) if cited and store.has_erased_source(history.key, cited) else draft

    history.has_checked_sources = True
    return list(map(checked, drafts))
