"""What a model may do to its user's memory from within a thread: keep a note, and hide."""

from library_of_context import ops
from library_of_context.actors.services import Services
from library_of_context.actors.session import recording
from library_of_context.actors.session.loaded import LoadedThread
from library_of_context.actors.users.memories import Memories
from library_of_context.dialects.said import makes_a_call
from library_of_context.model.budgets import Budgets
from library_of_context.model.counting import Counter
from library_of_context.model.errors import InputError, NotFoundError
from library_of_context.model.events import record_id
from library_of_context.model.users import Note


def keep_note(loaded: LoadedThread, op: ops.KeepNote, budgets: Budgets, count: Counter) -> Note:
    if (notebook := loaded.notebook()) is None:
        raise InputError("The thread has no user to keep a note on. Give a `user_id`.")
    if op.private or loaded.history.state.private:
        raise InputError("This chat is private, so no note is kept from it.")
    if loaded.erasures and not loaded.history.headers:
        raise InputError("This chat was erased, so no note is kept from it.")
    room = budgets.protected - recording.protected_tokens(loaded.history, count)
    return notebook.remember(op.text, op.key, room, count)


def _is_in_a_turn(loaded: LoadedThread) -> bool:
    """Whether the model has yet to finish its answer to the user's last message."""
    history = loaded.history
    if not (last := history.last_turn()):
        return False
    event = history.stored.events([last])[last]
    return loaded.awaits_a_reply or event.role == "tool" or makes_a_call(event)


def hide(services: Services, loaded: LoadedThread, op: ops.Hide) -> bool:
    history, notebook = loaded.history, loaded.notebook()
    if notebook is None or history.user_id is None:
        raise InputError("The thread has no user, so no other draws on it. Give a `user_id`.")
    memories, session_id = (
        Memories(services, history.key.collection, history.user_id),
        op.session_id,
    )
    if own := history.stored.find(op.id):
        memories.set_hidden(record_id(session_id, own.sequence), is_hidden=True)
    elif notebook.has(op.id):
        notebook.hide(op.id)
    else:
        try:
            memories.set_hidden(op.id, is_hidden=True)
        except NotFoundError:
            raise NotFoundError(f"Nothing has the id {op.id!r}. Find ids with a search.") from None
    if _is_in_a_turn(loaded):
        memories.set_hidden(record_id(session_id, history.last_turn()), is_hidden=True)
    return True
