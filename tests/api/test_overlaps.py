"""Turns, erasures and moves in any order lose nothing, bring nothing back and leak nothing."""

from functools import partial

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from bench.overlaps.machine import Overlaps, Place
from bench.overlaps.running import STEPS_A_RUN
from library_of_context import LibraryOfContext
from tests.support.programs import stored_bytes


def test_every_promise_holds(library, database, tmp_path):
    runs = settings(
        max_examples=settings.default.max_examples // 8, stateful_step_count=STEPS_A_RUN
    )
    with LibraryOfContext(other := tmp_path / "other.sqlite", embedder="none") as second:
        places = [
            Place(str(database), library, partial(stored_bytes, database)),
            Place(str(other), second, partial(stored_bytes, other)),
        ]
        run_state_machine_as_test(lambda: Overlaps(places, tmp_path), settings=runs)
