"""Whatever users do, none sees another's text, and no prompt holds what was rewound or erased."""

import itertools
import re
from contextlib import closing
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from library_of_context import ThreadKey
from library_of_context.inspection.page import html
from library_of_context.inspection.report import gather
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store
from tests.support.dialogue import user

PEOPLE = st.tuples(
    st.sampled_from(["red", "red", "blue"]), st.sampled_from(["ann", "ann", "bob", None])
)
CHATS = st.tuples(PEOPLE, st.sampled_from("12"))


def marks(value):
    return set(re.findall(r"mark\d+x", str(value)))


class Users(RuleBasedStateMachine):
    """A person is a collection and a user's id, or None for threads that have no user."""

    numbers = itertools.count()

    def __init__(self, library, store):
        super().__init__()
        self.library, self.store, self.run = library, store, next(self.numbers)
        self.branch, self.rewound, self.notes = {}, {}, {}  # marks, by chat or by person
        self.records = []

    def collection(self, person):
        return f"{person[0]}{self.run}"

    def session(self, chat):
        return f"{chat[0][1]}-{chat[1]}"

    def thread(self, chat):
        return self.library.open_context_governor(
            self.session(chat),
            collection=self.collection(chat[0]),
            user_id=chat[0][1],
            token_budget=900,
        )

    def handle(self, person):
        return self.library.user(person[1], collection=self.collection(person))

    def mark(self):
        return f"mark{next(self.numbers)}x"

    def seen_from(self, chat, *tables):
        """The marks in these tables that a chat's user may see."""
        mine = [c for t in tables for c in t if c == chat or (c[0] == chat[0] and chat[0][1])]
        found = {mark for table in tables for each in mine for mark in table.get(each, ())}
        return found | set(self.notes.get(chat[0], {}).values())

    def check(self, chat, prompt):
        assert set(self.notes.get(chat[0], {}).values()) <= marks(prompt.messages)
        assert marks(prompt.messages) <= self.seen_from(chat, self.branch)

    @rule(chat=CHATS, role=st.sampled_from(["user", "assistant"]), protected=st.booleans())
    def say(self, chat, role, protected):
        self.branch.setdefault(chat, []).append(mark := self.mark())
        text = f"I keep my secret {mark} in the shed."
        protected &= len(self.branch[chat]) < 3
        event = self.thread(chat).record(role, text, event_id=mark, protected=protected)
        self.records.append(event.record_id)

    @rule(chat=CHATS)
    def ask(self, chat):
        self.branch.setdefault(chat, []).append(mark := self.mark())
        self.check(
            chat, self.thread(chat).prepare(f"Which secret did I keep? {mark}", event_id=mark)
        )

    @rule(person=PEOPLE)
    def govern_a_new_chat(self, person):
        chat = person, self.mark()[4:-1]
        self.check(chat, self.thread(chat).govern([user("Which secret did I keep in the shed?")]))
        self.library.forget_thread(self.session(chat), collection=self.collection(person))

    @rule(person=PEOPLE.filter(lambda p: p[1]), key=st.sampled_from("ab"), keep=st.booleans())
    def note(self, person, key, keep):
        notes = self.notes.setdefault(person, {})
        if keep:
            notes[key] = self.handle(person).remember(self.mark(), key=key).text
        else:
            assert self.handle(person).forget_note(key) == bool(notes.pop(key, None))

    @rule(chat=CHATS, place=st.integers(0, 5), erase=st.booleans())
    def rewind_or_forget(self, chat, place, erase):
        if (branch := self.branch.get(chat, []))[place:]:
            if erase:
                assert self.thread(chat).forget(branch.pop(place))
            else:
                self.thread(chat).rewind(branch[place])
                self.rewound.setdefault(chat, []).extend(branch[place:])
                del branch[place:]

    @rule(chat=CHATS, what=st.sampled_from(["thread", "thread", "user", "collection"]))
    def erase(self, chat, what):
        person = chat[0]
        if what == "collection":
            self.library.forget_collection(self.collection(person))
            gone = lambda each: each[0][0] == person[0]  # noqa: E731
        elif what == "user" and person[1]:
            self.handle(person).forget()
            gone = lambda each: each[0] == person  # noqa: E731
        else:
            self.library.forget_thread(self.session(chat), collection=self.collection(person))
            gone = chat.__eq__
        self.notes = {who: notes for who, notes in self.notes.items() if not gone((who, None))}
        for table in self.branch, self.rewound:
            for each in list(filter(gone, table)):
                del table[each]

    @rule(chat=CHATS)
    def look(self, chat):
        thread, person = self.thread(chat), chat[0]
        assert marks([e.content for e in thread.events(limit=999)]) == set(
            self.branch.get(chat, ())
        )
        found = [match.text for match in thread.search("secret shed", max_results=100)]
        assert marks(found) >= self.seen_from(chat, self.branch) - {
            *self.notes.get(person, {}).values()
        }
        for record in self.records[-6:]:
            try:
                found.append(thread.read(record).text)
            except KeyError:
                continue
        if person[1]:
            found += self.library.threads(user_id=person[1], collection=self.collection(person))
            self.handle(person).export("export")
            found += re.findall(r'"(?:content|text)":"[^"]*', Path("export").read_text())
        if self.branch.get(chat):
            page = html(gather(self.store, ThreadKey(self.collection(person), self.session(chat))))
            found += re.findall(r"(?:secret |keep\? |: )mark\d+x", page)
        assert marks(found) <= self.seen_from(chat, self.branch, self.rewound)


def test_users_stay_apart(library, database):
    steps = settings(max_examples=settings.default.max_examples // 10, stateful_step_count=60)
    with closing(open_store(location(database))) as store:
        run_state_machine_as_test(lambda: Users(library, store), settings=steps)
