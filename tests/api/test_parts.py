"""Images, files and speakers' names in `prepare`, `record` and an agent's turns."""

from base64 import b64encode

import pytest

from library_of_context import GovernedTextAgent, InputError
from tests.support import rules
from tests.support.dialogue import png
from tests.support.programs import stored_bytes
from tests.support.threads import chatter, shown


def text(words):
    return {"type": "text", "text": words}


def photo(width=1024, height=768):
    url = f"data:image/png;base64,{b64encode(png(width, height)).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


ASKED = [text("What is wrong with this glaze?"), photo()]


def test_a_photo_is_sent_counted_and_given_back_whole(open_library):
    library = open_library()
    plain = library.open_context_governor("plain").prepare(ASKED[0]["text"])
    prompt = library.open_context_governor("chat").prepare(ASKED, name="Ann")
    assert prompt.messages == [{"role": "user", "content": ASKED, "name": "Ann"}]
    assert 500 < prompt.token_count - plain.token_count < 2000

    thread = open_library().open_context_governor("chat")
    (event,) = thread.events()
    assert (event.content, event.name) == (ASKED, "Ann") and event.token_count > 500
    thread.commit("It has crazed.")
    assert thread.prepare("Why?").messages[0] == prompt.messages[0]
    assert "glaze" in thread.search("glaze")[0].text


def test_photos_page_out_within_the_budget(library):
    thread = library.open_context_governor("chat", token_budget=2000)
    for number in range(8):
        prompt = thread.prepare([text(f"Pot {number}."), photo(1024, 768 + number)])
        rules.check_openai(prompt.messages)
        assert prompt.token_count <= 2000 and prompt.messages[-1]["content"][-1]["image_url"]
        thread.commit("Nice.")
    assert prompt.paged_out_events or prompt.account["shortened"]


def test_recalled_text_and_notes_join_a_message_of_parts(library):
    library.user("ann").remember("Fires at cone 6.")
    thread = library.open_context_governor("chat", user_id="ann", token_budget=1500)
    thread.record("user", "My glaze is celadon.", name="Ann")
    chatter(thread, 80)
    prompt = thread.prepare([text("Which glaze is mine?"), photo(64, 64)])
    rules.check_openai(prompt.messages)
    assert "celadon" in shown(prompt) and "cone 6" in shown(prompt)


def test_what_a_provider_would_refuse_is_stored_whole_and_sent_in_a_form_that_it_takes(library):
    thread = library.open_context_governor("chat")
    thread.record("user", "Take a picture.", name="Mary Ann <admin>")
    thread.record("tool", [photo()], name="camera")
    thread.commit([text("Here it is."), photo()])
    assert thread.build_prompt().messages == [
        {"role": "user", "content": "Take a picture.", "name": "Mary_Ann__admin_"},
        {"role": "user", "content": [text("[tool result]\n"), photo()]},
        {"role": "assistant", "content": "Here it is.\n[image_url]"},
    ]
    assert [(event.name, event.content) for event in thread.events()] == [
        ("Mary Ann <admin>", "Take a picture."),
        ("camera", [photo()]),
        (None, [text("Here it is."), photo()]),
    ]


def test_a_turn_with_a_photo_can_be_sent_again_but_not_changed(library):
    seen = []
    thread = library.open_context_governor("chat")
    agent = GovernedTextAgent(thread, lambda messages: seen.append(messages) or "Crazed.")
    assert {agent.turn(ASKED, turn_id="1", name="Ann") for _ in range(2)} == {"Crazed."}
    assert seen == [[{"role": "user", "content": ASKED, "name": "Ann"}]]
    for content, name in ([ASKED[0], photo(9, 9)], "Ann"), (ASKED, "Bob"):
        with pytest.raises(InputError, match="in use, with different"):
            agent.turn(content, turn_id="1", name=name)


def test_an_erased_photo_and_its_speaker_are_gone(library, database):
    thread = library.open_context_governor("chat")
    thread.record("user", ASKED, name="Zebedee", event_id="asked")
    thread.record("tool", [photo()], event_id="result")
    assert thread.forget("asked") and thread.forget("result")
    rules.check_openai(thread.prepare("Well?").messages)
    assert not any(word in stored_bytes(database) for word in (b"Zebedee", b"base64"))


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ([], {}, "user_message"),
        ([text(" ")], {}, "blank"),
        (["words"], {}, "user_message"),
        ([{"type": "image", "source": {}}], {}, "Part 0 .* not a Chat Completions part"),
        ([text("Look."), {"type": "image_url", "image_url": {}}], {}, "part 1 .* no `url`"),
        ([{"type": ["text"]}], {}, "Part 0"),
        (ASKED, {"protected": True}, "Only text can be protected"),
        ("Hello.", {"name": " "}, "`name`"),
    ],
)
def test_bad_parts_are_refused_and_nothing_is_stored(library, content, options, cause):
    thread = library.open_context_governor("chat")
    with pytest.raises(InputError, match=cause):
        thread.prepare(content, **options)
    assert thread.events() == []
