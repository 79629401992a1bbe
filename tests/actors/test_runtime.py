import asyncio
import logging
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pykka
import pytest

from library_of_context import BudgetError, BusyError, LibraryError, RuntimeSettings, ThreadKey
from library_of_context.store.opening import open_store
from tests.support.embedders import Words
from tests.support.programs import eventually
from tests.support.threads import chatter, ids, shown, small


def ours():
    return [
        thread for thread in threading.enumerate() if thread.name.startswith("library-of-context")
    ]


@pytest.mark.parametrize(
    "kind",
    [
        "Writer",
        "Indexer",
        "EmbedWorker",
        "EmbedderPool",
        "Session",
        "Shelves",
        "Documents",
        "Scheduler",
    ],
)
def test_service_returns_after_the_death_of_any_actor(open_library, kind):
    thread = small(library := open_library(Words()))
    desk = library.open_reading_desk()

    def use(word):
        desk.start_periodic("watcher", word, interval_seconds=0.05)
        library.shelve(f"About {word}.", book_id=word)
        eventually(lambda: word in ids(desk.current_books(session_id="watcher").hits))
        desk.stop_periodic("watcher")
        assert f"About {word}." in shown(thread.prepare(f"What of {word}?"))
        assert thread.flush(timeout=60)

    use("kilns")
    victims = pykka.ActorRegistry.get_by_class_name(kind)
    assert victims
    for victim in victims:
        victim.stop(timeout=60)
    use("glazes")
    assert thread.status()["watermarks"]["indexed_through"] == 2


@pytest.mark.parametrize("error", [SystemExit, ZeroDivisionError])
def test_a_failure_in_one_call_spares_all_other_actors_and_logs_no_text(library, caplog, error):
    class Bystander(pykka.ThreadingActor):
        use_daemon_thread = True

    def tokenizer(text):
        raise error(text)

    bystander = Bystander.start()
    with caplog.at_level(logging.DEBUG), pytest.raises(LibraryError, match=error.__name__):
        small(library, tokenizer=tokenizer).commit("private words")
    assert small(library).commit("Hello.").sequence == 1
    assert "actor_failed" in caplog.text and "private" not in caplog.text
    assert bystander.stop()


def test_overload_is_refused_and_a_stuck_thread_starves_no_other(open_library):
    gate = threading.Event()
    library = open_library(
        runtime_settings=RuntimeSettings(max_waiting_requests=4, max_active_threads=2)
    )
    stuck, second = (
        small(library, name, tokenizer=lambda t: gate.wait(60) and len(t)) for name in "ab"
    )

    async def crowd():
        waiting = [asyncio.create_task(stuck.acommit("One."))]
        await asyncio.sleep(0)
        await small(library, "free").acommit("Served.")
        waiting.append(asyncio.create_task(second.acommit("One.")))
        await asyncio.sleep(0)
        with pytest.raises(BusyError, match="max_active_threads"):
            await small(library, "third").acommit("Refused.")
        waiting += [asyncio.create_task(stuck.acommit(text)) for text in ("Two.", "Three.")]
        await asyncio.sleep(0)
        with pytest.raises(BusyError, match="waiting"):
            await stuck.acommit("Refused.")
        gate.set()
        return [event.sequence for event in await asyncio.gather(*waiting)]

    assert asyncio.run(crowd()) == [1, 1, 2, 3]


def test_every_wait_has_a_deadline(open_library):
    gate = threading.Event()
    library = open_library(runtime_settings=RuntimeSettings(request_timeout_seconds=0.5))
    with pytest.raises(TimeoutError, match="same id"):
        small(library, tokenizer=lambda t: gate.wait(60) and len(t)).commit("Late.")
    gate.set()


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"runtime_settings": RuntimeSettings(thread_idle_ttl_seconds=0.05)}, 0),
        ({"ram_bytes": 1}, 1),
    ],
    ids=["idle", "memory"],
)
def test_threads_are_retired_and_wake_with_all_they_had(open_library, options, left):
    library = open_library(**options)
    for name in "abc":
        small(library, name).record("user", f"The kiln of {name} is hot.")
        chatter(small(library, name), 30)
    eventually(lambda: library.stats()["runtime"]["live_threads"] == left)
    assert "kiln of a" in shown(small(library, "a").prepare("The kiln?"))


def test_many_short_threads_stay_under_the_cap_and_the_wal_shrinks(open_library, database):
    library = open_library(runtime_settings=RuntimeSettings(max_active_threads=8))
    for number in range(200):
        small(library, f"t{number}").prepare("Hello.")
    assert library.stats()["runtime"]["live_threads"] == 8
    eventually(lambda: len(ours()) < 16)
    eventually(lambda: database.with_name(f"{database.name}-wal").stat().st_size == 0)


def test_close_finishes_what_was_admitted_and_leaves_no_thread(open_library):
    thread = small(library := open_library(Words()))

    async def write_and_close():
        writes = [asyncio.create_task(thread.acommit(f"Number {n}.")) for n in range(50)]
        await asyncio.sleep(0)
        library.close()
        await asyncio.gather(*writes)

    library.open_reading_desk().start_periodic("s", "kiln", interval_seconds=0.01)
    asyncio.run(write_and_close())
    assert not ours()
    assert small(open_library()).build_prompt().event_count == 50


def test_a_prompt_is_recorded_though_no_write_follows(library, database):
    small(library).prepare("Hello.")

    with closing(open_store(database, read_only=True)) as store:
        eventually(lambda: len(store.requests(ThreadKey("default", "thread"))) == 1)


def test_a_retired_threads_desk_keeps_its_pins_exclusions_and_budget(open_library):
    library = open_library(runtime_settings=RuntimeSettings(thread_idle_ttl_seconds=0.05))
    for name in "allergy", "old-menu", "new-menu":
        library.shelve(f"About the {name}.", book_id=name)
    desk = library.open_reading_desk()
    options = {"pinned_record_ids": ["allergy"], "exclude_record_ids": ["old-menu"]}
    desk.start_periodic("s", "menu", interval_seconds=999, token_budget=300, **options)
    eventually(lambda: not library.stats()["runtime"]["live_threads"])
    laid = desk.change_subject("dessert menu", session_id="s")
    assert (ids(laid.hits), laid.token_budget) == (["allergy", "new-menu"], 300)


def test_a_request_that_cannot_be_built_stores_nothing(library):
    thread = library.open_context_governor("t", token_budget=512)
    calls = [
        {"type": "function_call", "call_id": f"c{n}", "name": "f", "arguments": "{}"}
        for n in range(80)
    ]
    outputs = [
        {"type": "function_call_output", "call_id": f"c{n}", "output": "kiln"} for n in range(80)
    ]
    with pytest.raises(BudgetError):
        thread.govern([{"role": "user", "content": "Go."}, *calls, *outputs], dialect="responses")
    assert not thread.search("kiln") and thread.commit("Hello.").sequence == 1


UNDER_A_CAP = """
import resource, sys, threading
import psutil, pykka
from library_of_context import BusyError, LibraryOfContext

def cap(stacks):
    limit = psutil.Process().memory_info().vms + int(stacks * threading.stack_size(2**30))
    resource.setrlimit(resource.RLIMIT_AS, (limit, -1))

def record(name):
    try:
        return bool(library.open_context_governor(name).record("user", "Hello."))
    except BusyError:
        return False

with LibraryOfContext(sys.argv[1], embedder="none") as library:
    assert record("first") and library.open_context_governor("first").flush(timeout=60)
    threading.stack_size(2**30)
    cap(0.5)
    assert not record("with no room")
    cap(6.5)
    assert sum(record(f"chat {n}") for n in range(30)) >= 25
    assert library.shelve("Another kind of actor gets room too.")
assert not pykka.ActorRegistry.get_all()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_when_no_thread_can_start_idle_ones_make_room_or_the_answer_is_busy(tmp_path):
    subprocess.run([sys.executable, "-c", UNDER_A_CAP, tmp_path / "db"], check=True, timeout=120)


_INTERRUPTED = """
import random, signal, sys
from library_of_context import LibraryOfContext, RuntimeSettings

random.seed(0)
signal.signal(signal.SIGALRM, signal.default_int_handler)
settings = RuntimeSettings(request_timeout_seconds=20)
with LibraryOfContext(sys.argv[1], embedder="none", runtime_settings=settings) as library:
    library.open_context_governor("t", user_id="u").commit("Hello.")
    # msgspec can swallow an interrupt while it first reads a type, and the loop would never end.
    library.open_context_governor("t", user_id="u").events()
    for _ in range(3000):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
            while True:
                library.open_context_governor("t", user_id="u").events()
        except KeyboardInterrupt:
            pass
    assert len(library.open_context_governor("t", user_id="u").events()) == 1
    assert library.forget_thread("t")
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_an_interrupt_at_any_moment_leaves_the_thread_in_service(database):
    subprocess.run([sys.executable, "-c", _INTERRUPTED, database], check=True, timeout=60)
