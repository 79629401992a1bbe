"""A book as it is stored, and the shelf that decides who sees it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from library_of_context.model.errors import InputError
from library_of_context.model.events import Event, record_id
from library_of_context.model.plain import Json, copied
from library_of_context.model.values import ContextRecord, ContextScope, ThreadKey

_OWNER_CHARS = 32  # of a hash in hex: 128 bits do not collide. Stored shelves depend on it.


class Shelf(NamedTuple):
    scope: ContextScope
    owner: str = ""  # the session, the team, or a hash of the user's id

    @classmethod
    def of_user(cls, user_id: str) -> "Shelf":
        """An emptied shelf keeps its name, which must not tell who was erased."""
        owner = hashlib.sha256(user_id.encode()).hexdigest()[:_OWNER_CHARS]
        return cls(ContextScope.PERSONAL, owner)

    @classmethod
    def of(
        cls,
        scope: ContextScope,
        session_id: str | None,
        team_id: str | None,
        user_id: str | None = None,
    ) -> "Shelf":
        for needed, name, given in (
            (ContextScope.THREAD, "owner_session_id", session_id),
            (ContextScope.TEAM, "team_id", team_id),
        ):
            if (scope == needed) != (given is not None):
                raise InputError(f"Give `{name}` with the {needed} scope, and only with it.")
        if scope == ContextScope.PERSONAL:
            if user_id is None:
                raise InputError("Give `user_id` with the personal scope.")
            return cls.of_user(user_id)
        if user_id is not None and scope != ContextScope.THREAD:
            raise InputError(
                f"Other users see the {scope} scope. Use the personal scope, or give no `user_id`."
            )
        return cls(scope, session_id or team_id or "")


def visible(
    scopes: Iterable[ContextScope],
    session_id: str | None,
    team_ids: Sequence[str],
    user_id: str | None = None,
) -> tuple[Shelf, ...]:
    owners = {
        ContextScope.PROJECT: [""],
        ContextScope.THREAD: [session_id] if session_id else [],
        ContextScope.TEAM: list(team_ids),
        ContextScope.PERSONAL: [Shelf.of_user(user_id).owner] if user_id else [],
    }
    return tuple(dict.fromkeys(Shelf(scope, owner) for scope in scopes for owner in owners[scope]))


class Book(Struct, frozen=True, kw_only=True, omit_defaults=True):
    collection: str
    id: str
    shelf: Shelf
    text: str
    source: str
    created_at: float
    updated_at: float
    metadata: Json = field(default_factory=dict)
    importance: float = 0.5
    tokens: int | None = None
    expires_at: float | None = None
    origin: tuple[str, int] | None = None  # the session and event that this is a copy of
    promoted_from: str | None = None  # the session whose own book this is a copy of
    key: int = 0  # its row; a replaced book gets a new one

    @classmethod
    def of(cls, thread: ThreadKey, event: Event) -> "Book":
        """An event, seen as a book of its thread."""
        return cls(
            collection=thread.collection,
            id=record_id(thread.session_id, event.sequence),
            shelf=Shelf(ContextScope.THREAD, thread.session_id),
            text=event.content,
            source=f"thread:{thread.session_id}",
            created_at=event.occurred_at,
            updated_at=event.created_at,
            metadata=catalog(event),
            importance=event.importance,
            tokens=event.tokens,
            origin=(thread.session_id, event.sequence),
        )

    @property
    def session_id(self) -> str | None:
        """The thread that it belongs to, or was copied from."""
        if self.shelf.scope == ContextScope.THREAD:
            return self.shelf.owner
        return self.origin[0] if self.origin else self.promoted_from

    def replacing(self, old: "Book") -> "Book":
        """What is stored when this takes the id of `old`: `old` itself if nothing differs."""
        if old.shelf != self.shelf:
            raise InputError(
                "A book with that id exists in another scope. Use another id, or promote it."
            )
        new = replace(self, created_at=old.created_at, key=0)
        return old if replace(new, key=old.key, updated_at=old.updated_at) == old else new

    def promoted(self, book_id: str, target: Shelf, now: float) -> "Book":
        """A copy that remembers its thread, so that it is erased with it."""
        scope, owner = self.shelf
        session_id = owner if scope == ContextScope.THREAD else None
        history = {
            "promoted_from_record_id": self.id,
            "promoted_from_scope": scope.value,
            "promoted_from_owner_session_id": session_id,
            "promoted_from_team_id": owner if scope == ContextScope.TEAM else None,
        }
        return replace(
            self,
            id=book_id,
            shelf=target,
            metadata=self.metadata | history,
            updated_at=now,
            promoted_from=None if self.origin else self.promoted_from or session_id,
        )

    def record(self, count: Callable[[str], int]) -> ContextRecord:
        """The public view."""
        scope, owner = self.shelf
        return ContextRecord(
            id=self.id,
            namespace=self.collection,
            text=self.text,
            metadata=copied(self.metadata),
            source=self.source,
            importance=self.importance,
            token_count=count(self.text) if self.tokens is None else self.tokens,
            created_at=self.created_at,
            updated_at=self.updated_at,
            expires_at=self.expires_at,
            content_hash=hashlib.sha256(self.text.encode()).hexdigest(),
            scope=scope,
            owner_session_id=owner if scope == ContextScope.THREAD else None,
            team_id=owner if scope == ContextScope.TEAM else None,
        )


def catalog(event: Event) -> Json:
    """An event's metadata, as filters and records see it."""
    names = {"event_id": event.event_id, "role": event.role}
    return copied(event.metadata) | names if event.metadata else names


def event_record(
    thread: ThreadKey, event: Event, text: str, count: Callable[[str], int]
) -> ContextRecord:
    """The public view of the part of an event that is `text`.

    It agrees with `Book.of(...).record`, at half the cost: a prompt makes a hundred of these.
    """
    tokens = event.tokens if len(text) == len(event.content) else None
    return ContextRecord(
        record_id(thread.session_id, event.sequence),
        thread.collection,
        text,
        catalog(event),
        f"thread:{thread.session_id}",
        event.importance,
        count(text) if tokens is None else tokens,
        created_at=event.occurred_at,
        updated_at=event.created_at,
        expires_at=None,
        content_hash=hashlib.sha256(text.encode()).hexdigest(),
        scope=ContextScope.THREAD,
        owner_session_id=thread.session_id,
        team_id=None,
    )


def passes(metadata: Json, filters: Json) -> bool:
    """Every key must match exactly. A list stands for any of its items."""

    def same(a: Any, b: Any) -> bool:
        return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)

    for key, wanted in filters.items():
        choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
        if key not in metadata or not any(same(metadata[key], choice) for choice in choices):
            return False
    return True
