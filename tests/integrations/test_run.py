"""`run`, with a small program in the host's place. test_real_hosts.py has the real ones."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trustme
from yarl import URL

from library_of_context.integrations.hosts.project import project_database
from library_of_context.integrations.hosts.running import claude_code
from library_of_context.integrations.hosts.running.batch import command_for
from library_of_context.integrations.hosts.running.claude_code import ClaudeCode
from library_of_context.integrations.hosts.running.codex import Codex
from library_of_context.integrations.hosts.running.gemini import Gemini
from library_of_context.integrations.hosts.running.opencode import OpenCode
from library_of_context.model.errors import InputError
from library_of_context.model.values import ThreadKey
from library_of_context.protocols.proxy.relay import Upstreams
from library_of_context.store.opening import open_store
from library_of_context.store.values import Seen
from tests.integrations.samples import saved
from tests.support.programs import CLI, PATIENCE, cli, cli_json, eventually
from tests.support.provider import Provider

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX scripts and signals")
RUN = ["--embedder", "none", "run", "claude-code", "--"]
ASKS = """
import json, os, sys, urllib.error, urllib.request
headers = dict(line.split(": ") for line in os.environ["ANTHROPIC_CUSTOM_HEADERS"].splitlines())
body = {"messages": [{"role": "user", "content": sys.stdin.read()}], "tools": [{"name": "run"}]}
url, data = os.environ["ANTHROPIC_BASE_URL"], json.dumps(body).encode()
for more in {"x-claude-code-session-id": "s1"}, {}:
    request = urllib.request.Request(url + "/v1/messages", data, headers | more)
    try:
        status = urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        status = error.code
print(json.dumps({"arguments": sys.argv[1:], "url": url, "status": status}))
sys.exit(7)
"""
WAITS = "import os, time\nprint(os.getpid(), flush=True)\ntime.sleep(300)"


def program(name, code):
    path = saved(Path("bin", name).resolve(), f"#!{sys.executable}\n{code}")
    path.chmod(0o755)
    return path


def with_claude(code, **variables):
    return {"HOME": str(Path.home()), "PATH": str(program("claude", code).parent), **variables}


def test_the_host_gets_its_arguments_and_its_own_upstream_and_gives_its_status():
    with Provider() as provider:
        variables = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a"}
        environment = with_claude(ASKS, **variables)
        done = cli(*RUN, "-p", "two words", env=environment, stdin="Hello.", status=7)
    said = json.loads(done.stdout)
    assert said["arguments"][-2:] == ["-p", "two words"]
    assert [seen.headers["X-Team"] for seen in provider.seen] == ["a", "a"]
    assert "This run: 1 request, " in done.stderr, "a call that names no session is not governed"
    inspect = done.stderr.split("library-of-context ", 1)[1].splitlines()[0].split()
    assert "s1" in cli(*inspect).stdout
    assert Path(".library-of-context/.gitignore").read_text() == "*\n"
    assert not list(Path.home().iterdir())
    assert not Path(said["arguments"][0].partition("=")[2]).exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(said["url"].rpartition(":")[2])))


def test_the_provider_is_called_through_the_networks_proxy_and_we_are_not():
    with socket.create_server(("127.0.0.1", 0)) as network:
        address = f"http://127.0.0.1:{network.getsockname()[1]}"
        variables = {"HTTPS_PROXY": address, "http_proxy": address}
        environment = with_claude(ASKS, ANTHROPIC_BASE_URL="https://provider.test", **variables)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen([*CLI, *RUN], env=environment, **pipes) as process:
            network.settimeout(PATIENCE)
            with network.accept()[0] as connection:
                line = connection.recv(100)
            network.close()
            assert json.loads(process.stdout.read())["status"] == 502
    assert line.startswith(b"CONNECT provider.test:443")


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z" not in stat.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_reaches_the_host_and_nothing_outlives_us(number, status, tmp_path):
    environment = with_claude(WAITS, ANTHROPIC_BASE_URL="http://127.0.0.1:9", TMPDIR=str(tmp_path))
    with subprocess.Popen([*CLI, *RUN], env=environment, stdout=subprocess.PIPE) as process:
        host = int(process.stdout.readline())
        process.send_signal(number)
        assert process.wait(PATIENCE) == status
    eventually(lambda: not is_running(host))


def test_a_missing_host_is_named_before_anything_is_written():
    assert "npm install" in cli("run", "codex", env={"PATH": ""}, status=1).stderr
    assert not os.listdir()  # noqa: PTH208


def gateway(name):
    return {"env": {"ANTHROPIC_BASE_URL": f"https://{name}.test"}}


def test_claude_codes_base_url_comes_from_where_claude_code_would_take_it(tmp_path):
    def upstream(*arguments):
        return ClaudeCode(arguments, gateway("shell")["env"]).upstream

    assert upstream() == "https://shell.test"
    saved(Path.home() / ".claude/settings.json", gateway("user"))
    assert upstream() == "https://user.test"
    saved(tmp_path / ".claude/settings.json", gateway("project"))
    with pytest.raises(InputError, match="not trusted"):
        upstream()
    assert upstream("--setting-sources", "user") == "https://user.test"
    trust = {"projects": {tmp_path.as_posix(): {"hasTrustDialogAccepted": True}}}
    saved(Path.home() / ".claude.json", trust)
    assert upstream() == "https://project.test"
    assert upstream("--settings", json.dumps(gateway("flag"))) == "https://flag.test"


def test_the_users_own_settings_flag_is_kept_and_the_token_is_in_no_argument(tmp_path):
    own = {"model": "m", "permissions": {"allow": ["Read"]}}
    host = ClaudeCode([f"--settings={json.dumps(own)}", "--", "--settings"], {})
    arguments = host.launch("http://127.0.0.1:1", "t0ken", tmp_path).arguments
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert (settings["model"], settings["permissions"]["allow"][0]) == ("m", "Read")
    assert arguments[2:] == ["--", "--settings"] and "t0ken" not in str(arguments)


def test_codex_is_sent_where_its_login_or_its_configuration_says():
    assert Codex([], {}).upstream == "https://api.openai.com/v1"
    assert Codex([], {}).chatgpt_upstream == "https://chatgpt.com/backend-api/codex"
    table = '[model_providers.mine]\nbase_url = "https://mine.test"'
    saved(Path.home() / ".codex/config.toml", f'openai_base_url = "https://own.test"\n{table}')
    saved(Path.home() / ".codex/work.config.toml", 'model_provider = "mine"')
    assert (Codex([], {}).upstream, Codex([], {}).chatgpt_upstream) == ("https://own.test", None)
    for choice in ["-p", "work"], ["-c", "model_provider=mine"]:
        assert Codex(["exec", *choice], {}).upstream == "https://mine.test"
    upstreams = Upstreams(openai=URL("https://key.test"), chatgpt=URL("https://login.test"))
    assert upstreams.base("openai", {}).host == "key.test"
    assert upstreams.base("openai", {"chatgpt-account-id": "a"}).host == "login.test"


def test_codexs_built_in_provider_carries_our_token_and_the_users_project_gets_through():
    code = """
import json, os, sys, urllib.request
(url,) = (json.loads(word[16:]) for word in sys.argv if word.startswith("openai_base_url="))
headers = {"OpenAI-Project": os.environ["OPENAI_PROJECT"], "thread-id": "t"}
urllib.request.urlopen(urllib.request.Request(url + "/responses", b'{"input": "Hi."}', headers))
"""
    with Provider() as provider:
        variables = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_PROJECT": "mine"}
        path = str(program("codex", code).parent)
        environment = {"HOME": str(Path.home()), "PATH": path, **variables}
        cli("--embedder", "none", "run", "codex", env=environment)
    assert [seen.headers["OpenAI-Project"] for seen in provider.seen] == ["mine"]


def test_what_the_proxy_cannot_serve_is_refused_with_the_next_step():
    for cloud in "BEDROCK", "MANTLE", "ANTHROPIC_AWS":
        with pytest.raises(InputError, match=f"CLAUDE_CODE_USE_{cloud}"):
            ClaudeCode([], {f"CLAUDE_CODE_USE_{cloud}": "1"})
    with pytest.raises(InputError, match="base_url"):
        Codex(["--oss"], {})


@pytest.mark.parametrize(
    ("environment", "value"),
    [({}, "true"), ({"ENABLE_TOOL_SEARCH": "auto"}, None), (gateway("own")["env"], None)],
)
def test_tool_search_stays_as_it_would_be_without_us(environment, value, tmp_path):
    launch = ClaudeCode([], environment).launch("http://127.0.0.1:1", "t0ken", tmp_path)
    assert launch.variables.get("ENABLE_TOOL_SEARCH") == value


def test_an_organisations_settings_are_honoured_or_else_run_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_code, "MANAGED_FOLDER", tmp_path)
    saved(tmp_path / "managed-settings.json", {"env": {"HTTPS_PROXY": "http://proxy.test"}})
    saved(from_the_server := Path.home() / ".claude/remote-settings.json", {})
    assert ClaudeCode([], {"HTTPS_PROXY": ""}).environment["HTTPS_PROXY"] == "http://proxy.test"
    saved(from_the_server, {"permissions": {"deny": ["Bash"]}})
    with pytest.raises(InputError, match=r"remote-settings\.json"):
        ClaudeCode([], {})
    saved(tmp_path / "managed-settings.d/gateway.json", gateway("company"))
    with pytest.raises(InputError, match=r"gateway\.json sets ANTHROPIC_BASE_URL"):
        ClaudeCode([], {})


@pytest.mark.parametrize(
    ("trusted_by", "store", "status"),
    [
        ("NODE_EXTRA_CA_CERTS", "", 200),
        ("SSL_CERT_FILE", "", 200),
        ("SSL_CERT_FILE", "bundled", 502),
    ],
)
def test_a_gateway_gets_the_client_certificate_if_its_own_is_trusted(trusted_by, store, status):
    if trusted_by == "SSL_CERT_FILE" and sys.platform != "linux":
        pytest.skip("only there does that file stand for the system's store")
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode, client = ssl.CERT_REQUIRED, authority.issue_cert("ann.test")
    files = {
        trusted_by: authority.cert_pem,
        "CLAUDE_CODE_CLIENT_CERT": client.cert_chain_pems[0],
        "CLAUDE_CODE_CLIENT_KEY": client.private_key_pem,
    }
    variables = {name: str(saved(Path(name), pem.bytes())) for name, pem in files.items()}
    with Provider(tls=tls) as provider:
        variables |= {"ANTHROPIC_BASE_URL": provider.url, "CLAUDE_CODE_CERT_STORE": store}
        done = cli(*RUN, env=with_claude(ASKS, **variables), stdin="Hello.", status=7)
    assert json.loads(done.stdout)["status"] == status


def test_a_client_certificate_that_cannot_be_read_is_named():
    with pytest.raises(InputError, match="CLAUDE_CODE_CLIENT_CERT"):
        ClaudeCode([], {"CLAUDE_CODE_CLIENT_CERT": "missing.pem"}).tls()


def test_arguments_never_pass_through_a_batch_file(tmp_path):
    arguments, node = ["-p", "100% of %PATH% & calc"], saved(tmp_path / "node.exe", "")

    def command(line):
        return command_for(str(saved(tmp_path / "host.CMD", f"@ECHO off\r\n{line}\r\n")), arguments)

    script, program = (str(tmp_path / "host" / name) for name in ("cli.js", "host.exe"))
    assert command(r'"%_prog%"  "%dp0%\host\cli.js" %*') == [str(node), script, *arguments]
    assert command(r'"%dp0%\host\host.exe"   %*') == [program, *arguments]
    with pytest.raises(InputError, match="batch file"):
        command("other %*")


CHATS = """
import json, os, sys, urllib.request
messages = []
for text in sys.argv[1:]:
    messages.append({"role": "user", "content": text})
    url, data = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"messages": messages}
    reply = json.load(urllib.request.urlopen(url, json.dumps(data).encode()))
    messages.append(reply["choices"][0]["message"])
try:
    urllib.request.urlopen(url.replace("/via/", "/via/x"), b"{}")
except urllib.error.HTTPError as error:
    print(error.code)
"""


def test_any_command_is_governed_and_its_sessions_remember_those_that_are_not_private():
    with Provider() as provider:
        environment = {"HOME": str(Path.home()), "OPENAI_BASE_URL": f"{provider.url}/v1"}
        for flags, said in ([], ["Use PgBouncer.", "Sure?"]), (["--private"], ["Use marzipan."]):
            command = "--", sys.executable, "-c", CHATS
            done = cli("--embedder", "none", "run", *flags, *command, *said, env=environment)
        cli("--embedder", "none", "run", *command, "Carry on.", env=environment)
    assert done.stdout == "401\n", "the address holds the token"
    assert {seen.path for seen in provider.seen} == {"/v1/chat/completions"}
    private, last = (str(seen.messages) for seen in provider.seen[-2:])
    assert "PgBouncer" in private and "PgBouncer" in last and "marzipan" not in last
    assert [thread["event_count"] for thread in cli_json("threads", "--json")] == [2, 2, 4]


def test_shadow_mode_does_not_call_our_requests_what_the_model_saw():
    with Provider() as provider:
        environment = with_claude(ASKS, ANTHROPIC_BASE_URL=provider.url)
        done = cli(*RUN[:-1], "--shadow", env=environment, stdin="Hello.", status=7)
    assert "To see what we would have sent: " in done.stderr


def test_a_private_run_that_we_saw_nothing_of_says_that_nothing_is_private():
    environment = with_claude("", ANTHROPIC_BASE_URL="http://127.0.0.1:9")
    assert "`import` would share" in cli(*RUN[:-1], "--private", env=environment).stderr


def test_a_mistyped_host_is_not_run_as_a_command():
    assert "run -- COMMAND" in cli("run", "ls", status=2).stderr


def test_each_of_opencodes_providers_that_can_be_served_gets_its_own_mount(tmp_path):
    def model(provider, npm, url=""):
        return json.dumps({"providerID": provider, "api": {"npm": npm, "url": url}}, indent=2)

    config = json.dumps(
        {"provider": {"own": {"options": {"baseURL": "https://own.test"}}}}, indent=2
    )
    models = [
        model("anthropic", "@ai-sdk/anthropic"),
        model("own", "@ai-sdk/openai-compatible", "https://listed.test"),
        model("bedrock", "@ai-sdk/amazon-bedrock"),
        *(model("split", "@ai-sdk/openai", f"https://{name}.test") for name in "ab"),
    ]
    code = f"import sys\nprint({config!r} if 'debug' in sys.argv else {chr(10).join(models)!r})"
    own = {"OPENCODE_CONFIG_CONTENT": '{"model": "m"}'}
    host = OpenCode([], {"PATH": str(program("opencode", code).parent), **own})
    bases = [mount["openai"] for mount in host.mounts().values()]
    assert bases == ["https://api.anthropic.com/v1", "https://own.test"]
    given = json.loads(host.launch("http://us", "t0ken", tmp_path).variables[next(iter(own))])
    assert given["provider"]["own"]["options"]["baseURL"] == "http://us/via/t0ken/1/v1"
    assert (given["model"], [*given["provider"]]) == ("m", ["anthropic", "own"])


@pytest.mark.parametrize("changes_a_setting", [False, True])
def test_geminis_settings_get_our_server_only_in_a_copy(changes_a_setting, tmp_path):
    own = '{\n  // mine\n  "theme": "dark"\n}\n'
    real, host = saved(Path.home() / ".gemini/settings.json", own), Gemini(["-p", "Hi."], {})
    launch = host.launch("http://us", "t0ken", tmp_path / "private")
    copy = Path(launch.variables["GEMINI_CLI_HOME"], ".gemini")
    text = (copy / "settings.json").read_text()
    assert "t0ken" in text
    saved(copy / "tmp/chat.json", "its session")
    saved(copy / "trustedFolders.json", "new")
    saved(copy / "settings.json", text.replace("dark", "light") if changes_a_setting else text)
    host.finish()
    assert (real.parent / "tmp/chat.json").exists() and (
        real.parent / "trustedFolders.json"
    ).exists()
    kept = real.read_text()
    assert "t0ken" not in kept and "// mine" in kept
    assert '"light"' in kept if changes_a_setting else kept == own


def test_gemini_is_refused_where_its_calls_would_miss_the_proxy_or_their_gateway():
    with pytest.raises(InputError, match="API key"):
        Gemini([], {"GOOGLE_GENAI_USE_VERTEXAI": "true"})
    saved(Path(".env"), "GOOGLE_GEMINI_BASE_URL=https://gateway.test\n")
    with pytest.raises(InputError, match="Export it"):
        Gemini([], {})


# Like Gemini CLI, it saves a prompt in its chat's file before it sends it, and names no session.
GEMINI = """
import json, os, pathlib, signal, sys, time, urllib.request
folder = pathlib.Path(os.environ["GEMINI_CLI_HOME"], ".gemini/tmp/project")
folder.mkdir(exist_ok=True)
(folder / ".project_root").write_text(os.getcwd())
headers = dict([os.environ["GEMINI_CLI_CUSTOM_HEADERS"].split(": "), ("User-Agent", "GeminiCLI")])
url = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/gemini-2.5-pro:generateContent"
chats = {}

def save(name, **record):
    (path := folder / "chats" / f"{name}.jsonl").parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps(record), file=file)

def say(name, role, text):
    if name not in chats:
        kind = "subagent" if "/" in name else "main"
        save(name, sessionId=name.rpartition("/")[2], projectHash="ab", kind=kind)
    chats.setdefault(name, []).append({"role": role, "parts": [{"text": text}]})
    kind = "user" if role == "user" else "gemini"
    save(name, id=str(len(chats[name])), type=kind, content=text, timestamp=time.time())

def send(name):
    tool = {"name": "complete_task" if "/" in name else "read_file"}
    body = {"contents": chats[name], "tools": [{"functionDeclarations": [tool]}]}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    reply = json.load(urllib.request.urlopen(request))
    say(name, "model", reply["candidates"][0]["content"]["parts"][0]["text"])

for name, text in ("first", "Hello."), ("cleared", "Hello."), ("cleared/aide", "Find marzipan."):
    say(name, "user", text)
    send(name)
say("cleared", "user", "Buy marzipan.")
say("cleared", "user", "Go on.")
say("other-terminal", "user", "Go on.")
send("cleared")
if "--kill" in sys.argv:
    os.kill(os.getppid(), signal.SIGKILL)
"""


@pytest.mark.parametrize(("arguments", "status"), [([], 0), (["--kill"], -9)])
def test_each_chat_of_a_private_gemini_run_has_its_own_id_and_so_stays_private(
    arguments, status, tmp_path
):
    environment = {"HOME": str(Path.home()), "PATH": str(program("gemini", GEMINI).parent)}
    with Provider() as provider:
        environment |= {"GOOGLE_GEMINI_BASE_URL": provider.url, "TMPDIR": str(tmp_path)}
        run = "--embedder", "none", "run", "gemini", "--private", "--"
        cli(*run, *arguments, env=environment, status=status)
    assert cli_json("import", env=environment)["new_events"] == 1, "the other terminal's prompt"
    with closing(open_store(project_database(Path.cwd()), read_only=True)) as store:
        names = [thread.session_id for thread in store.threads("default", None, 10, None)]
        states = {name: store.changes(ThreadKey("default", name), Seen()).state for name in names}
    assert {name: (state.private, state.origin.parent) for name, state in states.items()} == {
        "first": (True, ""),
        "cleared": (True, ""),
        "cleared/aide": (True, "cleared"),
        "other-terminal": (False, ""),
    }
