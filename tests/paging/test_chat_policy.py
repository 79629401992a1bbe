from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.scores import Scores
from library_of_context.paging import chat
from library_of_context.paging.frames import Passage
from library_of_context.paging.layout import Span
from tests.support.dialogue import filler, reply, user
from tests.support.paging import forms, offering, request, situation, thread_of


def talk(exchanges, tokens=100):
    """It ends with a question."""
    messages = []
    for number in range(exchanges):
        messages += [user(f"Question {number}?"), *reply("openai", filler(tokens, number))]
    return [*messages, user("And now?")]


def size(messages, layout):
    thread = thread_of(messages)
    return sum(thread[position].tokens for position in layout.positions())


def test_a_history_that_fits_is_kept_whole():
    assert chat.cut(situation(talk(30), 4000)).spans == (Span(0, 61),)


def test_a_cut_keeps_a_fifth_as_one_run_that_opens_with_the_user():
    messages = talk(60)
    layout = chat.cut(situation(messages, 4000))
    (span,) = layout.spans
    assert (span.form, span.end, messages[span.start]["role"]) == ("whole", 121, "user")
    assert 650 < size(messages, layout) <= 800
    assert not layout.card


def test_an_explicit_recent_budget_holds_though_the_history_fits():
    messages = talk(30)
    assert 400 < size(messages, chat.cut(situation(messages, 8000, recent=1000))) <= 600


def test_the_current_turn_may_pass_the_recent_budget():
    messages = [*talk(5), *reply("openai", "Yes."), user(filler(900))]
    assert forms(chat.cut(situation(messages, 4000, recent=200))) == {12: "whole"}


def test_the_reply_that_the_user_answers_stays_whole_or_else_as_an_excerpt():
    assert forms(chat.cut(situation(talk(9, 1500), 4000))) == dict.fromkeys((16, 17, 18), "whole")
    assert forms(chat.cut(situation(talk(9, 3000), 4000)))[17] == "excerpt"


def test_room_is_left_for_recall():
    messages = talk(30)
    assert size(messages, chat.cut(situation(messages, 4000, for_recall=3500))) <= 500


def test_instructions_stay_in_place_and_the_opening_only_where_there_are_tools():
    messages = talk(60)
    messages.insert(10, {"role": "developer", "content": "Answer in French."})
    assert min(forms(chat.cut(situation(messages, 4000)))) == 10
    assert list(forms(chat.cut(situation(messages, 4000, has_tools=True))))[:2] == [0, 10]


def test_recalled_text_stays_where_it_was_so_that_the_next_request_extends_this_one():
    messages = [user("The key is under the fern."), *talk(60)]
    event = thread_of(messages)[0].event

    def recall(subject, shown, tokens):
        yield Passage.of(Ref(SourceKind.EVENT, 1, 0, len(event.content)), event, Scores(1.0))

    first = request(messages, 4000, recall=offering(recall))
    assert "under the fern" in first.messages[-1]["content"]
    messages += [*reply("openai", "Under the fern."), user("Are you sure?")]
    second = request(messages, 4000, after=first, recall=offering(recall))
    assert second.messages == [*first.messages, *messages[-2:]]


def test_notes_open_the_first_user_message_before_and_after_a_cut():
    for exchanges in 3, 60:
        built = request(talk(exchanges), 4000, system="Be brief.", notes="Allergic to peanuts.")
        assert built.messages[0] == {"role": "system", "content": "Be brief."}
        assert built.messages[1]["content"].startswith("Allergic to peanuts.\n\nQuestion")
