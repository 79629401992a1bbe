"""Which events a message in a caller's transcript could be."""

from collections.abc import Iterable, Iterator, Sequence

from library_of_context.model.events import EventHeader
from library_of_context.model.values import ThreadKey
from library_of_context.store.store import Store
from library_of_context.transcript.alignment import OURS


class Fingerprints:
    def __init__(self, store: Store, key: ThreadKey, headers: Sequence[EventHeader]) -> None:
        self._store, self._key, self._headers = store, key, headers
        self._known: dict[int, set[int]] = {}
        self._events_read = 0
        self._aliases_read = False

    @property
    def known(self) -> dict[int, set[int]]:
        """For each fingerprint, the events that have it or that we have sent in that form."""
        if not self._aliases_read:
            self._add(self._store.aliases(self._key))
            self._aliases_read = True
        first, self._events_read = self._events_read, len(self._headers)
        self._add(
            (header.fingerprint, s) for s, header in enumerate(self._headers[first:], first + 1)
        )
        return self._known

    def headers_with(self, fingerprint: int) -> Iterator[EventHeader]:
        """The headers of the events that were stored with this fingerprint, and not as an alias."""
        same = (self._headers[s - 1] for s in self.known.get(fingerprint, ()) if s != OURS)
        return (header for header in same if header.fingerprint == fingerprint)

    def _add(self, pairs: Iterable[tuple[int, int]]) -> None:
        for fingerprint, sequence in pairs:
            self._known.setdefault(fingerprint, set()).add(sequence)

    def learn(self, aliases: Iterable[tuple[int, int]]) -> None:
        """Aliases that this session has just sent to the store."""
        if self._aliases_read:
            self._add(aliases)

    def expect_aliases(self) -> None:
        """Read the aliases again at their next use: another process may have stored some."""
        self._aliases_read = False
