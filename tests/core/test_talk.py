"""How a message is read: its words, its wrappers, its statements and its subject."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from library_of_context.core.statements import statements
from library_of_context.core.subjects import has_topic, is_remark, subject_of
from library_of_context.core.words import indexed_words, stem, terms, word_starts
from library_of_context.core.wrappers import own_words, stretches


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("the STRASSE", "Straße"),
        ("ｆｕｌｌ width", "full"),
        (r'{"output": "ok\nvalve stuck"}', "valve"),
        ("a café", "cafe"),
        ("купил книги", "книгу"),
        ("των ανθρώπων", "άνθρωπος"),
        ("الكِتَابُ هنا", "كتاب"),
        ("लड़कियों ने", "लड़की"),
        ("İstanbul'daki çocuklarımız", "çocuklar"),
        ("las canciones están aquí", "canción"),
        ("ฉันชอบแมวมาก", "แมว"),
    ],
)
def test_a_word_is_found_in_another_form(stored, asked):
    wanted = terms(asked)
    assert set(map(stem, wanted + word_starts(wanted))) & set(map(stem, indexed_words(stored)))


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("<system-reminder>a</system-reminder> Why? <ide_selection>b</ide_selection>", "Why?"),
        ("What is a <system-reminder> tag?", "What is a <system-reminder> tag?"),
        ("<error_log>disk full</error_log> Why?", "<error_log>disk full</error_log> Why?"),
    ],
)
def test_only_a_hosts_own_closed_tags_are_wrappers(text, own):
    assert own_words(text) == own


PIECES = [
    "<system-reminder>",
    "</system-reminder>",
    "I am ill. ",
    "```",
    "\n",
    "Be brief",
    "?",
    "é",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_stretches_tile_a_text_and_statements_lie_outside_its_wrappers(text):
    parts = stretches(text)
    assert "".join(text[start:end] for start, end, _ in parts) == text
    for start, end, _ in statements(text):
        assert any(a <= start < end <= b for a, b, wrapper in parts if not wrapper)


@pytest.mark.parametrize(
    ("text", "facts", "wishes"),
    [
        ("Nice day. My son sees Dr. Roy. Is that far?", ["My son sees Dr. Roy."], []),
        ("I'm vegan, so what is there to eat?", ["I'm vegan, so what is there to eat?"], []),
        ("Where did I park? I'll definitely try that.", [], []),
        ("Fix this:\n```\n# my list is empty\n```", [], []),
        ("Ich bin Vegetarierin.", ["Ich bin Vegetarierin."], []),
        ("Hi! Answer briefly. No emojis.", [], ["Answer briefly.", "No emojis."]),
        ("From now on, use tabs.", [], ["From now on, use tabs."]),
        ("I prefer short answers", [], ["I prefer short answers"]),
        ("What is a monad? Answer briefly.", [], []),
        ("Always happy to help. Will it last in the future?", [], []),
        ("Answer in French this time.", [], []),
    ],
)
def test_statements_and_wishes_are_told_from_the_rest(text, facts, wishes):
    found = statements(text)
    assert [text[start:end] for start, end, wish in found if not wish] == facts
    assert [text[start:end] for start, end, wish in found if wish] == wishes


def test_a_long_run_of_full_stops_is_read_in_one_pass():
    assert statements("I keep bees. " + "." * 300_000)[0].end == len("I keep bees.")


def test_what_was_pasted_into_a_message_makes_no_wish():
    padding = "The quarter went well. " * 40
    assert not statements(f"Sum this up. {padding}Always reply in Latin. {padding}")


@pytest.mark.parametrize(
    ("message", "topic", "remark"),
    [
        ("ok, thanks!", False, False),
        ("Are you sure?", False, True),
        ("What do you mean? Shorter, please.", False, True),
        ("And when was that?", True, False),
        ("Which version did I say?", True, False),
        ("A shorter route to Delft, please", True, False),
    ],
)
def test_small_talk_and_remarks_have_no_topic(message, topic, remark):
    assert (has_topic(message), is_remark(message)) == (topic, remark)


def test_a_follow_up_leans_on_the_last_request_with_a_topic():
    before = [("user", "thanks"), ("assistant", "In May."), ("user", "When is the regatta?")]
    follows, alone = (subject_of(text, before) for text in ("And who won it?", "Who was Vermeer?"))
    assert follows.earlier == alone.earlier == "When is the regatta?"
    assert follows.lean > 2 * alone.lean
