"""Fixtures for the tests that need PostgreSQL. Without it they are skipped, and say so."""

import pytest

from bench.servers import Bouncer, Postgres, program, through


def _need(name, package):
    pytest.importorskip("psycopg", reason="needs the `postgres` extra")
    if not program(name):
        pytest.skip(f"needs {package}: apt-get install {package.lower()}")


@pytest.fixture(scope="session")
def postgres():
    """Its processes may be killed, but not the machine, so it need not sync."""
    _need("initdb", "PostgreSQL")
    with Postgres(fsync="off") as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    _need("pgbouncer", "PgBouncer")
    with Bouncer(postgres) as bouncer:
        yield bouncer


@pytest.fixture(scope="session")
def _reused_url(postgres):
    return postgres.new_database()


@pytest.fixture
def postgres_url(postgres, _reused_url):
    """An empty database, owned by a role that is no superuser."""
    yield _reused_url
    name = _reused_url.rpartition("/")[2]
    postgres.as_admin("DROP SCHEMA IF EXISTS library_of_context CASCADE", name)


@pytest.fixture
def pgbouncer_url(pgbouncer, postgres_url):
    return through(pgbouncer.port, postgres_url)
