"""Claude takes a hundred images, but only twenty if any has a side of over 2,000 pixels."""

import base64

import pytest

from tests.support import rules
from tests.support.dialogue import png, step, user


def screenshot(width, number):
    data = base64.b64encode(png(width, 28, number)).decode()
    return {"type": "image", "source": {"type": "base64", "data": data}}


def govern(library, messages):
    prompt = library.open_context_governor("t", token_budget=100_000).govern(
        messages, dialect="anthropic"
    )
    rules.accept(prompt, "anthropic")
    return prompt.messages


@pytest.mark.parametrize("large", [range(24), [0], [22]], ids=["all", "an old one", "a new one"])
def test_a_loop_with_large_screenshots_stays_valid_and_shows_the_newest(library, large):
    messages = [user("Watch the screen.")]
    for number in range(24):
        messages += step("anthropic", [screenshot(2001 if number in large else 2000, number)])
        assert govern(library, messages)[-1] == messages[-1]


@pytest.mark.parametrize(("width", "number"), [(2000, 60), (2001, 20)])
def test_images_that_claude_takes_are_all_sent(library, width, number):
    messages = [user([screenshot(width, each) for each in range(number)])]
    assert govern(library, messages) == messages


def test_a_gateway_to_claude_gets_twenty_and_another_model_all(library):
    urls = (f"data:image/png;base64,{screenshot(2001, n)['source']['data']}" for n in range(25))
    messages = [user([{"type": "image_url", "image_url": {"url": url}} for url in urls])]
    for model, sent in ("anthropic/claude-sonnet-5", 20), ("gpt-5", 25):
        thread = library.open_context_governor(str(sent), token_budget=100_000, model=model)
        assert str(thread.govern(messages).messages).count("data:image") == sent
