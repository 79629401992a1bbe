"""Record, protect and release single events."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session.history import History
from library_of_context.dialects import TEXT
from library_of_context.dialects.messages import native_event, read_message
from library_of_context.model.budgets import Budgets
from library_of_context.model.counting import MESSAGE_OVERHEAD, Counter
from library_of_context.model.errors import BudgetError, InputError
from library_of_context.model.events import Event, default_importance, record_id, text_fingerprint
from library_of_context.model.plain import Json, copied
from library_of_context.model.times import moment
from library_of_context.model.users import Note, notes_text
from library_of_context.model.values import INSTRUCTION_ROLES, ContextEvent, Role

_COMPARED = ("role", "content", "name", "metadata", "importance", "protected")


def _said(
    role: Role, content: ops.Content, name: str | None, when: str | None, count: Counter
) -> Event:
    """Content parts and a speaker's name are kept in the message's own form."""
    at = moment(when, time.time())
    if isinstance(content, str) and name is None:
        return Event(
            role=role,
            content=content,
            fingerprint=text_fingerprint(role, content),
            occurred_at=at[0],
            utc_offset=at[1],
            tokens=count(content),
        )
    message = {"role": role, "content": content} | ({"name": name} if name else {})
    read_message(TEXT, message, 0)
    tokens = TEXT.tokens(message, count) - MESSAGE_OVERHEAD
    return replace(native_event(TEXT, message, at), tokens=tokens)


def draft_of(op: ops.Record | ops.Protect | ops.Prepare, count: Counter) -> Event:
    metadata: Json | None
    protected: bool | None
    if isinstance(op, ops.Protect):
        said, protected = _said(op.role, op.content, None, None, count), True
        metadata = None if op.label is None else {"label": op.label}
    elif isinstance(op, ops.Prepare):
        said = _said("user", op.user_message, op.name, op.occurred_at, count)
        metadata, protected = op.metadata, op.protected
    else:
        said = _said(op.role, op.content, op.name, op.occurred_at, count)
        metadata, protected = op.metadata, op.protected
    if protected and said.native and any(p.kind == "media" for p in TEXT.read(said.native)[1]):
        raise InputError("Only text can be protected. Send the file in a message of its own.")
    return replace(
        said,
        event_id=op.event_id or "",
        metadata=metadata or {},
        importance=default_importance(said.role) if op.importance is None else op.importance,
        protected=said.role in INSTRUCTION_ROLES if protected is None else protected,
    )


def earlier_attempt(history: History, draft: Event) -> Event | None:
    """The stored event that this one repeats. Raises if it only shares its id."""
    stored = history.stored.find(draft.event_id) if draft.event_id else None
    if stored:
        names = () if stored.forgotten else _COMPARED
        different = [name for name in names if getattr(stored, name) != getattr(draft, name)]
        if different or stored.fingerprint != draft.fingerprint:
            what = " and ".join(different) or "content"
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
    given = event.native if event.native and event.dialect == TEXT.name else {}
    return ContextEvent(
        event_id=event.event_id,
        namespace=history.key.collection,
        session_id=history.key.session_id,
        sequence=event.sequence,
        role=event.role,
        content=copied(given).get("content", event.content),
        name=given.get("name", event.name) or None,
        metadata=copied(event.metadata),
        importance=event.importance,
        protected=event.sequence in history.protected,
        token_count=count(event.content) if event.tokens is None else event.tokens,
        record_id=record_id(history.key.session_id, event.sequence),
        created_at=event.created_at,
        occurred_at=event.occurred_at,
        indexed_at=event.indexed_at,
    )
