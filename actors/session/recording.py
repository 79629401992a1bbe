"""Record, protect and release single events."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session.history import History
from library_of_context.model.budgets import Budgets
from library_of_context.model.counting import Counter
from library_of_context.model.errors import BudgetError, InputError
from library_of_context.model.events import Event, default_importance, record_id, text_fingerprint
from library_of_context.model.plain import Json, copied
from library_of_context.model.times import moment
from library_of_context.model.users import Note, notes_text
from library_of_context.model.values import INSTRUCTION_ROLES, ContextEvent, Role

_COMPARED = ("role", "content", "metadata", "importance", "protected")


def draft_of(op: ops.Record | ops.Protect | ops.Prepare, count: Counter) -> Event:
    role: Role
    metadata: Json | None
    protected: bool | None
    if isinstance(op, ops.Protect):
        role, content, when, protected = op.role, op.content, None, True
        metadata = None if op.label is None else {"label": op.label}
    else:
        role, content = (
            ("user", op.user_message) if isinstance(op, ops.Prepare) else (op.role, op.content)
        )
        metadata, when, protected = op.metadata, op.occurred_at, op.protected
    occurred_at, utc_offset = moment(when, time.time())
    return Event(
        event_id=op.event_id or "",
        role=role,
        content=content,
        fingerprint=text_fingerprint(role, content),
        metadata=metadata or {},
        importance=default_importance(role) if op.importance is None else op.importance,
        protected=role in INSTRUCTION_ROLES if protected is None else protected,
        occurred_at=occurred_at,
        utc_offset=utc_offset,
        tokens=count(content),
    )


def earlier_attempt(history: History, draft: Event) -> Event | None:
    """The stored event that this one repeats. Raises if it only shares its id."""
    stored = history.stored.find(draft.event_id) if draft.event_id else None
    if stored:
        names = ("fingerprint",) if stored.forgotten else _COMPARED
        if different := [name for name in names if getattr(stored, name) != getattr(draft, name)]:
            what = "content" if stored.forgotten else " and ".join(different)
            raise InputError(
                f"Event id {draft.event_id!r} is in use, with different {what}. "
                "Repeat the call exactly, or use a new id."
            )
    return stored


def protected_tokens(history: History, count: Counter) -> int:
    return sum(count(event.content) for event in history.protected.values())


def check_protected(
    history: History, draft: Event, budgets: Budgets, count: Counter, notes: Sequence[Note]
) -> None:
    """The user's notes share the protected budget."""
    held = protected_tokens(history, count) + count(notes_text(notes))
    if held + count(draft.content) > budgets.protected:
        raise BudgetError(
            f"Protected text would take {held + count(draft.content)} tokens ({held} now and "
            f"{count(draft.content)} new), and `protected_token_budget` is "
            f"{budgets.protected}. Release something, shorten it, or raise that budget."
        )


def stage(history: History, draft: Event) -> Event:
    (event,) = history.numbered([replace(draft, parent=history.last_turn())])
    history.stage([event])
    return event


def release(history: History, event_id: str) -> bool:
    event = history.stored.find(event_id)
    if event and event.sequence in history.protected:
        history.commit(released=(event.sequence,))
    return event is not None


def public(history: History, event: Event, count: Counter) -> ContextEvent:
    return ContextEvent(
        event_id=event.event_id,
        namespace=history.key.collection,
        session_id=history.key.session_id,
        sequence=event.sequence,
        role=event.role,
        content=event.content,
        metadata=copied(event.metadata),
        importance=event.importance,
        protected=event.sequence in history.protected,
        token_count=count(event.content) if event.tokens is None else event.tokens,
        record_id=record_id(history.key.session_id, event.sequence),
        created_at=event.created_at,
        occurred_at=event.occurred_at,
        indexed_at=event.indexed_at,
    )
