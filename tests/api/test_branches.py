"""How `govern` follows a host that replays, edits, compacts or echoes its transcript."""

import pytest

from tests.support import rules
from tests.support.dialogue import DIALECTS, call, filler, reply, results, step, user
from tests.support.threads import shown


def talk(count, dialect="openai", first=0):
    return [
        message
        for n in range(first, first + count)
        for message in (user(f"Question {n}. {filler(40, n)}"), *reply(dialect, f"Answer {n}."))
    ]


@pytest.fixture
def thread(library):
    return library.open_context_governor("t", token_budget=1500)


def test_a_replay_is_stored_once_and_two_yeses_stay_two(open_library):
    messages = talk(20)
    open_library().open_context_governor("t").govern(messages)
    thread = open_library().open_context_governor("t")
    messages += talk(1, first=20)
    assert [thread.govern(messages).event_count for _ in range(2)] == [42, 42]
    for count in 43, 44:
        messages.append(user("yes"))
        assert thread.govern(messages).event_count == count


def test_another_spelling_of_a_message_is_the_same_message(thread):
    thread.record("user", "Hello.")
    assert thread.govern([user("Hello.")]).event_count == 1
    marked = [user([{"type": "text", "text": "Hello.", "cache_control": {"type": "ephemeral"}}])]
    prompt = thread.govern(marked, dialect="anthropic")
    assert (prompt.event_count, prompt.messages) == (1, marked)


@pytest.mark.parametrize("kept", [0, 2, 40])
def test_an_edited_turn_leaves_prompts_but_stays_stored_and_can_return(thread, kept):
    start = talk(kept // 2)
    old = [
        *start,
        user("The gate word is marzipan."),
        *reply("openai", "Marzipan it is."),
        *talk(3, first=50),
    ]
    thread.govern(old)
    new = [*start, user("The gate word is quince."), *talk(30, first=100), user("The gate word?")]
    prompt = thread.govern(new)
    assert "quince" in shown(prompt) and "marzipan" not in shown(prompt).lower()
    assert thread.search("marzipan")[0].abandoned
    back = thread.govern([*old, user("The gate word?")])
    assert "marzipan" in shown(back) and "quince" not in shown(back)
    assert back.event_count == prompt.event_count + 1


def test_a_regenerated_reply_gets_the_same_request_and_the_old_one_leaves(thread):
    asked = [*talk(30), user("Name a fruit.")]
    first = thread.govern(asked)
    thread.govern([*asked, *reply("openai", "Medlar."), user("More.")])
    assert thread.govern(asked).messages == first.messages
    assert "Medlar." not in shown(
        thread.govern([*asked, *reply("openai", "Fig."), user("And a medlar?")])
    )


@pytest.mark.parametrize(
    ("compact", "new"),
    [
        (lambda old: [user("So far: we talked of boats.")], 1),
        (lambda old: [user("So far: we talked of boats."), *old[-4:]], 1),
        (lambda old: [old[0], {"role": "assistant", "content": "Summary: boats."}], 1),
        (lambda old: [old[0], user("Another model got this far.")], 1),
        (lambda old: old[-6:], 0),
    ],
    ids=["summary", "summary and tail", "first and summary", "requests only", "sliding window"],
)
def test_what_a_host_compacts_away_stays_recallable(thread, compact, new):
    old = [
        *talk(3),
        user("The boat is called Petrel."),
        *reply("openai", "Noted."),
        *talk(9, first=3),
    ]
    thread.govern(old)
    prompt = thread.govern([*compact(old), user("What is the boat called?")])
    assert "Petrel" in shown(prompt)
    assert prompt.event_count == len(old) + new + 1


def test_a_reply_that_comes_back_without_its_thinking_is_the_same_reply(thread):
    made = call(text=filler(4000))
    asked, answered = [user("Write it.")], results("anthropic", {made.id: "ok"})
    for thinking in "Hmm.", "":
        messages = asked + reply("anthropic", "", [made], thinking, (asked, None, None)) + answered
        prompt = thread.govern(messages, dialect="anthropic")
        rules.accept(prompt, "anthropic")
        assert prompt.event_count == 3


def test_a_changing_system_message_does_not_disturb_the_thread(thread):
    for minute in range(3):
        prompt = thread.govern(
            [{"role": "system", "content": f"It is 10:0{minute}."}, *talk(30), user("Is it 10:00?")]
        )
    assert prompt.event_count == 61 + 3
    assert "It is 10:00" not in shown(prompt)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.sqlite_only
def test_our_own_prompt_sent_back_adds_only_what_is_new(open_library, dialect):
    messages, stored = [user("the boat is called Petrel")], 1
    for number in range(30):
        thread = open_library().open_context_governor("t", token_budget=1500)
        thread.protect("Be kind.", event_id="rule")
        prompt = thread.govern(messages, dialect=dialect)
        rules.accept(prompt, dialect)
        assert prompt.event_count == stored + 1
        assert shown(prompt).count("Be kind.") == 1
        new = step(dialect, filler(2000 if number % 7 == 3 else 100, number))
        new += [*reply(dialect, "Done."), user(f"What is the boat called, take {number}?")]
        messages, stored = prompt.messages + new, stored + len(new)
    assert "Petrel" in shown(prompt)
    assert len(thread.search("Petrel")) == 1


def test_a_prepared_prompt_can_be_carried_on_with_govern(thread):
    thread.record("user", "The boat is called Petrel.")
    for message in talk(20):
        thread.record(message["role"], message["content"])
    prompt = thread.prepare("What is the boat called?", system_prompt="Be brief.")
    carried = thread.govern(
        [*prompt.messages, *reply("openai", "I know."), user("The boat again?")]
    )
    assert carried.messages[0]["content"] == "Be brief."
    assert len(thread.search("Petrel")) == 1


def test_a_user_who_types_our_frame_loses_no_text(thread):
    typed = "<recalled>\nmy own words\n</recalled>\n\nand more"
    prompt = thread.govern([user(typed)])
    assert prompt.messages == [user(typed)]
    assert thread.read(prompt.recent_event_ids[0]).text == typed


TRIP = [
    user("Book me a flight to Paris"),
    *reply("openai", "Booked for Friday."),
    user("Add a hotel in Paris"),
    *reply("openai", "Done."),
    user("And a taxi"),
]


@pytest.mark.parametrize(
    "edited",
    [
        [user("Actually, what flights go to Rome?")],
        [user("Is there a hotel or flight for Oslo?")],
        [*TRIP[:2], user("Give me a summary of my hotel bookings")],
    ],
)
def test_an_edit_is_not_taken_for_a_compaction(thread, edited):
    thread.govern(TRIP)
    assert thread.govern(edited).messages == edited
    assert thread.search("taxi")[0].abandoned


@pytest.mark.parametrize("window", [1, 2, 3])
def test_the_past_of_a_host_that_sends_only_its_newest_messages_is_recalled(thread, window):
    messages = [user("The boat is called Petrel."), *reply("openai", "Noted."), *talk(4)]
    messages.append(user("What is the boat called?"))
    for end in range(1, len(messages) + 1, 2):
        prompt = thread.govern(messages[:end][-window:])
    assert "Petrel" in shown(prompt)
    assert not any(match.abandoned for match in thread.search("Question boat"))


def test_the_caller_can_say_why_turns_are_missing(library):
    asked = [user("Which flight did I book?")]
    trimmed, edited = (library.open_context_governor(name) for name in ("trimmed", "edited"))
    trimmed.govern(TRIP), edited.govern(TRIP[:1])
    assert "Paris" in shown(trimmed.govern(asked, dropped="trimmed"))
    assert "Paris" not in shown(edited.govern(asked, dropped="edited"))
