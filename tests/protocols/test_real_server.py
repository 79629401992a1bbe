"""A real OpenAI-compatible server behind the proxy. Skipped unless LLAMA_SERVER names it:

micromamba create -p /tmp/llama -c conda-forge 'llama.cpp=*=cpu*'
LLAMA_SERVER=/tmp/llama/bin/llama-server pytest tests/protocols/test_real_server.py
"""

import itertools
import os

import openai
import pytest

from tests.support.dialogue import filler, reply, step, user
from tests.support.programs import Daemon

pytestmark = pytest.mark.skipif("LLAMA_SERVER" not in os.environ, reason="needs llama.cpp's server")
WINDOW = 1536


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    from tests.support import llama  # it imports torch

    with llama.serving(os.environ["LLAMA_SERVER"], tmp_path_factory.mktemp("llama"), WINDOW) as url:
        yield url


@pytest.fixture
def client(upstream, database):
    """The proxy is told nothing of the window."""
    with Daemon(database, "--openai-upstream", upstream) as daemon:
        headers = {"X-Library-Token": daemon.token, "X-Library-Session": "real"}
        options = {"api_key": "dummy", "default_headers": headers, "max_retries": 0}
        yield openai.OpenAI(base_url=f"{daemon.url}/v1", **options)


def ask(client, messages, *, streamed=False):
    """The reply, the server's count of the request, and what the proxy mended."""
    asked = {"model": "smol", "messages": messages, "max_tokens": 12, "temperature": 0}
    asked |= {"stream": True, "stream_options": {"include_usage": True}} if streamed else {}
    raw = client.chat.completions.with_raw_response.create(**asked)
    if streamed:
        *chunks, got = raw.parse()
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    else:
        text = (got := raw.parse()).choices[0].message.content
    return text, got.usage.prompt_tokens, raw.headers.get("X-Library-Mended")


def test_a_chat_goes_on_past_the_servers_window_and_recalls_its_start(client, upstream):
    messages = [user("My boat is called Petrel."), *reply("openai", "That is a fine name.")]
    sizes, mended = [], []
    for number in range(24):
        messages.append(user(f"Here are my notes.\n{filler(200, number)}Say thanks."))
        text, tokens, mend = ask(client, messages, streamed=number % 2 == 0)
        messages += reply("openai", text)
        sizes.append(tokens)
        mended += filter(None, [mend])
    assert sum(after < before for before, after in itertools.pairwise(sizes)) >= 3, "three cuts"
    assert mended == ["tokens"], "the window is learned from one refusal"
    assert "Petrel" in ask(client, [*messages, user("What is my boat called?")])[0]
    with pytest.raises(openai.BadRequestError, match="context size"):
        ask(openai.OpenAI(base_url=upstream, api_key="dummy"), messages)


def test_its_template_takes_an_agents_request_with_our_index_card(client, upstream):
    with pytest.raises(openai.APIStatusError, match="must alternate"):
        ask(
            openai.OpenAI(base_url=upstream, api_key="dummy", max_retries=0), [user("A"), user("B")]
        )
    messages = [user("Audit the depots.")]
    for number in range(16):
        messages += step("openai", filler(200, number), command=f"cat log{number}")
        assert ask(client, messages)[2] in (None, "tokens")
