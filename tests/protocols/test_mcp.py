import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from library_of_context.store.leaders import leader
from tests.support.dialogue import filler
from tests.support.programs import MCP, Daemon, McpProcess, cli, cli_json, eventually
from tests.support.provider import Provider


def direct(database, *more):
    return McpProcess("--db", database, "--embedder", "none", *more)


def bridge_flags(daemon):
    return ["--daemon-url", daemon.url, "--daemon-token-file", str(daemon.token_file)]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("way", ["stdio", "bridge", "http"])
def test_the_official_client_works(daemon, database, way, mode):
    async def talk():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {daemon.token}"}) as http:
            flags = (
                bridge_flags(daemon)
                if way == "bridge"
                else ["--db", str(database), "--embedder", "none"]
            )
            transport = stdio_client(
                StdioServerParameters(command=MCP[0], args=[*MCP[1:], *flags]), sys.__stderr__
            )
            if way == "http":
                transport = streamable_http_client(f"{daemon.url}/mcp", http_client=http)
            async with Client(transport, mode=mode) as client:
                where = {"collection": way + mode}
                assert len((await client.list_tools()).tools) == 22
                await client.call_tool(
                    "library_shelve", {"text": "The kiln is hot.", "book_id": "b", **where}
                )
                assert (await client.call_tool("library_shelve", {"text": 5})).is_error
                return await client.call_tool("library_read", {"book_id": "b", **where})

    assert asyncio.run(talk()).structured_content["text"] == "The kiln is hot."


def test_tools_are_honest_small_and_can_be_limited(database):
    with direct(database, "--cooperative") as server:
        tools = {tool["name"]: tool for tool in server.rpc("tools/list")["tools"]}
        assert "library_context_prepare" not in tools and server.raw("context_prepare")["isError"]
        assert tools["library_consult"]["annotations"]["readOnlyHint"] is True
        assert tools["library_discard"]["annotations"]["destructiveHint"] is True
        assert "$ref" not in json.dumps(tools) and len(server.hello["instructions"]) < 2000
        server.call("shelve", text="The kiln \ud83e is hot.", book_id="b")
        result = server.raw("desk_refresh", subject="kiln", session_id="s")
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        assert result["content"][0]["text"].count("is hot") == 1
        server.call("context_protect", session_id="s", content="The glaze is blue.")
        assert not server.call("consult", subject="glaze")["hits"]
        (hit,) = server.call("consult", subject="glaze", session_id="s")["hits"]
        assert (
            server.call("read", book_id=hit["book"]["id"], session_id="s")["text"]
            == "The glaze is blue."
        )
        assert server.call("discard", book_id="b") == {"deleted": True}


def test_a_message_past_a_limit_is_refused_under_its_id_and_the_server_goes_on(database):
    long, many = {"id": 1, "text": "x" * 25 * 2**20}, {"text": [{}] * 10**6}
    requests = [
        {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": long},
        {"method": "tools/call", "params": long, "jsonrpc": "2.0", "id": "last"},
        {"jsonrpc": "2.0", "method": "tools/call", "params": long},
        {"jsonrpc": "2.0", "method": "tools/call", "id": 0, "params": many},
    ]
    with direct(database) as server:
        for request in requests:
            server.process.stdin.write(json.dumps(request).encode() + b"\n")
            server.process.stdin.flush()
            reply = json.loads(server.process.stdout.readline())
            assert reply["id"] == request.get("id") and "smaller parts" in reply["error"]["message"]
        assert server.call("stats")["namespace"] == "default"


@pytest.mark.heavy
def test_eight_windows_and_an_import_share_one_new_file(database, tmp_path):
    (tmp_path / "large.txt").write_text(filler(100_000))

    def window(number):
        with direct(database) as server:
            for turn in range(8 * (number + 1)):
                server.call("context_commit", session_id="shared", content=f"{number} {turn}")

    with ThreadPoolExecutor(9) as pool:
        document = pool.submit(
            cli_json, "--db", database, "--embedder", "none", "shelve-document", "large.txt"
        )
        list(pool.map(window, range(8)))
    counts = cli_json("--db", database, "doctor")["sqlite"]
    assert (counts["thread_events"], counts["records"]) == (288, document.result()["ingested"])
    assert leader(database, "mcp") is None


def test_a_survivor_takes_the_hooks_calls_over_from_a_killed_server(database):
    with ExitStack() as windows:
        first = windows.enter_context(direct(database))
        eventually(lambda: leader(database, "mcp"))
        second = windows.enter_context(direct(database))
        first.call("shelve", text="The kiln is hot.")
        first.process.kill()
        eventually(lambda: (server := leader(database, "mcp")) and server.pid == second.process.pid)
        assert second.call("consult", subject="kiln")["hits"]


def test_a_server_ends_with_a_host_that_dies(database):
    host = """
import os, sys
sys.path.insert(0, sys.argv[2])
from tests.support.programs import McpProcess
McpProcess("--db", sys.argv[1]).__enter__().call("shelve", text="Hello.")
os._exit(0)
"""
    root = __file__.rpartition("tests")[0]
    # The server shares this pipe, so reading it to its end waits for the server's exit.
    done = subprocess.run(
        [sys.executable, "-c", host, database, root], stderr=subprocess.PIPE, timeout=90
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert leader(database, "mcp") is None


@pytest.mark.heavy
def test_a_noisy_model_that_never_loads_harms_neither_protocol_nor_service(database, tmp_path):
    (tmp_path / "sentence_transformers.py").write_text(
        "import os, time; print('noise', flush=True); os.write(1, b'more noise'); time.sleep(600)"
    )
    log = tmp_path / "stderr"
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    with (
        log.open("w") as errors,
        McpProcess("--db", database, "--embedder", "st:x", stderr=errors, **options) as server,
    ):
        server.call("shelve", text="The kiln is hot.")
        eventually(lambda: "more noise" in log.read_text())
        assert server.call("consult", subject="kiln")["hits"]
        stats = server.call("stats")
        assert (stats["embedder"]["state"], stats["sqlite"]["pending_embeddings"]) == ("loading", 1)
    assert (server.rest, server.process.returncode) == (b"", 0)


def test_a_bridge_opens_no_database_and_survives_a_restart(database, tmp_path):
    with ExitStack() as stack:
        with Daemon(database) as daemon:
            bridge = stack.enter_context(
                McpProcess(
                    *bridge_flags(daemon), "--daemon-timeout-seconds", 3, stderr=subprocess.PIPE
                )
            )
            assert (
                daemon.get("/health")["runtime"]["id"].encode() in bridge.process.stderr.readline()
            )
            bridge.call("context_commit", session_id="s", content="One.")
        assert "serve" in bridge.raw("stats")["content"][0]["text"]
        daemon.token_file.unlink()
        with daemon:
            assert (
                bridge.call("context_commit", session_id="s", content="Two.")["event"]["sequence"]
                == 2
            )
    assert not (tmp_path / "data").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs SIGSTOP")
def test_a_write_that_timed_out_can_be_repeated_safely(database):
    import signal

    with (
        Daemon(database) as daemon,
        McpProcess(*bridge_flags(daemon), "--daemon-timeout-seconds", 3) as bridge,
    ):
        daemon.process.send_signal(signal.SIGSTOP)
        advice = bridge.raw("context_commit", session_id="s", content="Once.")["content"][0]["text"]
        daemon.process.send_signal(signal.SIGCONT)
        ack = bridge.call(
            "context_commit", session_id="s", content="Once.", event_id=advice.split("'")[1]
        )
        assert ack["watermarks"]["recorded_through"] == 1


def test_a_bridge_refuses_to_start_without_its_daemon(daemon):
    token = ["--daemon-token-file", daemon.token_file]
    with Provider() as stranger:
        cases = {
            "token-file": ["--daemon-url", daemon.url],
            "loopback root": ["--daemon-url", f"{daemon.url}/path", *token],
            "protocol": ["--daemon-url", stranger.url, *token],
        }
        for cause, flags in cases.items():
            done = subprocess.run(
                [*MCP, *flags], capture_output=True, text=True, stdin=subprocess.DEVNULL
            )
            assert done.returncode == 2 and cause in done.stderr
    assert "daemon" in cli("--db", daemon.database, "serve", "--port", 0, status=1).stderr
