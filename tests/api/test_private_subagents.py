"""A session that becomes private takes along the subagents that it has started."""

from library_of_context import ops
from library_of_context.model.projects import PROJECT_USER, Origin
from tests.support.dialogue import user


def say(library, session, words, parent="", **more):
    fields = {
        "session_id": session,
        "user_id": PROJECT_USER,
        "entries": [{"message": user(f"The {words} is here.")}],
        "origin": Origin(is_subagent=bool(parent), parent=parent),
    }
    library._runtime.call(ops.parse(ops.Ingest, fields | more))


def shared(library):
    return {memory.session_id for memory in library.user(PROJECT_USER).memories()}


def test_it_reaches_their_subagents_too_and_no_other_session(library):
    parent = 'a "quoted" 会话'
    say(library, parent, "task")
    say(library, "child", "key", parent)
    say(library, "grandchild", "lock", "child")
    say(library, "other", "door", parent + "2")
    assert len(shared(library)) == 4
    say(library, parent, "secret", private=True)
    assert shared(library) == {"other"}


def test_sessions_that_name_each_other_as_parents_both_become_private(library):
    say(library, "a", "key", "b")
    say(library, "b", "lock", "a")
    say(library, "a", "secret", private=True)
    assert shared(library) == set()


def test_a_subagent_that_was_stored_before_its_parent_becomes_private(library):
    say(library, "child", "key", "parent")
    say(library, "parent", "secret", private=True)
    assert shared(library) == set()
