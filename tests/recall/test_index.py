from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from library_of_context.model.corpus import Text
from library_of_context.recall.index import Index
from library_of_context.recall.matches import Matches, Query
from library_of_context.recall.narrowing import LARGE
from library_of_context.recall.postings import Postings, Run, codes_of
from library_of_context.recall.ranking import best, recollect
from library_of_context.recall.signals import Shortlist
from library_of_context.recall.subjects import stated
from library_of_context.recall.vector_index import VectorIndex, quantised

ROLES = "user", "assistant"
SYNTAX = st.sampled_from(
    [*"\"'()*:^+-{}.,/_\0\n ", "AND", "NOT", "NEAR(", "may 31", "2024-13-45", "仓", "ि"]
)
SUBJECTS = st.lists(SYNTAX | st.text(max_size=8), max_size=12).map("".join)


def matching(index, text, vector=None):
    return Matches(index, Query(stated(text), 0.0, 0, vector), np.ones(len(index), bool))


@given(subject=SUBJECTS, stored=SUBJECTS)
def test_any_query_runs_and_any_stored_word_is_found(subject, stored):
    index = Index(of_books=False)
    index.add(
        [Text(1, f"{stored} anchor", 0, 0.5, 0.0), Text(2, f"other {subject}", 19_000, 0.5, 0.0)]
    )
    matches = matching(index, f"anchor {subject}")
    assert 1 in [hit.ref.key for hit in best(matches, 5, relevant_only=False)]
    assert all(0 <= hit.scores.total <= 1 for hit in recollect(matches, 500))


def test_a_large_index_finds_the_nearest_vectors_also_under_a_filter():
    vectors = np.random.default_rng(0).normal(size=(20_000, 96))
    query = vectors[[7, 4242, 19_999]].sum(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    query = (query / np.linalg.norm(query)).astype(np.float32)
    index = VectorIndex(96)
    index.add(quantised(vectors))
    assert set(index.nearest(query, np.array([], int), 1024)) >= {7, 4242, 19_999}
    few = np.arange(20_000) % 100 == 1
    found = index.nearest(query, (~few).nonzero()[0], 1024)
    assert set(found) == set(few.nonzero()[0])
    assert np.allclose(index.compare(query, found)[0], vectors[found] @ query, atol=0.01)


@pytest.fixture(scope="module")
def long_talk():
    """Filler, with one exchange about a kiln, and one passage that is close in meaning alone."""
    size, chance = LARGE + 500, np.random.default_rng(0)
    said = [f"filler number{n % 700} and word{n % 31}" for n in range(size)]
    said[100:102] = "How hot does the kiln get?", "About 1240 degrees."
    said[5000] = "<system-reminder>Be good.</system-reminder>I fire pots."
    vectors = chance.normal(size=(size, 384))
    query = vectors[5000] + vectors[100]
    texts = [Text(n, t, n // 50, 0.5, 0.0, ROLES[n % 2 == 0]) for n, t in enumerate(said, 1)]
    stored = [(n, vector.tobytes()) for n, vector in enumerate(quantised(vectors), 1)]
    return texts, stored, np.float32(query / np.linalg.norm(query))


def indexed(texts, stored):
    index = Index(of_books=False, model=1)
    for start in range(0, len(texts), 1000):
        some = slice(start, start + 1000)
        index.add_segment(Index(of_books=False, model=1).seal(texts[some], stored[some], 384))
    return index


def test_a_large_index_is_narrowed_to_the_best_and_their_neighbours(long_talk, monkeypatch):
    texts, stored, vector = long_talk
    index = indexed(texts, stored)

    def found(text, hidden=()):
        query = Query(stated(text), 0.0, 60, vector)
        matches = Matches(index, query, ~index.mask(hidden))
        recalled = [hit.ref for hit in recollect(matches, 500, asked_for=True)]
        return [hit.ref for hit in best(matches, 2, relevant_only=True)], recalled

    questions = [("kiln",), ("kiln", [101]), ("word7 number5 yesterday",), ("unheard",)]
    narrowed = [found(*question) for question in questions]
    assert {ref.key for ref in narrowed[0][0]} == {101, 5001}
    assert {ref.key for ref in narrowed[0][1][:6]} >= {101, 102, 5001}
    assert 101 not in {ref.key for refs in narrowed[1] for ref in refs}
    monkeypatch.setattr("library_of_context.recall.narrowing.LARGE", len(index))
    assert [best for best, _ in narrowed] == [found(*question)[0] for question in questions]


def test_an_index_with_signs_alone_is_far_smaller_and_finds_the_same(long_talk):
    texts, stored, vector = long_talk
    index = indexed(texts[:6000], stored[:6000])
    exact, size = matching(index, "kiln", vector).cosines, index.held_bytes
    index.keep_signs_only()
    assert index.held_bytes < size / 3
    index.add(texts[6000:])
    index.add_vectors(stored[6000:], 384)
    matches = matching(index, "kiln", vector)
    assert {hit.ref.key for hit in best(matches, 2, relevant_only=True)} == {101, 5001}
    errors = matches.cosines.plain[: len(exact.plain)] - exact.plain
    assert errors.std() < 0.04 and abs(errors[100]) < 0.1


@given(st.lists(st.integers(0, 40), min_size=1, max_size=30), st.integers(0, 30))
def test_a_word_is_found_however_the_runs_were_merged(lengths, searched_after):
    postings, rows = Postings(), 0
    with mock.patch("library_of_context.recall.postings._FULL_RUN", 32):
        for number, length in enumerate(lengths):
            postings.add(
                rows, Run.of([codes_of(f"all n{n % 7}") for n in range(rows, rows + length)])
            )
            rows += length
            if number >= searched_after:
                postings.rows(["all"])
        found = [some.tolist() for some in postings.rows(["n3", "none", "all"]).by_term()]
    assert found == [[*range(3, rows, 7)], [], [*range(rows)]]


def test_the_segments_of_a_waking_index_are_merged_however_short_the_last_run_is():
    postings, first_row = Postings(), 0
    for length in 100, 100, 100, 100, 1:
        postings.add(first_row, Run.of([codes_of("all")] * length))
        first_row += length
    assert len(postings.rows(["all"]).rows) == first_row
    assert len(postings._runs()) == 1


def talk(*said):
    """Its turns alternate, and the user's is the first."""
    index, roles = Index(of_books=False), ("user", "assistant")
    index.add([Text(n, text, 0, 0.5, 0.0, roles[n % 2]) for n, text in enumerate(said)])
    return index


def test_a_short_reply_ranks_by_the_question_before_it():
    index = talk(*["Nice day."] * 20, "Which glaze is that?", "Celadon.", *["Nice day."] * 20)
    first, *next_two = Shortlist(matching(index, "glaze"), 20).ranked(0)[:3]
    assert first == 20 and 21 in next_two


@pytest.mark.parametrize("side", [0, 1])
def test_of_two_equal_matches_the_one_by_the_speaker_in_question_is_first(side):
    said = ["Nice day."] * 80
    said[side : side + 20 : 2] = ["Ana here."] * 10
    said[40] = said[61] = "The kiln is hot."
    assert Shortlist(matching(talk(*said), "Ana kiln"), 9).ranked(0)[0] == (40, 61)[side]


@given(
    st.lists(st.lists(st.sampled_from(["kilns", "glaze", "net/io.py", "", "é"])), min_size=1),
    st.integers(1, 5),
)
def test_an_index_of_segments_answers_as_one_of_texts(said, size):
    texts = [Text(key, " ".join(words), 0, 0.5, 0.0) for key, words in enumerate(said, 1)]
    vectors = [
        (t.key, np.int8([1, t.key % 99, len(t.text) % 99]).tobytes()) for t in texts if t.key % 3
    ]
    whole, woken = Index(of_books=True, model=1), Index(of_books=True, model=1)
    whole.add(texts)
    whole.add_vectors(vectors, 3)
    for start in range(0, len(texts), size):
        woken.add_segment(Index(of_books=True, model=1).seal(texts[start:][:size], vectors, 3))
    first, second = (
        best(matching(index, "kiln io.py e", np.float32([0.6, 0.8, 0])), 99, relevant_only=False)
        for index in (whole, woken)
    )
    assert first == second
    by_words = {hit.ref.key for hit in first if hit.scores.lexical}
    assert by_words == {key for key, words in enumerate(said, 1) if set(words) - {"", "glaze"}}


def test_of_an_event_with_several_stored_vectors_only_the_first_is_used():
    index = Index(of_books=False, model=1)
    index.add([Text(key, "I keep bees.", 0, 0.5, 0.0, "user") for key in (1, 2)])
    index.add_vectors([(1, bytes([9, 0, 0, 9, 0, 9])), (2, bytes([0, 9]))], 2)
    assert matching(index, "hives", np.float32([1, 0])).cosines.plain.round().tolist() == [1, 0]
