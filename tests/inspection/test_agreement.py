"""For random threads, the report says what `govern` and `prepare` returned."""

import itertools
import json
import random
import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from library_of_context.inspection.finding import Finding, form_in, messages_of
from library_of_context.inspection.page import html
from tests.support.dialogue import ALL_DIALECTS
from tests.support.inspection import RandomThread, blocks_of, report_of

_names = (f"thread{number}" for number in itertools.count())


def prose(value):
    """Each text that a model would read, found without the product's dialects."""
    if isinstance(value, str) and value.startswith("{"):  # a call's arguments
        value = json.loads(value)
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return [text for child in children for text in prose(child)]
    return [value] if isinstance(value, str) and " " in value else []


def check_messages(report, index, prompt):
    sent = prose([prompt.system, prompt.messages])
    rebuilt = [text for _, text in blocks_of(report, index) if " " in text]
    assert "\n\n".join(rebuilt) == "\n\n".join(sent)
    assert len(messages_of(report, index)) == len(prompt.messages) + bool(prompt.system)
    assert sum(report.requests[index].tokens.values()) == prompt.token_count


def check_reasons(report, index, prompt):
    events = [source for source in report.sources[: report.events] if source.since <= index]
    states = {n: form_in(report, source, index).state for n, source in enumerate(events, 1)}
    gaps = [range(a["first_sequence"], a["last_sequence"] + 1) for a in prompt.account["paged_out"]]
    left_out = {n for n, state in states.items() if state in ("paged out", "rewound", "absent")}
    assert left_out == set().union(*gaps)
    shortened = {one["id"] for one in prompt.account["shortened"] if "quoted" not in one["reason"]}
    assert {events[n - 1].id for n, state in states.items() if state == "shortened"} == shortened
    recalled = [
        report.sources[passage.source].id
        for message in messages_of(report, index)
        for passage in message.passages
        if passage.since is not None
    ]
    assert sorted(recalled) == sorted(choice["id"] for choice in prompt.account["recalled"])


def check_search(report, phrase, prompts):
    texts = [prose([prompt.system, prompt.messages]) for prompt in prompts]
    finding = Finding(report, f" {phrase.upper().replace(' ', '  ')}")
    assert list(map(bool, finding.held)) == [any(phrase in t for t in some) for some in texts]
    assert all(finding.why_not(run.first) for run in finding.runs() if not run.held)


@pytest.mark.parametrize("dialect", ["text", *ALL_DIALECTS])
@settings(max_examples=settings.default.max_examples // 50, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_requests_and_searches_agree_with_the_prompts(open_library, database, dialect, seed):
    chance, name = random.Random(f"{dialect} {seed}"), next(_names)
    made = RandomThread(library := open_library(), name, dialect, chance)
    report = report_of(library, database, name)
    assert len(report.requests) == len(made.prompts)
    for index, prompt in enumerate(made.prompts):
        check_messages(report, index, prompt)
        check_reasons(report, index, prompt)
    for _ in range(25):
        check_search(report, made.phrase(), made.prompts)

    # Whatever an erasure changes in a request is marked, and the erased words are nowhere.
    library = open_library()
    erased = chance.choice(report.sources[: report.events])
    library.open_context_governor(name, user_id=name).forget(erased.id)
    assert library.delete(made.book.id, scopes=["thread"], session_id=name)
    library.forget_thread(f"{name} before")
    for note in library.user(name).notes()[:1]:
        library.user(name).forget_note(note.key)
    after = report_of(library, database, name)
    for index, request in enumerate(after.requests):
        assert request.incomplete or blocks_of(after, index) == blocks_of(report, index)

    def words(sources):
        texts = (report.texts[block.text] for source in sources for block in source.blocks)
        return set(re.findall(r"\bw\d+x\b", " ".join(texts)))

    left = {source.id for source in after.sources if not source.erased}
    gone = words(s for s in report.sources if s.id not in left)
    gone -= words(s for s in report.sources if s.id in left)
    assert not gone & set(re.findall(r"\bw\d+x\b", html(after)))
