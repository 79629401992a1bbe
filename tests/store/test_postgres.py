"""What only a server brings: its errors, its restarts, a network, and writers that overlap."""

import multiprocessing
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from bench.crashes import crash
from bench.ledger import FAULTS, Hashed
from bench.servers import Bouncer, Relay, free_port, through
from library_of_context import LibraryOfContext
from library_of_context.model.errors import DeadlineError, InputError, StaleError, StorageError
from library_of_context.model.values import ThreadKey
from library_of_context.store import writes
from library_of_context.store.locations import location, server
from library_of_context.store.opening import open_store
from library_of_context.store.postgres import connections
from library_of_context.store.values import Cursor
from tests.store.test_conformance import (
    AWKWARD,
    KEY,
    OTHER,
    THREAD,
    USER,
    adopt,
    append,
    book,
    commit,
    event,
    finish,
    head,
    lease,
    shelve,
    texts,
)
from tests.support.programs import PATIENCE

CONNECTIONS = "library_of_context.store.postgres.connections"


def opened(url):
    return closing(open_store(location(url)))


def name_of(url):
    return url.rpartition("/")[2]


def refusal(url, kind=StorageError):
    """All that a traceback would print."""
    with pytest.raises(kind) as caught:
        LibraryOfContext(database_url=url, embedder="none")
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("postgres://ann:hunter2@db:5432/chat", "postgresql://ann@db:5432/chat"),
        ("postgresql+psycopg://ann:hun?ter2@[::1],db/chat", "postgresql://ann@[::1],db/chat"),
        ("postgresql:///chat?host=/run&password=hunter2", "postgresql:///chat?host=/run"),
        ("postgresql://db/chat?ssl%70assword=hunter2", "postgresql://db/chat"),
    ],
)
def test_a_server_is_named_without_its_password(url, name):
    assert str(location(url)) == name and "ter2" not in repr(location(url))
    assert "ter2" in server(url).url


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hun@ter2@127.0.0.1/chat",
        "postgresql://ann:hun/ter2@127.0.0.1/chat",
        "postgresql://ann:12/ter2@127.0.0.1/chat",
        "postgresql://127.0.0.1/chat?password=hun&ter2",
        "postgresql:/ann:hunter2@127.0.0.1/chat",
        "mysql://ann:hunter2@127.0.0.1/chat",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_what_is_nearly_a_url_is_refused_unquoted_and_makes_no_file(url, tmp_path):
    with pytest.raises(InputError, match="has the form") as caught:
        LibraryOfContext(url)
    assert "ter2" not in str(caught.value) and not list(tmp_path.iterdir())


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['psycopg'] = None\n"
        "from library_of_context.cli.commands import main; main()"
    )
    command = [sys.executable, "-c", script, "--db", "postgresql://127.0.0.1/chat", "stats"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "`postgres` extra" in done.stderr


def test_each_failure_to_open_says_its_cause_and_not_the_password(postgres, postgres_url):
    secret = postgres.password
    causes = {
        "Connection refused": refusal(through(free_port(), postgres_url)),
        "password authentication failed": refusal(postgres_url.replace(secret, f"{secret}x")),
        "does not exist": refusal(f"{postgres_url}_other"),
        "percent-encoded": refusal(postgres_url.replace(secret, f"{secret}%zz"), InputError),
        "Grant the role CREATE": refusal(postgres.new_database("OWNER postgres")),
    }
    for cause, said in causes.items():
        assert cause in said and secret not in said


def test_a_newer_or_foreign_schema_is_left_alone(postgres, postgres_url):
    def as_owner(statement):
        postgres.as_admin(f"SET ROLE app; {statement}", name_of(postgres_url))

    as_owner("CREATE SCHEMA library_of_context; CREATE TABLE library_of_context.theirs ()")
    assert "belongs to another program" in refusal(postgres_url)
    as_owner("DROP TABLE library_of_context.theirs")
    open_store(location(postgres_url)).close()
    as_owner("UPDATE library_of_context.format SET version = 99")
    assert "has format 99" in refusal(postgres_url)


def test_many_that_start_at_once_make_one_schema_and_nothing_outside_it(postgres, pgbouncer_url):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: open_store(location(pgbouncer_url)).close(), range(8)))
    first_columns = postgres.as_admin(
        """SELECT relname::text, relnamespace::regnamespace::text, attname::text FROM pg_class
        JOIN pg_index ON indrelid = pg_class.oid AND indisprimary
        JOIN pg_attribute ON attrelid = pg_class.oid AND attnum = indkey[0]
        WHERE relowner = 'app'::regrole AND relkind = 'r'""",
        name_of(pgbouncer_url),
    )
    assert {schema for _, schema, _ in first_columns} == {"library_of_context"}
    assert {table for table, _, key in first_columns if key != "collection"} == {
        "models",
        "receipts",
    }


def test_any_text_comes_back_whatever_the_database_was_made_with(postgres):
    url = postgres.new_database("OWNER app ENCODING LATIN1 TEMPLATE template0")
    for setting in "default_transaction_isolation = serializable", "extra_float_digits = -3":
        postgres.as_admin(f"ALTER DATABASE {name_of(url)} SET {setting}")
    longest = "".join(chr(0x20000 + n * 7919 % 40000) for n in range(512))  # it does not compress
    with LibraryOfContext(database_url=url, namespace=longest, embedder="none") as library:
        thread = library.open_context_governor(longest)
        thread.record("user", AWKWARD, event_id=longest, metadata={AWKWARD: AWKWARD})
        given = library.shelve(AWKWARD, book_id=longest, source=AWKWARD, importance=1 / 3)
    with LibraryOfContext(database_url=url, namespace=longest, embedder="none") as library:
        assert library.open_context_governor(longest).read(longest).text == AWKWARD
        assert library.get(longest) == given


@pytest.fixture
def relay(postgres, monkeypatch):
    """A larger pool opens spare connections in the background, whose round trips would count."""
    monkeypatch.setattr(f"{CONNECTIONS}.MOST_CONNECTIONS", 1)
    return Relay(postgres.port)


@pytest.mark.parametrize("side", ["request", "answer"])
def test_a_commit_cut_at_any_round_trip_is_stored_once(relay, postgres_url, side, caplog):
    with relay.to(postgres_url) as url, opened(url) as store:
        append(store, "0")
        for trip in range(2):  # the one with the statements, and the one with COMMIT
            number = head(store).length
            for write in (
                writes.ChangeThread(KEY, number, (event(number + 1, str(number)),)),
                writes.RecordRequest(KEY, 0, 7, b"record"),
            ):
                relay.cut_at = side, relay.round_trips + trip
                commit(store, write)
                assert relay.cut_at is None
        relay.cut_at = side, relay.round_trips
        assert (texts(store, THREAD), len(store.requests(KEY))) == (["0", "1", "2"], 2)
    assert not [record.msg for record in caplog.records if record.name.startswith("psycopg")]


def test_a_commit_that_cannot_be_settled_says_so(relay, postgres_url, monkeypatch):
    monkeypatch.setattr(f"{CONNECTIONS}.OUTAGE_SECONDS", 0)
    with relay.to(postgres_url) as url:
        store = open_store(location(url))
        append(store, "first")
    relay.cut_at = "answer", relay.round_trips + 1  # and the relay takes no new connections
    with closing(store):
        with pytest.raises(DeadlineError, match="may have been stored"):
            commit(store, writes.ChangeThread(KEY, 1, (event(2),)))
        with pytest.raises(StorageError, match="Cannot reach"):
            head(store)


def test_a_library_carries_on_after_a_restart(postgres, postgres_url):
    with LibraryOfContext(database_url=postgres_url, embedder=Hashed()) as library:
        thread = library.open_context_governor("chat")
        thread.prepare("Before.")
        postgres.stop()
        with ThreadPoolExecutor(1) as pool:
            during = pool.submit(thread.commit, "During.")
            postgres.start()
            assert during.result().sequence == 2
        said = [message["content"] for message in thread.prepare("After.").messages]
        assert said[-3:] == ["Before.", "During.", "After."] and thread.flush()


def test_a_dead_socket_that_libpq_has_not_noticed_is_a_lost_connection(postgres_url):
    used = []

    def work(connection):
        used.append(connection)
        if len(used) == 1:  # as psycopg's wait does when a poll reports only an error
            raise psycopg.OperationalError("connection socket closed")
        return connection.execute("SELECT 1").fetchone()

    with closing(connections.Connections(location(postgres_url))) as pool:
        assert pool.persisting(work) == (1,)
    assert used[0] is not used[1]


def test_a_session_drops_what_a_restored_database_no_longer_has(postgres, postgres_url):
    with LibraryOfContext(database_url=postgres_url, embedder="none") as library:
        thread = library.open_context_governor("chat")
        thread.record("user", "Lost in the restore.")
        assert thread.flush()
        empty = "TRUNCATE library_of_context.corpora, library_of_context.events"
        postgres.as_admin(empty, name_of(postgres_url))
        assert [message["content"] for message in thread.prepare("New.").messages] == ["New."]


def test_a_pooler_with_no_server_behind_it_is_not_waited_for(postgres, pgbouncer, postgres_url):
    with Bouncer(postgres) as own:  # the shared one would go on refusing for a moment
        postgres.stop()
        try:
            assert "Cannot reach" in refusal(f"{through(own.port, postgres_url)}?connect_timeout=1")
        finally:
            postgres.start()


@pytest.mark.heavy
def test_kills_of_workers_and_of_the_server_lose_nothing(postgres, postgres_url):
    counts = crash(postgres_url, kills=5, server=postgres)
    assert counts["Acknowledged writes"] and not any(counts[name] for name in FAULTS)


def test_a_forked_child_has_connections_of_its_own(postgres_url):
    with LibraryOfContext(database_url=postgres_url, embedder="none") as library:
        thread = library.open_context_governor("chat")

        def write():
            for _ in range(20):
                thread.record("user", "Hello.")

        write()
        (child := multiprocessing.get_context("fork").Process(target=write)).start()
        write()
        child.join(PATIENCE)
        assert (child.exitcode, thread.record("user", "Last.").sequence) == (0, 61)


def test_batches_that_lock_in_opposite_orders_all_commit(postgres_url):
    def write(keys):
        with opened(postgres_url) as store:
            for _ in range(8):
                batch = [writes.RecordRequest(key, 0, 7, b"record") for key in keys]
                assert store.commit(batch, durable=False) == [None, None]

    with opened(postgres_url) as store, ThreadPoolExecutor(2) as pool:
        append(store, "one")
        append(store, "two", key=OTHER)
        list(pool.map(write, [(KEY, OTHER), (OTHER, KEY)]))
        assert len(store.requests(KEY)) == len(store.requests(OTHER)) == 16


def test_a_reader_of_a_users_corpus_misses_nothing_that_writers_race_to_add(postgres_url):
    def write(name):
        with opened(postgres_url) as store:
            for number in range(25):
                append(store, f"{name} {number}", key=ThreadKey("c", name), user_id="ann")
                finish(store, model, lease(store, model))

    with opened(postgres_url) as store, ThreadPoolExecutor(3) as pool:
        model, cursor, keys, vectors = adopt(store), Cursor(), [], set()
        writers, done = [pool.submit(write, name) for name in "abc"], False
        while not done:
            done = all(writer.done() for writer in writers)
            cursor, new_texts, new_vectors = store.texts_since(USER, cursor, model)
            keys += [text.key for text in new_texts]
            vectors |= {key for key, _ in new_vectors}
            time.sleep(0.001)
        assert [writer.result() for writer in writers] == [None] * 3
        assert len(keys) == 75 and keys == sorted(vectors)


def test_no_copy_slips_past_the_erasure_of_its_thread(postgres_url):
    def copy(erasures):
        try:
            shelve(other, book(f"copy {erasures}", origin=("t", 1)), copied_from=(THREAD, erasures))
        except StaleError:
            return

    with opened(postgres_url) as store, opened(postgres_url) as other:
        for erasures in range(20):
            append(store, "secret")
            with ThreadPoolExecutor(1) as pool:
                copying = pool.submit(copy, erasures)
                commit(store, writes.EraseThread(KEY, head(store).version, ()))
                copying.result()
            assert store.counts("c")["records"] == 0
