"""Store a reply with the message that it answers, whatever has happened while it was made.

If that message has been erased, the reply is refused. If it has been rewound, the reply is stored
with it, off the branch. If later turns have begun, the reply takes its place before them.
"""

import time

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session import branch, recording
from library_of_context.actors.session.history import History
from library_of_context.model.errors import InputError, NotFoundError
from library_of_context.model.events import Event, session_digest
from library_of_context.model.exchanges import answers_to
from library_of_context.model.limits import REPLY_SECONDS
from library_of_context.store import lineage
from library_of_context.store.store import Store

_ERASED = "The message that this answers is not in the thread, or was erased, so nothing is stored."


def _is_answered(history: History, question: Event) -> bool:
    later = enumerate(history.headers[question.sequence :], question.sequence + 1)
    return bool(answers_to({question.sequence}, later))


def _was_erased_during_a_turn(store: Store, history: History) -> bool:
    digest = session_digest(history.key.session_id)
    thread, turn = lineage.of_thread(digest), lineage.of_open_turn(digest)
    erased = store.erased_since(history.key.collection, [thread, turn])
    return turn in erased and erased[turn] >= max(erased[thread], time.time() - REPLY_SECONDS)


def _question_of(store: Store, history: History, op: ops.Record) -> Event | None:
    """The user's message that an event answers, where that is known."""
    if (name := op.reply_to or op.last_asked) is None:
        is_orphan = op.role in ("assistant", "tool") and history.version and not history.headers
        if is_orphan and _was_erased_during_a_turn(store, history):
            raise NotFoundError(_ERASED)
        return None
    question = history.stored.find(name)
    if question and not op.reply_to and _is_answered(history, question):
        return None  # by way of another governor, so this event is of a later turn
    if question is None or question.forgotten:
        raise NotFoundError(_ERASED)
    if question.role != "user":
        raise InputError("`reply_to` must be the id of a user's message.")
    return question


def stage(store: Store, history: History, op: ops.Record | ops.Protect, draft: Event) -> Event:
    """An event that answers no known message goes at the end."""
    if isinstance(op, ops.Protect) or not (question := _question_of(store, history, op)):
        return recording.stage(history, draft)
    if question.sequence not in history.abandoned:
        replaces = isinstance(op, ops.RecordReply)
        return branch.stage_answer(history, draft, question, replaces=replaces)
    (event,) = history.numbered([replace(draft, parent=question.sequence, protected=False)])
    history.stage([event], branch.state_with(history, history.path, [event.sequence], new=1))
    return event
