import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import aiohttp
import pytest

from library_of_context import RuntimeSettings
from library_of_context.protocols.http.daemon import application, serving
from library_of_context.protocols.http.routes import ROUTES
from tests.support.dialogue import filler, user
from tests.support.programs import Daemon, cli, eventually
from tests.support.threads import small


@pytest.mark.parametrize("path", ["/context/commit", "/mcp", "/ops/Stats", "/nowhere"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "example.invalid", "Authorization": None}, 403),
        ({"Host": "localhost.example.invalid"}, 403),
        ({"Host": "example.invalid@localhost"}, 403),
        ({"Origin": "null", "Authorization": None}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Authorization": None, "Content-Type": "text/plain"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_guards_come_first_and_in_order(daemon, path, headers, status):
    response = daemon.request("POST", path, {"session_id": "s", "content": "Hi."}, headers)
    assert (response.status, list(response.value)) == (status, ["error"])
    assert response.getheader("Cache-Control") == "no-store"
    assert response.getheader("WWW-Authenticate") == ("Bearer" if status == 401 else None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"\xff{", "JSON"),
        ("[" * 100_000, "JSON"),
        ({}, "`query`"),
        ({"query": "a", "top_k": "8"}, "`top_k`"),
        ({"query": "a", "top_k": True}, "`top_k`"),
        ({"query": "a", "scpoes": []}, "scpoes"),
        ({"query": "a", "namespace": "x", "collection": "y"}, "namespace"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_a_400_in_the_callers_own_terms(daemon, body, cause):
    response = daemon.request("POST", "/query", body)
    assert response.status == 400 and cause in response.value["error"]


@pytest.mark.parametrize("path", ["/context/govern", "/mcp", "/ops/Govern"])
def test_a_body_of_a_million_values_is_refused_unparsed(daemon, path):
    response = daemon.request("POST", path, "[" + "{}," * 500_001 + "no JSON")
    assert response.status == 413 and "values" in response.value["error"]


def test_brackets_and_commas_in_text_are_not_values(daemon):
    body = {"session_id": "text", "content": "\\", "event_id": '"{},' * 600_000}
    assert "event_id" in daemon.request("POST", "/context/commit", body).value["error"]


def test_a_proxied_call_to_a_daemon_with_no_upstream_is_told_the_flag(daemon):
    headers = {"Authorization": "Bearer dummy-provider-key", "X-Library-Token": daemon.token}
    response = daemon.request("POST", "/v1/responses", {"input": "Hi."}, headers)
    assert response.status == 404 and "--openai-upstream" in response.value["error"]
    assert daemon.request("GET", "/stats", None, headers).status == 401


def test_bodies_may_take_ten_mebibytes(daemon):
    body = json.dumps({"session_id": "large", "content": "Hi."}).ljust(10 * 2**20)
    assert daemon.request("POST", "/context/commit", body).status == 201
    assert (
        daemon.request("POST", "/context/commit", "", {"Content-Length": str(len(body) + 1)}).status
        == 413
    )


def test_a_thread_can_be_governed_searched_read_and_forgotten(daemon):
    thread = {"session_id": "a/{b} %2F é", "collection": "c"}
    messages = [user("The kiln is hot. \ud83e")]
    prompt = daemon.post(
        "/context/govern", messages=messages, dialect="anthropic", system="Hi.", **thread
    )
    assert (prompt["system"], prompt["messages"]) == ("Hi.", [user("The kiln is hot. \ufffd")])
    assert daemon.post("/context/usage", usage={"input_tokens": 20}, **thread)["scale"] > 1
    assert daemon.post("/context/build", **thread)["event_count"] == 1
    name = daemon.post("/context/search", subject="kiln", **thread)["matches"][0]["event_id"]
    assert (
        daemon.post("/context/read", event_id=name, offset=4, max_chars=4, **thread)["text"]
        == "kiln"
    )
    hits = daemon.post("/query", query="kiln", scopes=["thread"], **thread)["hits"]
    assert [hit["book"]["scope"] for hit in hits] == ["thread"]
    assert daemon.post("/context/forget", event_id=name, **thread) == {"forgotten": True}
    status = f"/context/status/{quote(thread['session_id'], safe='')}?collection=c"
    assert daemon.get(status)["watermarks"]["recorded_through"] == 1
    assert daemon.post("/context/forget-thread", **thread) == {"forgotten": True}
    assert daemon.get(status)["watermarks"]["recorded_through"] == 0


def test_an_excerpt_is_short_and_around_the_match(daemon):
    daemon.post("/books", text=f"{filler(300)}the gasket is cracked\n{filler(300)}", collection="e")
    book = daemon.post("/query", query="gasket", collection="e")["hits"][0]["book"]
    assert "gasket" in book["excerpt"] and book["excerpt_truncated"] and len(book["excerpt"]) < 400


def test_metrics_count_routes_and_hold_no_ids(daemon):
    daemon.get("/context/status/private-name")
    text = daemon.request("GET", "/metrics").data.decode()
    assert 'requests_total{route="/context/status/{session_id}",status="200"}' in text
    assert "live_threads" in text and "private-name" not in text


def test_64_clients_get_no_error_and_lose_no_event(daemon):
    def client(number):
        for turn in range(5):
            daemon.post("/context/prepare", session_id=f"c{number}", user_message=f"Turn {turn}?")
            ack = daemon.post("/context/commit", session_id=f"c{number}", content="Done.")
        return ack["event"]["sequence"]

    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(client, range(64))) == [10] * 64


@pytest.mark.heavy
def test_schemathesis_finds_no_server_error(database, tmp_path):
    program = shutil.which("schemathesis", path=os.path.dirname(sys.executable))  # noqa: PTH120
    with Daemon(database) as daemon:
        command = [
            program,
            "run",
            f"{daemon.url}/openapi.json",
            "-H",
            f"Authorization: Bearer {daemon.token}",
        ]
        command += ["--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"]
        command += ["--max-examples", "5", "--phases", "examples,coverage,fuzzing"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert f"Tested: {len(ROUTES) + 1}" in done.stdout
    assert daemon.log.read_text() == ""


def test_overload_is_a_503_with_retry_after_and_health_still_answers(open_library):
    library, gate = (
        open_library(runtime_settings=RuntimeSettings(max_waiting_requests=1)),
        threading.Event(),
    )

    async def overload(runtime):
        async with (
            serving(application(runtime, "t"), "127.0.0.1", 0) as url,
            aiohttp.ClientSession(url, headers={"Authorization": "Bearer t"}) as client,
        ):
            stuck = asyncio.create_task(
                small(library, tokenizer=lambda t: gate.wait(60) and 1).acommit("Hi.")
            )
            health, refused = await client.get("/health"), await client.get("/stats")
            gate.set()
            await stuck
            return (
                health.status,
                refused.status,
                refused.headers["Retry-After"],
                (await client.get("/stats")).status,
            )

    assert asyncio.run(overload(library._runtime)) == (200, 503, "1", 200)


@pytest.mark.heavy
def test_sigterm_drains_and_budgets_and_embedding_outlive_it(database):
    text = "\n\n".join(filler(300, number) for number in range(150))
    with Daemon(database, flags=("--embedder", "minilm")) as daemon, ThreadPoolExecutor() as pool:
        daemon.post("/context/commit", session_id="s", content="Hi.", token_budget=900)
        slow = pool.submit(daemon.post, "/ingest", text=text)
        eventually(lambda: slow.running() and daemon.get("/health")["runtime"]["live_actors"] > 5)
        daemon.process.send_signal(signal.SIGTERM)
        assert slow.result()["count"] > 100
        assert daemon.process.wait(60) == 0
    with Daemon(database, flags=()) as daemon:
        assert daemon.post("/context/build", session_id="s")["token_budget"] == 900
        assert daemon.get("/stats")["sqlite"]["pending_embeddings"] > 0
        eventually(lambda: daemon.get("/stats")["sqlite"]["pending_embeddings"] == 0)


def test_serve_refuses_other_hosts_bad_tokens_and_a_port_in_use(daemon, database, tmp_path):
    def refusal(*flags, status=1):
        return cli("--db", database, "--embedder", "none", "serve", *flags, status=status).stderr

    assert "loopback" in refusal("--host", "0.0.0.0", status=2)
    assert "--port" in refusal("--port", daemon.port)
    token = tmp_path / "token"
    token.touch(0o600)
    assert "32" in refusal("--auth-token-file", token)
    if os.name == "posix":
        token.write_text("x" * 40)
        token.chmod(0o640)
        assert "chmod" in refusal("--auth-token-file", token)
