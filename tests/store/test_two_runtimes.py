"""Two libraries on one store, against a model of it that is a few dicts and lists."""

import itertools
import re

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    precondition,
    rule,
    run_state_machine_as_test,
)

from library_of_context import LibraryOfContext, RuntimeSettings
from tests.support import rules
from tests.support.dialogue import user
from tests.support.embedders import Words
from tests.support.threads import shown

SIDES = st.sampled_from([0, 1])
KINDS = st.sampled_from(["chat", "agent"])
FILLER = " and so on" * 20


def marks(value):
    return set(re.findall(r"mark\d+x", str(value)))


class TwoRuntimes(RuleBasedStateMachine):
    """Each run has a collection of its own. `chat` is appended to, and `agent` is governed."""

    numbers = itertools.count()

    def __init__(self, libraries, open_library):
        super().__init__()
        self.libraries, self.open_library = libraries, open_library
        self.collection = f"run{next(self.numbers)}"
        self.events = {"chat": [], "agent": []}  # each event's mark, or None once it is forgotten
        self.transcript, self.books = [], {}

    def thread(self, side, name):
        return self.libraries[side].open_context_governor(
            name, collection=self.collection, token_budget=600
        )

    def new_mark(self):
        return f"mark{next(self.numbers)}x"

    def check(self, name, prompt):
        rules.accept(prompt, "openai")
        assert prompt.event_count == len(self.events[name])
        assert marks(prompt.to_dict()) <= {*self.events[name], *self.books.values()}
        assert self.events[name][-1] in shown(prompt)

    @rule(side=SIDES, role=st.sampled_from(["user", "assistant"]))
    def append(self, side, role):
        self.events["chat"].append(mark := self.new_mark())
        event = self.thread(side, "chat").record(role, mark + FILLER)
        assert event.sequence == len(self.events["chat"])

    @rule(side=SIDES)
    def prepare(self, side):
        self.events["chat"].append(mark := self.new_mark())
        everything = " ".join(f"mark{n}x" for n in range(int(mark[4:-1]) - 30, int(mark[4:-1])))
        prompt = self.thread(side, "chat").prepare(mark, focus=everything.upper())
        self.check("chat", prompt)

    @rule(side=SIDES)
    def govern(self, side):
        new = [self.new_mark() for _ in range(2 if self.events["agent"] else 1)]
        self.events["agent"] += new
        self.transcript += [{"role": "assistant", "content": new[0] + FILLER}] * (len(new) - 1)
        self.transcript.append(user(new[-1] + FILLER))
        self.check("agent", self.thread(side, "agent").govern(self.transcript))

    @rule(side=SIDES, name=st.sampled_from("ab"))
    def shelve(self, side, name):
        self.books[name] = self.new_mark()
        self.libraries[side].shelve(self.books[name], book_id=name, collection=self.collection)

    @rule(side=SIDES, name=st.sampled_from("ab"))
    def delete(self, side, name):
        deleted = self.libraries[side].delete(name, namespace=self.collection)
        assert deleted == bool(self.books.pop(name, None))

    @precondition(lambda self: any(map(any, self.events.values())))
    @rule(side=SIDES, data=st.data())
    def forget(self, side, data):
        stored = [(n, i) for n, some in self.events.items() for i, mark in enumerate(some) if mark]
        name, index = data.draw(st.sampled_from(stored))
        match = self.thread(side, name).search(self.events[name][index])[0]
        assert match.sequence == index + 1 and self.thread(side, name).forget(match.event_id)
        self.events[name][index] = None

    @rule(side=SIDES, name=KINDS)
    def forget_thread(self, side, name):
        forgotten = self.libraries[side].forget_thread(name, collection=self.collection)
        assert forgotten == bool(self.events[name])
        self.events[name] = []
        if name == "agent":
            self.transcript = []

    @rule(side=SIDES, name=KINDS)
    def search(self, side, name):
        wanted = {*filter(None, self.events[name][-20:])}
        found = marks(self.thread(side, name).search(" ".join(wanted) or "mark", max_results=100))
        assert wanted <= found <= {*self.events[name]}
        subject = " ".join(self.books.values()) or "mark"
        hits = self.libraries[side].consult(subject, collection=self.collection)
        assert marks(hits) == {*self.books.values()}

    @rule(side=SIDES)
    def retire(self, side):
        for name in "idle", "idler":
            self.thread(side, name).status()

    @rule(side=SIDES)
    def reopen(self, side):
        self.libraries[side].close()
        self.libraries[side] = self.open_library()


def test_two_runtimes_agree_with_a_plain_model(database, monkeypatch):
    monkeypatch.setattr("library_of_context.store.computed.SEGMENT_TEXTS", 3)

    def open_library():
        few = RuntimeSettings(max_active_threads=2)
        return LibraryOfContext(database, embedder=Words(), runtime_settings=few)

    libraries = [open_library(), open_library()]
    steps = settings(max_examples=settings.default.max_examples // 10, stateful_step_count=60)
    try:
        run_state_machine_as_test(lambda: TwoRuntimes(libraries, open_library), settings=steps)
    finally:
        for library in libraries:
            library.close()
