"""Keep erased text from living on in a copy, or coming back in a result of our own tools."""

from collections.abc import Sequence

from library_of_context.actors.session.history import History
from library_of_context.dialects.messages import emptied
from library_of_context.model.events import Event, copy_mark, sequence_in
from library_of_context.store.lookup import event_of_user
from library_of_context.store.store import Store
from library_of_context.transcript.quotes import quoted_ids


def link_copies(history: History, copies: Sequence[tuple[int, int]]) -> None:
    """Each event of a pair leads to the other, for the eraser."""
    pairs = [*copies, *((second, first) for first, second in copies)]
    events = history.stored.events([sequence for sequence, _ in pairs])
    history.stage(aliases=tuple((copy_mark(events[s].event_id), other) for s, other in pairs))


def without_erased_quotes(store: Store, history: History, drafts: Sequence[Event]) -> list[Event]:
    """A result may have been made before an erasure, and reach us after it."""
    key, user_id = history.key, history.user_id

    def quotes_the_erased(draft: Event) -> bool:
        if not (ids := quoted_ids(draft)):
            return False
        if any(event.forgotten for event in store.events_by_id(key, list(ids))):
            return True
        records = filter(sequence_in, ids)
        return user_id is not None and not all(
            event_of_user(store, key.collection, user_id, name) for name in records
        )

    return [emptied(draft) if quotes_the_erased(draft) else draft for draft in drafts]
