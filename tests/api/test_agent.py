import asyncio
import threading

import pytest

from library_of_context import GovernedTextAgent
from tests.support.threads import chatter, small


def test_a_finished_turn_is_not_asked_again(library):
    replies = iter(["First.", "Second."])
    agent = GovernedTextAgent(small(library), lambda _: next(replies))
    assert [agent.turn("Go.", turn_id="t") for _ in range(2)] == ["First.", "First."]
    with pytest.raises(ValueError, match="in use"):
        agent.turn("Stop.", turn_id="t")


@pytest.mark.parametrize(("reply", "error"), [(None, TypeError), (" ", ValueError)])
def test_a_bad_reply_is_refused_and_the_question_stays(library, reply, error):
    thread = small(library)
    with pytest.raises(error):
        GovernedTextAgent(thread, lambda _: reply).turn("Go.", turn_id="t")
    assert thread.build_prompt().recent_event_ids == ["t:user"]


def test_a_broken_stream_keeps_what_came_and_can_be_tried_again(library):
    thread, seen = small(library), []

    def model(messages):
        seen.append(messages)
        yield "Half a "
        if len(seen) == 1:
            raise ConnectionError
        yield "loaf."

    agent = GovernedTextAgent(thread, model)
    with pytest.raises(ConnectionError):
        list(agent.stream("Go.", turn_id="t"))
    assert thread.build_prompt().messages[-1] == {"role": "assistant", "content": "Half a "}
    assert list(agent.stream("Go.", turn_id="t")) == ["Half a ", "loaf."]
    assert seen[0] == seen[1]
    assert thread.build_prompt().recent_event_ids == ["t:user", "t:assistant"]
    assert list(agent.stream("Go.", turn_id="t")) == ["Half a loaf."]


def test_a_stream_that_its_reader_leaves_keeps_what_came(library):
    thread = small(library)
    stream = GovernedTextAgent(thread, lambda _: iter(["One ", "two."])).stream("Count.")
    next(stream)
    stream.close()
    assert thread.build_prompt().messages[-1]["content"] == "One "


def test_async_turns_and_streams(library):
    async def whole(_):
        return "Whole."

    async def pieces(_):
        yield "In "
        yield "pieces."

    async def talk(thread):
        assert await GovernedTextAgent(thread, whole).aturn("A?") == "Whole."
        assert await GovernedTextAgent(thread, lambda _: "Plain.").aturn("B?") == "Plain."
        assert [p async for p in GovernedTextAgent(thread, pieces).astream("C?")] == [
            "In ",
            "pieces.",
        ]
        return [message["content"] for message in (await thread.abuild_prompt()).messages]

    assert asyncio.run(talk(small(library))) == ["A?", "Whole.", "B?", "Plain.", "C?", "In pieces."]


def test_awaiting_leaves_the_loop_free_and_a_cancelled_call_harms_nothing(library):
    gate = threading.Event()
    thread = small(library, tokenizer=lambda text: gate.wait(60) and len(text))

    async def talk():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(thread.acommit("One."), 0.05)
        second = asyncio.create_task(thread.acommit("Two."))
        await asyncio.sleep(0.01)
        gate.set()  # only a loop that runs can open it
        return (await second).sequence

    assert asyncio.run(talk()) == 2


@pytest.mark.sqlite_only
@pytest.mark.heavy
def test_a_real_model_answers_from_a_fact_that_was_paged_out(open_library):
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    torch.set_num_threads(1)  # its threads spin while they wait for a core that other tests use
    name = "google/flan-t5-base"
    tokenizer, t5 = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)

    def model(messages):
        given = tokenizer("\n".join(m["content"] for m in messages), return_tensors="pt")
        return (
            tokenizer.decode(t5.generate(**given, max_new_tokens=12)[0], skip_special_tokens=True)
            or "?"
        )

    thread = small(
        open_library("minilm"), token_budget=300, recent_token_budget=100, protected_token_budget=0
    )
    thread.record("user", "Our sailing boat is called Petrel.")
    chatter(thread, 60)
    agent, question = GovernedTextAgent(thread, model), "What is the name of our sailing boat?"
    assert "Petrel" in agent.turn(question, strict_freshness=True)
    assert thread.events(limit=200)[0].event_id not in agent.last_prompt.recent_event_ids
    assert "Petrel" not in model([{"content": question}])
