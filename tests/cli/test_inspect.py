import os

from library_of_context.store.sqlite import requests
from tests.support.inspection import blocks_of, report_of
from tests.support.programs import Daemon, cli
from tests.support.threads import small


def test_only_the_latest_requests_are_kept(library, database, monkeypatch):
    monkeypatch.setattr(requests, "KEPT_REQUESTS", 3)
    for number in range(6):
        small(library).prepare("Hello.", system_prompt=f"System {number}.")
    report = report_of(library, database)
    assert [request.number for request in report.requests] == [4, 5, 6]
    assert [blocks_of(report, i)[0][1] for i in range(3)] == [f"System {n}." for n in (3, 4, 5)]
    assert b"System 2." not in database.read_bytes()


def test_inspect_works_beside_a_daemon_and_heeds_forget(database, tmp_path):
    with Daemon(database) as daemon:
        daemon.post(
            "/context/prepare", session_id="s", user_message="It is marzipan.", event_id="e"
        )
        assert "1 requests" in cli("--db", database, "inspect", "s").stdout
        asked = "--db", database, "inspect", "s", "--find"
        assert "1: held as a message." in cli(*asked, "is MARZIPAN").stdout
        assert "nothing to find" in cli(*asked, " ", status=1).stderr
        assert "`threads`" in cli("--db", database, "inspect", "other", status=1).stderr
        cli("--db", database, "forget", "s", "--event", "e")
        cli("--db", database, "inspect", "s", "--output", "page.html")
    assert "marzipan" not in (tmp_path / "page.html").read_text()
    assert os.name != "posix" or not (tmp_path / "page.html").stat().st_mode & 0o077
