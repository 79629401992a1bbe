import pytest

from tests.support.programs import Daemon


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon") / "library.sqlite") as running:
        yield running
