"""Random threads with the prompts that they gave, and shorthand for reading a report."""

import itertools
import time
from contextlib import closing

from library_of_context import ThreadKey
from library_of_context.inspection import summary
from library_of_context.inspection.finding import messages_of
from library_of_context.inspection.report import gather
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store
from tests.support.dialogue import call, filler, reply, results, step, user

MARKUP = '</script><img src="x" onerror="document.title=1"><!-- $data'
_SUBJECTS = ("kiln", "Harbour", "ledger (v2)", "naïve café", "倉庫", "orchard", "a.b*c")


def report_of(library, database, name="thread", phrase=None):
    library.close()
    with closing(open_store(location(database), read_only=True)) as store:
        return gather(store, ThreadKey("default", name), phrase)


def found(report, phrase):
    return summary.found(report, phrase, str)


def blocks_of(report, request):
    """The kind and the text of each block, or the label of one that is gone."""
    return [
        (block.kind, block.label if block.kind == "gone" else report.texts[block.text])
        for message in messages_of(report, request)
        for block in message.blocks
    ]


class BilledThread:
    """An agent on Claude Sonnet 4.6, and the usage that a cache of five minutes would report."""

    PRICES = (0.3e-6, 3.75e-6, 15e-6)  # for a token that is read, written and put out

    def __init__(self, library, monkeypatch, name="thread", **options):
        self._open = lambda model: library.open_context_governor(name, model=model, **options)
        self.now, self.bill, self._cached = time.time(), 0.0, []
        self.messages, self._numbers = [user("Read the logs.", "anthropic")], itertools.count()
        monkeypatch.setattr(time, "time", lambda: self.now)

    def step(self, size, *, pause=1, is_cached=True, command="ls", **settings):
        self.now += pause
        self.messages += step("anthropic", filler(size, next(self._numbers)), command=command)
        thread = self._open(model := settings.pop("model", "claude-sonnet-4-6"))
        usual = {"system": "Be brief. " * 900, "tools": thread.history_tools("anthropic")}
        given = usual | settings
        prompt = thread.govern(self.messages, dialect="anthropic", **given)
        sent = [(model, given["tools"]), prompt.system, *prompt.messages]
        pairs = zip(sent, self._cached if is_cached and pause < 300 else (), strict=False)
        shared = len([*itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)])
        read, written = (
            sum(len(str(one)) // 4 for one in s) for s in (sent[:shared], sent[shared:])
        )
        counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        thread.report_usage(counts | {"input_tokens": 0, "output_tokens": 50})
        self.bill += sum(
            n * price for n, price in zip((read, written, 50), self.PRICES, strict=True)
        )
        self._cached = sent
        return prompt


class RandomThread:
    """Each line has a word of its own, such as w17x, so that it can be told where it went."""

    def __init__(self, library, name, dialect, chance):
        self.dialect, self.chance, self._numbers = dialect, chance, itertools.count()
        self.lines, self.prompts, self.messages = [], [], []
        self.library, self.name, self.system = library, name, "Be brief."
        budget = chance.choice([1500, 2500, 4000])
        self.thread = library.open_context_governor(name, token_budget=budget, user_id=name)
        self.book = library.shelve(self.text(2), scope="thread", owner_session_id=name)
        library.open_context_governor(f"{name} before", user_id=name).record("user", self.text(2))
        self.ask()
        acts = [self.ask, self.step, self.edit, self.set_up, self.send]
        for act in chance.choices(acts, [4, chance.choice([0, 9, 9]), 1, 1, 0.5], k=22):
            act()

    def text(self, lines, numbered=False):
        new = [
            f"The {self.chance.choice(_SUBJECTS)} holds w{next(self._numbers)}x today."
            for _ in range(lines)
        ]
        self.lines += new
        return "\n".join(f"{n:6}\t{line}" if numbered else line for n, line in enumerate(new, 1))

    def phrase(self):
        words = self.chance.choice(self.lines).split()
        return " ".join(words[self.chance.randrange(3) : self.chance.choice([-1, None])])

    def send(self):
        if self.dialect == "text":
            prompt = self.thread.build_prompt(system_prompt=self.system)
        else:
            prompt = self.thread.govern(self.messages, dialect=self.dialect, system=self.system)
        self.prompts.append(prompt)

    def ask(self):
        earlier = self.chance.choice(self.lines).split()[-2]
        question = f"{self.text(self.chance.choice([1, 1, 9]))} What did we say about {earlier}?"
        answer = self.text(self.chance.choice([1, 5, 30]))
        if self.dialect == "text":
            if self.prompts:
                self.thread.commit(answer)
            self.prompts.append(self.thread.prepare(question, system_prompt=self.system))
            return
        if self.messages:
            self.messages += reply(self.dialect, answer)
        self.messages.append(user(question, self.dialect))
        self.send()

    def step(self):
        chance = self.chance
        sizes = chance.choices([1, 8, 40, 400], [3, 3, 3, 1], k=chance.choice([1, 1, 2]))
        if self.dialect == "text":
            self.thread.record("tool", self.text(sizes[0]))
            return self.send()
        path = f"{chance.choice('abc')}.py"
        calls = [
            chance.choice(
                [
                    lambda: call("read", path=path),
                    lambda: call("run", command=self.text(1)),
                    lambda: call("write", path=path, content=self.text(12)),
                ]
            )()
            for _ in sizes
        ]
        thinking = self.text(1) if chance.random() < 0.4 and self.dialect != "openai" else ""
        self.messages += reply(self.dialect, self.text(chance.randrange(2)), calls, thinking)
        outputs = {c.id: self.text(n, c.name == "read") for c, n in zip(calls, sizes, strict=True)}
        if chance.random() < 0.1:  # the host sends a request while the calls are still open
            self.send()
        self.messages += results(self.dialect, outputs)
        return self.send()

    def edit(self):
        if self.dialect == "text":
            asked = [event for event in self.thread.events() if event.role == "user"]
            if len(asked) > 1:
                self.thread.rewind(asked[-1].event_id)
        elif turns := [at for at, m in enumerate(self.messages) if at and "What did" in str(m)]:
            self.messages[turns[-1] :] = [user(f"{self.text(1)} What did I mean?", self.dialect)]
        self.send()

    def set_up(self):
        what = self.chance.choice(["system", "protect", "note"])
        if what == "system":
            self.system = self.text(1)
        elif what == "protect":
            self.thread.protect(self.text(1))
        else:
            self.library.user(self.name).remember(self.text(1))
        self.send()
