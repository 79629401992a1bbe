"""Keep erased text from coming back inside a result of our own tools."""

from collections.abc import Sequence

from library_of_context.core.events import Event
from library_of_context.core.quotes import quoted_ids
from library_of_context.core.values import ThreadKey
from library_of_context.store.protocol import Store


def without_erased_quotes(store: Store, key: ThreadKey, drafts: Sequence[Event]) -> list[Event]:
    """A result may have been made before an erasure, and reach us after it."""

    def quotes_the_erased(draft: Event) -> bool:
        ids = quoted_ids(draft)
        return bool(ids) and any(event.forgotten for event in store.events_by_id(key, list(ids)))

    return [draft.erased() if quotes_the_erased(draft) else draft for draft in drafts]
