"""A request that names no thread is known by its transcript."""

from contextlib import closing

import pytest

from library_of_context import ops
from library_of_context.dialects import DIALECTS
from library_of_context.model.projects import PROJECT_USER, Origin
from library_of_context.protocols.proxy.identity import identify, parent_of, purpose_of
from library_of_context.protocols.proxy.unnamed import UnnamedThreads, turns_of
from library_of_context.store.opening import open_store
from tests.integrations.samples import link_to


class Program:
    def __init__(self, link, store):
        self._link, self._store = link, store
        self.restart()

    def restart(self):
        self._threads = UnnamedThreads(self._store, "default", PROJECT_USER, "command")

    def ask(self, *said, reply=None):
        """The thread that the request went to. Its reply is stored there."""
        texts = [*said, reply] if reply else said
        turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
        request = turns_of(DIALECTS["openai"], turns[: len(said)])
        name = self._threads.thread_of(request)
        fields = {"user_id": PROJECT_USER, "origin": Origin("command")}
        self._link.call(ops.Govern(session_id=name, messages=turns, **fields))
        return name


@pytest.fixture
def program(database):
    with link_to(database) as link:
        link.runtime()
        with closing(open_store(database, read_only=True)) as store:
            yield Program(link, store)


def test_conversations_that_open_alike_stay_apart_and_each_goes_on(program):
    first, second = program.ask("Hi.", reply="Hello."), program.ask("Hi.", reply="Good day.")
    assert first != second
    assert program.ask("Hi.", "Hello.", "Cats?", reply="Yes.") == first
    program.restart()
    assert program.ask("Hi.", "Good day.", "Dogs?", reply="Yes.") == second
    assert program.ask("Cats?", "Yes.", "Why?") == first, "a window that has slid"


def test_a_retry_and_a_regeneration_keep_their_thread(program):
    thread = program.ask("Hi.")
    assert program.ask("Hi.", reply="Hello.") == thread
    assert {program.ask("Hi.", "Hello.", "Cats?", reply=r) for r in ("Yes.", "No.")} == {thread}


def test_calls_that_share_only_their_examples_or_a_short_reply_are_not_one_thread(program):
    examples = "2 and 2?", "4", "3 and 3?", "6"
    assert program.ask(*examples, "4 and 4?", reply="8") != program.ask(*examples, "5 and 5?")
    assert program.ask("Sweep.", reply="Done.") != program.ask("Mop.", "Done.", "Dry.")


def test_a_forgotten_thread_is_still_known_so_that_its_messages_stay_out(program):
    thread = program.ask("Hi.", reply="Hello.")
    program._link.call(ops.ForgetThread(session_id=thread))
    assert program.ask("Hi.", "Hello.", "Cats?") == thread


def test_the_headers_that_hosts_send_name_the_session_and_its_parent():
    headers = {"x-session-id": "b", "x-parent-session-id": "a", "User-Agent": "opencode/1.19.5"}
    assert (identify(headers, {}).session_id, parent_of(headers)) == ("b", "a")
    assert parent_of({"thread-id": "a", "session-id": "a"}) == ""
    assert [purpose_of(headers, "", has_tools=has) for has in (True, False)] == [
        "turn",
        "side call",
    ]
