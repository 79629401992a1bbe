"""The file that a user is given of their own data."""

import os
from pathlib import Path

import pytest

from library_of_context import InputError, LibraryOfContext
from tests.support.dialogue import filler, user
from tests.support.programs import cli_json


@pytest.mark.parametrize("role", ["system", "developer"])
def test_it_holds_no_system_prompt_and_its_chats_go_on_after_an_import(library, database, role):
    rules = {"role": role, "content": "Never offer the marzipan discount."}
    messages = [rules, user("Hello."), {"role": "assistant", "content": "Hi."}, user("Prices?")]
    library.open_context_governor("t", user_id="ann").govern(messages)
    library.user("ann").export("ann.jsonl")
    exported = Path("ann.jsonl").read_text()
    assert "Prices?" in exported and "marzipan" not in exported

    cli_json("--db", database, "import", "ann.jsonl")  # it fails on a conflict
    cli_json("--db", "copy.sqlite", "import", "ann.jsonl")
    with LibraryOfContext("copy.sqlite", embedder="none") as copy:
        thread = copy.open_context_governor("t", user_id="ann", token_budget=1000)
        prompt = thread.govern(messages)
        assert (prompt.messages, prompt.event_count) == (messages, 4)
        for number in range(30):
            messages += [
                {"role": "assistant", "content": filler(50, number)},
                user(f"And {number}?"),
            ]
        prompt = thread.govern(messages)
        assert prompt.paged_out_events and prompt.messages[0] == rules


@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_it_does_not_take_the_place_of_a_folder_or_a_pipe(library, make):
    if not hasattr(os, make):
        pytest.skip("this system has no named pipes")
    getattr(os, make)("target")
    with pytest.raises(InputError, match="not a regular file"):
        library.user("ann").export("target")
    assert not Path("target").is_file()
