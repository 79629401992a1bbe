"""The reading desk: recall on its own, for callers who build their prompts themselves."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.model.errors import ClosedError
from library_of_context.model.plain import Json
from library_of_context.model.values import WorkingSet

R = TypeVar("R")


class ReadingDesk:
    """From `LibraryOfContext.open_reading_desk`. Closing it stops the watches that it started."""

    def __init__(self, runtime: Runtime, user_id: str | None = None) -> None:
        self._runtime, self._user_id = runtime, user_id
        self._watched: set[tuple[str, str | None]] = set()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._watched and not self._runtime.closed:
            session_id, namespace = self._watched.pop()
            self.stop_periodic(session_id, namespace=namespace)
        self._closed = True

    def _call(self, kind: type[ops.Op[R]], **fields: Any) -> R:
        if self._closed:
            raise ClosedError("The desk is closed. Open another.")
        return self._runtime.call(ops.parse(kind, fields | {"user_id": self._user_id}))

    def lay_out(
        self,
        subject: str,
        *,
        session_id: str,
        token_budget: int = 4000,
        max_books: int = 12,
        namespace: str | None = None,
        catalog_filters: Mapping[str, Any] | None = None,
        keep_open: Sequence[str] | None = None,
        leave_shelved: Sequence[str] | None = None,
        team_ids: Sequence[str] = (),
    ) -> WorkingSet:
        """Replace the thread's desk. `keep_open` pins book ids, and `leave_shelved` bars them."""
        return self._call(
            ops.LayOut,
            subject=subject,
            session_id=session_id,
            token_budget=token_budget,
            max_books=max_books,
            collection=namespace,
            catalog_filters=catalog_filters,
            keep_open=keep_open,
            leave_shelved=leave_shelved,
            team_ids=team_ids,
        )

    def change_subject(
        self, subject: str, *, session_id: str, namespace: str | None = None
    ) -> WorkingSet:
        """Lay the desk out again with its last options, and redirect a running watch."""
        return self._call(
            ops.ChangeSubject, subject=subject, session_id=session_id, collection=namespace
        )

    def current_books(self, *, session_id: str, namespace: str | None = None) -> WorkingSet | None:
        return self._call(ops.GetDesk, session_id=session_id, collection=namespace)

    def start_periodic(
        self,
        session_id: str,
        focus: str,
        *,
        interval_seconds: float = 30.0,
        token_budget: int = 4000,
        top_k: int = 12,
        namespace: str | None = None,
        filters: Mapping[str, Any] | None = None,
        pinned_record_ids: Sequence[str] | None = None,
        exclude_record_ids: Sequence[str] | None = None,
        team_ids: Sequence[str] = (),
    ) -> WorkingSet:
        """Refresh the desk now and at each interval."""
        laid = self._call(
            ops.Watch,
            session_id=session_id,
            subject=focus,
            interval_seconds=interval_seconds,
            token_budget=token_budget,
            max_books=top_k,
            collection=namespace,
            catalog_filters=filters,
            keep_open=pinned_record_ids,
            leave_shelved=exclude_record_ids,
            team_ids=team_ids,
        )
        self._watched.add((session_id, laid.namespace))
        return laid

    def stop_periodic(self, session_id: str, *, namespace: str | None = None) -> bool:
        return self._call(ops.StopWatch, session_id=session_id, collection=namespace)

    def status(self, *, namespace: str | None = None) -> list[Json]:
        return self._call(ops.ListWatches, collection=namespace)
