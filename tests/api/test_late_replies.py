"""A reply belongs to its own question, whatever has happened to the thread while it was made."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from library_of_context import GovernedTextAgent, NotFoundError
from tests.support.dialogue import call, reply, step, user
from tests.support.threads import shown

ERASURES = {
    "user": lambda library: library.user("ann").forget(),
    "thread": lambda library: library.forget_thread("chat"),
    "collection": lambda library: library.forget_collection("default"),
    "message": lambda library: library.user("ann").erase(library.user("ann").memories()[0].id),
}
erasures = pytest.mark.parametrize("erase", ERASURES.values(), ids=ERASURES)


def assistant(text):
    return {"role": "assistant", "content": text}


def chat(library):
    return library.open_context_governor("chat", user_id="ann")


def said(library):
    return [event.content for event in chat(library).events()]


def booking(messages):
    yield "Booked "
    yield messages[-1]["content"].removeprefix("Book ")


def streaming(library):
    return GovernedTextAgent(chat(library), booking)


def whole(library):
    return GovernedTextAgent(chat(library), lambda messages: "".join(booking(messages)))


def begun(library, message, turn_id):
    stream = streaming(library).stream(message, turn_id=turn_id)
    next(stream)
    return stream


def fail(library, message, turn_id):
    with pytest.raises(ZeroDivisionError):
        GovernedTextAgent(chat(library), lambda _: 1 / 0).turn(message, turn_id=turn_id)


@erasures
@pytest.mark.parametrize("end", [list, lambda stream: stream.close()], ids=["read", "closed"])
def test_a_reply_that_streams_during_an_erasure_is_not_stored(library, erase, end):
    stream = begun(library, "Book Paris", None)
    erase(library)
    end(stream)
    assert "Book" not in str(said(library))
    assert len(library.threads(user_id="ann")) == (erase is ERASURES["message"])


def test_nor_is_it_stored_in_a_chat_that_has_started_afresh(library):
    stream = begun(library, "Book Paris", "a")
    library.forget_thread("chat")
    whole(library).turn("Book Rome")
    assert list(stream) == ["Paris"]
    assert said(library) == ["Book Rome", "Booked Rome"]


@erasures
def test_a_commit_after_an_erasure_is_refused(library, erase):
    (thread := chat(library)).prepare("Book Paris")
    erase(library)
    with pytest.raises(NotFoundError, match="erased"):
        thread.commit("Booked Paris")
    assert "Paris" not in str(said(library))


def test_so_is_one_from_a_worker_that_did_not_prepare_the_turn(open_library):
    chat(open_library()).prepare("Book Paris")
    library = open_library()
    library.user("ann").forget()
    with pytest.raises(NotFoundError, match="erased"):
        chat(library).commit("Booked Paris")
    assert library.threads() == []


def test_a_cleared_chat_may_open_with_a_greeting(library):
    chat(library).prepare("Book Paris")
    library.forget_thread("chat")
    (thread := chat(library)).prepare("Book Rome")
    thread.commit("Booked Rome")
    library.forget_thread("chat")
    thread.commit("Hello!")
    assert said(library) == ["Hello!"]


def test_an_agents_loop_does_not_bring_back_an_erased_user(library):
    thread, messages = chat(library), [user("I am allergic to nuts, so please bear that in mind.")]
    prompt = thread.govern(messages)
    library.user("ann").forget()
    messages += reply("openai", calls=[call("remember", text="Allergic to nuts")])
    thread.record_reply(prompt, messages[-1:])
    messages.append(thread.answer(messages[-1]["tool_calls"][0]))
    with pytest.raises(ValueError, match="forgotten"):
        thread.govern(messages)
    assert (library.user("ann").notes(), library.threads()) == ([], [])


def test_a_transcript_goes_on_without_the_late_answer_to_what_was_erased(library):
    messages = [user("Look up the results of my blood test from last Tuesday.")]
    chat(library).govern(messages)
    library.forget_thread("chat")
    messages += [*step("openai", "Low iron"), assistant("Low iron")]
    prompt = chat(library).govern([*messages, user("Now, what is the capital of Australia?")])
    assert "iron" not in shown(prompt) + str(said(library))


def test_a_reply_to_an_edited_message_is_in_no_prompt(library):
    stream = begun(library, "Book Paris", "a")
    chat(library).rewind("a:user")
    whole(library).turn("Book Rome")
    list(stream)
    assert said(library) == ["Book Rome", "Booked Rome"]
    other = library.open_context_governor("new", user_id="ann")
    assert "Paris" not in shown(other.prepare("What have I booked?"))


def test_nor_is_one_that_the_caller_commits_itself(library):
    (first := chat(library)).prepare("Book Paris", event_id="a")
    (second := chat(library)).rewind("a")
    second.prepare("Book Rome")
    first.commit("Booked Paris")
    second.commit("Booked Rome")
    assert said(library) == ["Book Rome", "Booked Rome"]


def test_nor_is_one_that_is_recorded_for_a_governed_request(library):
    prompt = chat(library).govern([user("Hello"), assistant("Hi"), user("Book Paris")])
    chat(library).rewind(prompt.recent_event_ids[-1])
    chat(library).record_reply(prompt, [assistant("Booked Paris")])
    assert said(library) == ["Hello", "Hi"]


def test_workers_may_take_turns_at_preparing_and_committing(library):
    first, second = chat(library), chat(library)
    first.prepare("Book Paris")
    second.commit("Booked Paris")
    second.prepare("Book Rome")
    first.commit("Booked Rome")
    assert said(library) == ["Book Paris", "Booked Paris", "Book Rome", "Booked Rome"]


def test_a_reply_may_name_its_question(library):
    chat(library).prepare("Book Paris", event_id="a")
    chat(library).prepare("Book Rome", event_id="b")
    chat(library).commit("Booked Rome", reply_to="b")
    chat(library).commit("Booked Paris", reply_to="a")
    assert said(library) == ["Book Paris", "Booked Paris", "Book Rome", "Booked Rome"]
    with pytest.raises(ValueError, match="user's message"):
        chat(library).commit("Thanks", reply_to=chat(library).events()[-1].event_id)


def test_turns_that_overlap_each_keep_their_reply(open_library):
    library = open_library()
    stream = begun(library, "Book Paris", "a")
    whole(library).turn("Book Rome", turn_id="b")
    list(stream)
    library = open_library()
    assert said(library) == ["Book Paris", "Booked Paris", "Book Rome", "Booked Rome"]
    assert whole(library).regenerate("b") == "Booked Rome"
    assert said(library) == ["Book Paris", "Booked Paris", "Book Rome", "Booked Rome"]
    assert whole(library).regenerate("a") == "Booked Paris"
    assert said(library) == ["Book Paris", "Booked Paris"]


def test_a_turn_is_regenerated_from_its_own_question_however_the_replies_came(library):
    for role, text, name in [
        ("user", "Book Paris", "a:user"),
        ("user", "Book Rome", "b:user"),
        ("assistant", "Booked", "a:assistant"),
    ]:
        chat(library).record(role, text, event_id=name)
    assert whole(library).regenerate("a") == "Booked Paris"


def test_a_turn_that_is_tried_again_later_ends_the_prompt(library):
    fail(library, "Book Paris", "a")
    whole(library).turn("Book Rome", turn_id="b")
    assert whole(library).turn("Book Paris", turn_id="a") == "Booked Paris"
    assert said(library) == ["Book Rome", "Booked Rome", "Book Paris", "Booked Paris"]


def test_so_does_one_whose_stream_broke(library):
    begun(library, "Book Paris", "a").close()
    whole(library).turn("Book Rome", turn_id="b")
    assert whole(library).turn("Book Paris", turn_id="a") == "Booked Paris"
    assert said(library) == ["Book Rome", "Booked Rome", "Book Paris", "Booked Paris"]


@pytest.mark.parametrize("end", [list, lambda stream: stream.close()], ids=["read", "closed"])
def test_a_stream_that_was_left_and_retried_stores_one_reply(library, end):
    first = begun(library, "Book Paris", "a")
    with ThreadPoolExecutor() as pool:
        retry = pool.submit(list, streaming(library).stream("Book Paris", turn_id="a"))
        assert retry.result(60) == ["Booked ", "Paris"]
    end(first)
    assert said(library) == ["Book Paris", "Booked Paris"]


def test_a_piece_that_is_stored_during_the_retry_gives_way_to_the_reply(library):
    first, second = begun(library, "Book Paris", "a"), begun(library, "Book Paris", "a")
    first.close()
    list(second)
    assert said(library) == ["Book Paris", "Booked Paris"]


def test_an_async_stream_that_was_left_holds_up_no_retry(library):
    async def model(messages):
        for piece in booking(messages):
            yield piece

    async def talk(agent):
        first = agent.astream("Book Paris", turn_id="a")
        await anext(first)
        async with asyncio.timeout(60):
            pieces = [piece async for piece in agent.astream("Book Paris", turn_id="a")]
        await first.aclose()
        return pieces

    assert asyncio.run(talk(GovernedTextAgent(chat(library), model))) == ["Booked ", "Paris"]
    assert said(library) == ["Book Paris", "Booked Paris"]


def test_a_turn_that_was_erased_is_not_tried_again(library):
    whole(library).turn("Book Paris", turn_id="a")
    whole(library).turn("Book Rome", turn_id="b")
    chat(library).forget("a:assistant")
    with pytest.raises(ValueError, match="erased"):
        whole(library).turn("Book Paris", turn_id="a")
