"""The library against a model of it that is a few dicts and lists."""

import itertools
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from library_of_context import BudgetError, LibraryOfContext, RuntimeSettings
from tests.support import rules
from tests.support.dialogue import filler
from tests.support.embedders import Words
from tests.support.threads import shown

KEYS = st.sampled_from([("red", "one"), ("red", "two"), ("blue", "one")])
SIZES = st.sampled_from([0, 0, 20, 80, 900])
BUDGETS = st.sampled_from([600, 600, 700, 2000])
PROTECTED = 150


class Library(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.numbers = itertools.count()
        self.events, self.protected, self.readers = {}, {}, {}
        self.open()

    def open(self):
        few = RuntimeSettings(max_active_threads=2)  # so that threads are retired all the time
        self.library = LibraryOfContext(
            Path(self.folder.name, "a.sqlite"), embedder=Words(), runtime_settings=few
        )

    def teardown(self):
        self.library.close()
        self.folder.cleanup()

    def thread(self, key, budget=600):
        teams = ["crew"] * (key[1] == "two")
        return self.library.open_context_governor(
            key[1],
            collection=key[0],
            token_budget=budget,
            protected_token_budget=PROTECTED,
            team_ids=teams,
        )

    def text(self, readers, size=0):
        name = f"mark{next(self.numbers)}x"
        self.readers[name] = readers
        return name, f"{name} secret {filler(size)}".strip()

    @rule(key=KEYS, role=st.sampled_from(["user", "assistant", "tool"]), size=SIZES)
    def record(self, key, role, size):
        name, text = self.text({key}, size)
        event = self.thread(key).record(role, text, event_id=name)
        self.events.setdefault(key, []).append((name, role, text, False))
        assert event.sequence == len(self.events[key])

    @rule(key=KEYS, size=SIZES, role=st.sampled_from(["developer", "user"]))
    def protect(self, key, size, role):
        name, text = self.text({key}, size)
        held = self.protected.setdefault(key, {})
        if sum(map(rules.tokens, [*held.values(), text])) > PROTECTED:
            with pytest.raises(BudgetError):
                self.thread(key).record(role, text, event_id=name, protected=True)
        else:
            self.thread(key).record(role, text, event_id=name, protected=True)
            self.events.setdefault(key, []).append((name, role, text, True))
            held[name] = text

    @precondition(lambda self: self.events)
    @rule(data=st.data(), action=st.sampled_from(["retry", "conflict", "release"]))
    def revisit(self, data, action):
        key = data.draw(st.sampled_from(sorted(self.events)))
        index = data.draw(st.integers(0, len(self.events[key]) - 1))
        name, role, text, protected = self.events[key][index]
        if action == "retry":
            assert (
                self.thread(key).record(role, text, event_id=name, protected=protected).sequence
                == index + 1
            )
        elif action == "conflict":
            with pytest.raises(ValueError):
                self.thread(key).record(role, f"{text}!", event_id=name, protected=protected)
        else:
            assert self.thread(key).release(name)
            self.protected.get(key, {}).pop(name, None)

    @rule(key=KEYS, scope=st.sampled_from(["project", "thread", "team"]))
    def shelve(self, key, scope):
        sessions = {"project": ["one", "two"], "thread": [key[1]], "team": ["two"]}[scope]
        owner = {"thread": {"owner_session_id": key[1]}, "team": {"team_id": "crew"}}.get(scope, {})
        _, text = self.text({(key[0], session) for session in sessions})
        self.library.shelve(text, collection=key[0], scope=scope, **owner)

    @rule()
    def reopen(self):
        self.library.close()
        self.open()

    @rule(key=KEYS, size=SIZES, budget=BUDGETS)
    def prepare(self, key, size, budget):
        name, text = self.text({key}, size)
        prompt = self.thread(key, budget).prepare(text, event_id=name)
        self.events.setdefault(key, []).append((name, "user", text, False))
        assert prompt.messages[-1]["role"] == "user"
        assert name in prompt.messages[-1]["content"]
        self.check(key, prompt)

    @precondition(lambda self: self.events)
    @rule(data=st.data(), budget=BUDGETS, everything=st.booleans())
    def build(self, data, budget, everything):
        key = data.draw(st.sampled_from(sorted(self.events)))
        focus = " ".join(list(self.readers)[-30:]) if everything else None
        self.check(key, self.thread(key, budget).build_prompt(focus=focus))

    def check(self, key, prompt):
        names, text, held = (
            [event[0] for event in self.events[key]],
            shown(prompt),
            self.protected.get(key, {}),
        )
        rules.accept(prompt, "openai")
        assert prompt.token_count == rules.size(prompt.messages)
        assert prompt.event_count == len(names)
        assert prompt.recent_event_ids == names[-len(prompt.recent_event_ids) :]
        assert prompt.protected_event_ids == list(held)
        assert all(text.count(whole) == 1 for whole in held.values())
        assert all(key in self.readers[name] for name in re.findall(r"mark\d+x", text))
        assert all(message["role"] != "system" for message in prompt.messages[1:])
        own = re.sub(r"(?s)<(recalled|paged_out)>.*?</\1>", "", text)
        order = [own.index(name) for name in prompt.recent_event_ids if name not in held]
        assert order == sorted(order)


TestLibrary = Library.TestCase
TestLibrary.settings = settings(
    max_examples=settings.default.max_examples // 8, stateful_step_count=50
)
