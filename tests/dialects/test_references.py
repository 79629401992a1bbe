"""An `item_reference` stands for text that only the provider has."""

import pytest

from library_of_context import InputError
from tests.protocols.test_proxy import daemon, provider, running, send
from tests.support.dialogue import reply, user

__all__ = ["daemon", "provider", "running"]
REFERENCE = {"type": "item_reference", "id": "msg_1"}


@pytest.mark.parametrize("reference", [REFERENCE, {"id": "msg_1"}, {"id": "msg_1", "type": None}])
def test_a_reference_is_refused_and_the_thread_goes_on_with_whole_items(library, reference):
    thread = library.open_context_governor("t", token_budget=4000)
    with pytest.raises(InputError, match=r"Message 1 is an `item_reference`.*`store: false`"):
        thread.govern([user("Hi."), reference, user("And?")], dialect="responses")
    whole = [user("Hi."), *reply("responses", "Hello."), user("And?")]
    prompt = thread.govern(whole, dialect="responses")
    assert (prompt.messages, prompt.event_count) == (whole, 3)


def test_the_proxy_refuses_to_govern_a_reference_but_lets_the_provider_count_it(daemon, provider):
    body = {"input": [user("Hi."), REFERENCE, user("And?")]}
    response = send(daemon, "/v1/responses", body, X_Library_Session="referring")
    assert (response.status, provider.seen) == (400, [])
    assert "store: false" in response.value["error"]
    send(daemon, "/v1/responses/input_tokens", body, X_Library_Session="referring")
    assert [seen.body for seen in provider.seen] == [body]


def test_the_vercel_ai_sdk_gets_the_next_step_in_the_field_that_it_shows(daemon, provider):
    headers = {"X_Library_Session": "vercel", "User_Agent": "ai-sdk-openai/4.0 node.js/v22"}
    response = send(daemon, "/v1/responses", {"input": [user("Hi."), REFERENCE]}, **headers)
    assert "store: false" in response.value["error"]["message"]
