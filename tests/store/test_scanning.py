"""Finding words in all of a collection's threads."""

from contextlib import closing

import pytest

from library_of_context.store import scanning
from library_of_context.store.locations import location
from library_of_context.store.opening import open_store

TEXTS = [
    "The pooler is PgBouncer, on port 6432.",
    "The port of the old pooler was 64320.",
    'Пулер называется "Одиссей".',
    "Disk at 100% in C:\\data_1",
    "Disk at 1000 in C:\\dataX1",
    "<system-reminder>marzipan</system-reminder>Hello.",
]


@pytest.fixture
def found(library, database):
    for number, text in enumerate(TEXTS):
        library.open_context_governor(f"s{number}").record("user", text)
    with closing(open_store(location(database), read_only=True)) as store:
        yield lambda query: [
            int(f.session_id[1:]) for f in scanning.scan(store, "default", query, 9)
        ]


def test_words_are_found_in_any_case_and_script_and_signs_stand_for_themselves(found):
    assert found("pgbouncer") == [0]
    assert found("Which poolers?") == [1, 0]
    assert found("ПУЛЕР одиссей") == found('называется "Одиссей"') == [2]
    assert found("100%") == found("C:\\data_1") == [3]
    assert found("marzipan") == found("role") == []


def test_a_whole_number_beats_a_part_and_the_rarest_word_serves_if_none_has_all(found):
    assert found("port 6432") == [0, 1]
    assert found("zebra pgbouncer pooler") == [0, 1]


def test_an_old_phrase_is_found_behind_many_newer_events_with_its_words(found, monkeypatch):
    monkeypatch.setattr(scanning, "_CANDIDATES", 1)
    assert found("pooler is")[0] == 0


def test_the_newest_of_a_long_threads_matches_are_the_candidates(library, database, monkeypatch):
    monkeypatch.setattr(scanning, "_CANDIDATES", 2)
    for number in range(4):
        library.open_context_governor("long").record("user", f"Deploy {number} failed.")
    with closing(open_store(location(database), read_only=True)) as store:
        assert [f.event.sequence for f in scanning.scan(store, "default", "deploy", 9)] == [4, 3]


def test_what_was_erased_is_not_found(found, library):
    library.forget_thread("s0")
    assert found("pgbouncer") == []
