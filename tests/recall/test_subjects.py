"""How a message is read: its words, its wrappers and its subject."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from library_of_context.hosts.wrappers import own_words, split_at_wrappers
from library_of_context.recall.subjects import has_topic, is_remark, subject_of
from library_of_context.text.words import indexed_words, stem, terms, word_starts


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
def test_wrappers_and_own_words_tile_a_text(text):
    parts = split_at_wrappers(text)
    assert "".join(text[start:end] for start, end, _ in parts) == text


@pytest.mark.parametrize(
    ("message", "topic", "remark"),
    [
        ("ok, thanks!", False, False),
        ("Are you sure?", False, True),
        ("What do you mean? Shorter, please.", False, True),
        ("And when was that?", True, False),
        ("which version", True, False),
        ("Tell me about Nice", True, False),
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
