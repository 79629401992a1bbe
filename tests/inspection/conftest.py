import pytest

from library_of_context import LibraryOfContext
from tests.support.dialogue import filler
from tests.support.inspection import MARKUP, BilledThread, report_of
from tests.support.threads import chatter, small


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Request 1 is told of the kiln, 2 has lost it, 3 recalls it, and 4 carries that over."""
    database = tmp_path_factory.mktemp("page") / "library.sqlite"
    with LibraryOfContext(database, embedder="none") as library:
        library.open_context_governor(MARKUP, user_id="ann").record("user", "Our kiln is blue.")
        library.user("ann").remember("Likes tea.", key="drink")
        thread = small(library, user_id="ann")
        thread.prepare(f"The kiln fires at 1240 degrees. {MARKUP}")
        chatter(thread, 70)
        thread.prepare("Thanks!")
        thread.prepare("How hot is our kiln?")
        thread.commit("A secret.", event_id="secret")
        thread.prepare("Thanks!")
        thread.record(
            "tool", " ".join(f"{filler(3000, 1)}zebra crossing {filler(3000, 2)}".split())
        )
        thread.build_prompt()
        thread.forget("secret")
        return report_of(library, database)


@pytest.fixture(scope="session")
def billed(tmp_path_factory):
    """A report and the provider's bill. One cut is for the budget, and one follows a pause."""
    database = tmp_path_factory.mktemp("bill") / "library.sqlite"
    with (
        LibraryOfContext(database, embedder="none") as library,
        pytest.MonkeyPatch.context() as patch,
    ):
        BilledThread(library, patch, "another").step(100)
        thread = BilledThread(library, patch, token_budget=30_000)
        thread.step(6000, command="cat huge.log")
        while not thread.step(400).account["cut"]:
            pass
        for _ in range(3):
            thread.step(400)
        thread.step(26_000, pause=600)
        patch.undo()
        return report_of(library, database), thread.bill
