"""Make a message that nobody reviewed fit to be stored. Hooks and import both pass through here."""

from msgspec.structs import replace

from library_of_context.dialects import DIALECTS
from library_of_context.dialects.messages import echoes_the_store, native_event
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_NESTING
from library_of_context.model.plain import nests_deeper, plain
from library_of_context.model.values import check_id
from library_of_context.ops import Entry
from library_of_context.text.redaction import redacted


class Checker:
    """Takes a record's messages in order, so that it knows the results of our own tools."""

    def __init__(self, *, keep_secrets: bool = False) -> None:
        self._keep_secrets = keep_secrets
        self._echoing: dict[tuple[str, str], bool] = {}

    def checked(self, session_id: str, entry: Entry) -> tuple[Entry, int] | None:
        """The entry to store and its fingerprint, or None if it says nothing.

        Raises InputError for one that the store would refuse, and its batch with it.
        """
        check_id("session_id", session_id)
        check_id("event_id", "unnamed" if entry.event_id is None else entry.event_id)
        if nests_deeper(entry.message, MAX_NESTING):
            raise InputError(f"it nests more than {MAX_NESTING} levels deep")
        dialect, message = DIALECTS[entry.dialect], plain(entry.message)
        message = message if self._keep_secrets else redacted(message)
        parts = dialect.read(message)[1]
        if all(p.kind == "other" or (p.kind == "text" and not p.text.strip()) for p in parts):
            return None
        calls = {(session_id, p.call_id): p.name for p in parts if p.kind == "call"}
        self._echoing |= {call: echoes_the_store(name) for call, name in calls.items()}
        echo = tuple(
            p.call_id
            for p in parts
            if p.kind == "result" and self._echoing.pop((session_id, p.call_id), False)
        )
        event = native_event(dialect, message, (0, 0))
        return replace(entry, message=message, echo=echo), event.fingerprint
