"""Put a request that is no turn on its thread's bill. A turn is charged with its reply."""

from contextlib import suppress

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.model.errors import LibraryError
from library_of_context.model.plain import Json


def charge(
    runtime: Runtime, op: ops.Govern, usage: Json | None, *, is_refresh: bool = False
) -> None:
    """`op` names the thread and the model. The client never waits for this, or sees it fail."""
    thread = {"collection": op.collection, "session_id": op.session_id}
    fields = {**thread, "model": op.model, "usage": usage, "is_refresh": is_refresh}
    with suppress(LibraryError):
        runtime.submit(ops.parse(ops.RecordUsage, fields))
