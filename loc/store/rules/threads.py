"""Change a thread, and erase it or its events with all that was made from them."""

import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from library_of_context.model.books import Book
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StaleError
from library_of_context.model.events import Event, record_id, session_digest
from library_of_context.model.thread_state import ThreadState, ranges, spread
from library_of_context.model.users import Visibility
from library_of_context.model.values import ThreadKey
from library_of_context.store import lineage, writes
from library_of_context.store.rules import books, derived
from library_of_context.store.statements import Db, Statements
from library_of_context.store.values import Committed, LockedThread, Shelved, VersionedState


def _advance(
    sql: Statements[Db], db: Db, key: ThreadKey, version: int, new: Sequence[Event] = ()
) -> LockedThread:
    if (thread := sql.threads.advance(db, key, version, new)) is None:
        raise StaleError("Another process has changed the thread.")
    return thread


def change_thread(sql: Statements[Db], db: Db, write: writes.ChangeThread) -> Committed:
    key = write.key
    thread = _advance(sql, db, key, write.version, write.events)
    user_id = thread.user_id or write.user_id
    if write.state:
        sql.threads.set_state(db, key, write.state)
        if user_id and write.state.private and not thread.state.private:
            _make_subagents_private(sql, db, key, user_id)
    if write.revived:
        _revive(sql, db, write, thread)
    _follow_user(sql, db, write, thread)
    _link_to_sources(sql, db, write, user_id)
    if write.released:
        sql.threads.release(db, key, write.released)
    if write.aliases:
        sql.requests.add_aliases(db, key, write.aliases)
    if write.clears_tombstones:
        sql.threads.clear_tombstones(db, key)
    if write.tombstones:
        sql.threads.add_tombstones(db, key, write.tombstones)
    if not write.erased:
        return Committed(write.version + 1, thread.watermarks, [])
    copies = _erase_events(sql, db, write, thread)
    return Committed(write.version + 1, sql.outbox.watermarks(db, key), copies)


def shelve_in_thread(sql: Statements[Db], db: Db, write: writes.ShelveInThread) -> Shelved:
    change_thread(sql, db, write.change)
    return books.shelve_books(sql, db, write.books)


def _make_subagents_private(sql: Statements[Db], db: Db, key: ThreadKey, user_id: str) -> None:
    """Those that a thread has started so far, and theirs. A later one takes after its parent.

    All are found, and so locked, before the first change locks their user.
    """
    user, parents = CorpusKey.of_user(key.collection, user_id), [key.session_id]
    subagents: list[VersionedState] = []
    while parents:
        parent = parents.pop()
        for found in sql.users.states_holding(db, user, b'"parent":' + msgspec.json.encode(parent)):
            if found.state.origin.parent == parent and not found.state.private:
                subagents.append(found)
                parents.append(found.session_id)
    for session_id, version, state in subagents:
        subagent, private = ThreadKey(key.collection, session_id), replace(state, private=True)
        thread = _advance(sql, db, subagent, version)
        sql.threads.set_state(db, subagent, private)
        _follow_user(sql, db, writes.ChangeThread(subagent, version, state=private), thread)


def _link_to_sources(
    sql: Statements[Db], db: Db, write: writes.ChangeThread, user_id: str | None
) -> None:
    if cited := derived.with_sources(write.events + write.revived, user_id):
        sql.books.lock(db, write.key.collection)  # an erasure takes it before it follows links
        if write.checked and any(
            derived.has_erased_source(sql, db, write.key, c) for _, c in cited
        ):
            raise StaleError("What an event quotes has just been erased.")
        derived.link_events(sql, db, write.key, cited)


def _follow_user(
    sql: Statements[Db], db: Db, write: writes.ChangeThread, thread: LockedThread
) -> None:
    """Keep the corpus of the thread's user in step with it."""
    if (user_id := thread.user_id or write.user_id) is None:
        return
    user = CorpusKey.of_user(write.key.collection, user_id)
    if thread.user_id is None:
        sql.users.bind(db, user, write.key)
    elif write.events:
        sql.users.take_events(
            db, user, write.key, write.events[0].sequence, write.events[-1].sequence
        )
    before, after = thread.state if thread.user_id else ThreadState(), write.state or thread.state
    if after.abandoned != before.abandoned or write.revived:
        changed = sql.users.mark_abandoned(db, write.key, spread(after.abandoned))
        sql.corpora.record_erasure(db, user, changed)
    is_changed = (after.private, after.hidden) != (before.private, before.hidden)
    if is_changed or write.revived or (after.private and write.events):
        new = write.events[0].sequence if write.events else math.inf
        first = 1 if is_changed or write.revived else write.events[0].sequence
        hidden = [] if after.private else spread(after.hidden)
        others = Visibility.PRIVATE if after.private else Visibility.SHARED
        marked = sql.users.mark_hidden(db, write.key, first, hidden, others)
        # No index has the new events yet, so only a change to older ones makes it read again.
        if indexed := [key for sequence, key in marked if sequence < new]:
            sql.corpora.record_erasure(db, user, indexed)


def _leave_the_users_corpus(
    sql: Statements[Db], db: Db, key: ThreadKey, user_id: str | None, sequences: list[int] | None
) -> None:
    if user_id is not None:
        user = CorpusKey.of_user(key.collection, user_id)
        sql.corpora.record_erasure(db, user, sql.users.keys_of(db, key, sequences))


def _revive(sql: Statements[Db], db: Db, write: writes.ChangeThread, thread: LockedThread) -> None:
    key, sequences = write.key, [event.sequence for event in write.revived]
    _leave_the_users_corpus(sql, db, key, thread.user_id, sequences)
    sql.threads.replace_events(db, key, write.revived)
    sql.threads.index_again(db, key, sequences)
    sql.corpora.record_erasure(db, CorpusKey.of_thread(key), sequences)  # so that it is read again
    if thread.user_id is not None:
        user = CorpusKey.of_user(key.collection, thread.user_id)
        for first, last in ranges(sequences):
            sql.users.take_events(db, user, key, first, last)


def _erase_events(
    sql: Statements[Db], db: Db, write: writes.ChangeThread, thread: LockedThread
) -> list[Book]:
    key, corpus = write.key, CorpusKey.of_thread(write.key)
    sequences = [shell.sequence for shell in write.erased]
    _leave_the_users_corpus(sql, db, key, thread.user_id, sequences)
    sql.threads.replace_events(db, key, write.erased)
    sql.requests.keep_system_texts(db, key, write.kept_system)
    sql.outbox.drop(db, corpus, sequences)
    sql.corpora.record_erasure(db, corpus, sequences)
    sql.books.lock(db, key.collection)
    sql.lineage.unlink_events(db, key, sequences)
    marks = [lineage.of_event(key.session_id, shell.event_id) for shell in write.erased]
    marks += [lineage.of_id(record_id(key.session_id, sequence)) for sequence in sequences]
    return books.erase(sql, db, key.collection, sql.books.copies(db, key, sequences), marks)


def erase_thread(sql: Statements[Db], db: Db, write: writes.EraseThread) -> list[Book]:
    key = write.key
    thread = _advance(sql, db, key, write.version)
    _leave_the_users_corpus(sql, db, key, thread.user_id, None)
    sql.threads.empty(db, key)
    sql.threads.add_tombstones(db, key, write.tombstones)
    sql.books.lock(db, key.collection)
    sql.lineage.unlink_events(db, key, None)
    marks = [lineage.of_thread(digest := session_digest(key.session_id))]
    erased = books.erase(sql, db, key.collection, books.of_thread(sql, db, key), marks)
    open_turn = [lineage.of_open_turn(digest)] if write.awaits_a_reply else []
    derived.bury(sql, db, key.collection, marks + open_turn)
    return erased


def restore_records(sql: Statements[Db], db: Db, write: writes.RestoreRecords) -> None:
    for one in write.each:
        if isinstance(one, writes.RecordCharge):
            sql.requests.record_charge(db, one)
        else:
            sql.requests.record_request(db, one)
