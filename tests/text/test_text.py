import json

from hypothesis import given
from hypothesis import strategies as st

from library_of_context.model.plain import mended_json, plain
from library_of_context.paging.markers import kept_lines
from library_of_context.recall.passages import passages
from library_of_context.text.chapters import Section, chapters
from library_of_context.text.excerpts import choose_ranges
from tests.support.rules import tokens

PIECES = st.sampled_from(
    ["word ", "\n", "\n\n", "\t", ". ", "x" * 90, "仓库。", "🦉", " " * 40, "ValueError: no\n"]
)
TEXTS = st.lists(PIECES, min_size=1, max_size=300).map("".join)


@given(text=TEXTS, size=st.integers(8, 200), overlap=st.floats(0, 0.95))
def test_chapters_fit_and_hold_the_whole_text_in_order(text, size, overlap):
    found = [each for each, _ in chapters([Section(text)], size, int(overlap * size), tokens)]
    assert all(tokens(chapter) <= size and chapter in text for chapter in found)
    remaining = iter("".join(found))
    assert all(character in remaining for character in "".join(text.split()))


@given(text=TEXTS)
def test_passages_tile_a_text(text):
    assert "".join(text[start:end] for start, end in passages(text)) == text


@given(text=TEXTS, size=st.integers(40, 400))
def test_an_excerpt_fits_and_keeps_both_ends(text, size):
    text = f"A{text}{'filler ' * 400}Z"
    shown = "\n".join(
        kept_lines(text, choose_ranges(text, size, ["word"], tokens), unnumbered=False)
    )
    assert tokens(shown) <= size
    assert size < 80 or (shown[0], shown[-1]) == ("A", "Z")


@given(st.lists(st.sampled_from(["\ud83e", "\udd89", "\\", "ud83e", "a"])).map("".join))
def test_both_ways_of_mending_surrogates_agree(text):
    assert json.loads(mended_json(json.dumps(text).encode())) == plain(text)
