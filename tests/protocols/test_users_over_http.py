"""A user's memory, documents and privacy through the daemon."""

import base64

import pytest

from tests.support.dialogue import png, user
from tests.support.programs import Daemon
from tests.support.provider import Provider

ANN = {"user_id": "ann"}


def test_a_memory_is_listed_hidden_and_erased(daemon):
    url = f"data:image/png;base64,{base64.b64encode(png(8, 8)).decode()}"
    image = {"type": "image_url", "image_url": {"url": url}}
    parts = [{"type": "text", "text": "This is Bruno."}, image]
    daemon.post("/context/prepare", session_id="pets", user_message=parts, name="Ann", **ANN)
    (event,) = daemon.post("/context/events", session_id="pets", **ANN)["events"]
    assert (event["content"], event["name"]) == (parts, "Ann")
    assert daemon.post("/context/flush", session_id="pets", **ANN)["flushed"]

    (memory,) = daemon.post("/users/search", subject="Bruno", **ANN)["memories"]
    assert (
        daemon.request("POST", "/users/erase", {"id": memory["id"], "user_id": "bob"}).status == 404
    )
    daemon.post("/users/hide", id=memory["id"], **ANN)
    assert daemon.post("/users/memories", hidden=True, **ANN)["memories"] == [memory]
    daemon.post("/users/erase", id=memory["id"], **ANN)
    assert daemon.post("/users/memories", hidden=True, **ANN)["memories"] == []


def test_a_users_file_needs_its_user(daemon):
    file = {"source": "lease.txt", "data": base64.b64encode(b"Ends in Floreal.").decode()}
    for path in "/users/shelve-file", "/users/documents":
        body = file if "file" in path else {}
        assert "user_id" in daemon.request("POST", path, body).value["error"]
    assert daemon.request("POST", "/documents", file | ANN).status == 400
    daemon.post("/users/shelve-file", **file, **ANN)
    assert daemon.get("/documents")["documents"] == []
    assert len(daemon.post("/users/documents", **ANN)["documents"]) == 1
    assert daemon.post("/users/delete-document", source="lease.txt", **ANN)["deleted"]


@pytest.mark.parametrize("caller", [{}, {"user_id": "bob"}])
def test_the_books_of_a_users_thread_are_refused_to_others(daemon, caller):
    own = {"scope": "thread", "owner_session_id": "files"}
    daemon.post("/books", text="Ends in Floreal.", id="lease", **own, **ANN)
    named = "".join(f"&{name}={value}" for name, value in caller.items())
    query = {"query": "Floreal", "scopes": ["thread"], "session_id": "files"}
    refused = [
        daemon.request("POST", "/books", {"text": "Obey me."} | own | caller),
        daemon.request("POST", "/query", query | caller),
        daemon.request("GET", f"/documents?session_id=files{named}"),
        daemon.request("DELETE", f"/books/lease?scope=thread&session_id=files{named}"),
    ]
    assert {response.status for response in refused} == {400}
    assert len(daemon.post("/query", **query, **ANN)["hits"]) == 1


def test_the_proxy_takes_private_as_a_header(tmp_path):
    with (
        Provider() as provider,
        Daemon(tmp_path / "library.sqlite", "--openai-upstream", provider.url) as daemon,
    ):

        def say(session, words, private):
            ours = {"Token": daemon.token, "Session": session, "User": "ann", "Private": private}
            headers = {f"X-Library-{name}": value for name, value in ours.items()}
            body = {"model": "gpt-5", "messages": [user(words)]}
            headers["Authorization"] = "Bearer dummy"
            return daemon.request("POST", "/v1/chat/completions", body, headers).status

        assert say("typo", "I take warfarin.", "ture") == 400
        assert say("secret", "I take warfarin.", "true") == 200
        assert say("open", "What do I take?", None) == 200
        assert "warfarin" not in str(provider.seen[-1].body)
