"""What an ordinary chat recalls, with a real model, and what that costs."""

import re
import time
import unicodedata
from datetime import datetime, timedelta

import pytest

from bench.billing import Bill
from library_of_context.embedding.embedders import named
from tests.support import rules
from tests.support.dialogue import user
from tests.support.embedders import Words
from tests.support.threads import chatter, shown, small

TOPICS = """volcanoes,the Roman senate,binary search,tide tables,jazz harmony,compound interest
glaciers,the printing press,chess openings,solar panels,beekeeping,the Silk Road""".replace(
    "\n", ","
).split(",")
ANGLES = ["the basics", "the history", "a common mistake", "the future", "a good example"]


def lessons(count=40):
    """Exchanges that need nothing from each other."""
    for n in range(count):
        topic, angle = TOPICS[n % len(TOPICS)], ANGLES[n % len(ANGLES)]
        points = (f"Point {k} on {topic} is worth a shorter or longer look." for k in range(8))
        yield f"Explain {angle} of {topic}.", f"Here is {angle} of {topic}. {' '.join(points)}"


def record(thread, exchanges):
    for asked, answer in exchanges:
        thread.record("user", asked)
        thread.record("assistant", answer)
    assert thread.flush(timeout=60)


def recalled(prompt):
    """What this turn newly recalls."""
    return rules.text_of(prompt.messages[-1]).rpartition("</recalled>")[0]


@pytest.fixture
def modelled(open_library):
    return open_library("minilm")


def test_words_that_need_no_past_recall_next_to_nothing(modelled):
    thread = modelled.open_context_governor("t", token_budget=4000)
    record(thread, lessons())
    thread.prepare("How do I sharpen a chisel?")
    thread.commit("Hold it at thirty degrees on a wet stone.")
    for said in "shorter please", "can you give an example?", "Vielen Dank!", "gracias", "谢谢":
        assert rules.tokens(recalled(thread.prepare(said))) < 100, said
        thread.commit("Thirty degrees.")
    assert "glaciers" in recalled(thread.prepare("What did you tell me about glaciers earlier?"))


def test_news_on_an_old_topic_recalls_far_less_than_a_question_about_it(modelled):
    spent = []
    for said in "What did I read about glaciers?", "I read about glaciers today. It was fun!":
        thread = modelled.open_context_governor(said, token_budget=4000)
        record(thread, lessons(60))
        spent.append(rules.tokens(recalled(thread.prepare(said))))
    assert spent[0] > 2 * spent[1]


def test_a_chat_costs_no_more_than_its_cached_history_and_then_less(modelled):
    thread = modelled.open_context_governor("t", token_budget=2000)
    ours, whole, history = Bill(), Bill(), []
    for number, (asked, answer) in enumerate(lessons(60)):
        history.append(user(asked))
        prompt = thread.prepare(asked)
        assert number > 10 or prompt.messages == history
        ours.add(prompt.messages)
        whole.add(history)
        thread.commit(answer)
        history.append({"role": "assistant", "content": answer})
    assert ours.total < whole.total


def test_a_question_with_one_answer_brings_that_exchange_and_little_else(modelled):
    thread = modelled.open_context_governor("t", token_budget=6000, memory_token_budget=0)
    chosen = "Which database should hold the invoices?", "SQLite will do, for one user."
    others = [(f"{asked} Pick a good source.", answer) for asked, answer in lessons(60)]
    record(thread, [*others[:9], chosen, *others[9:]])
    found = recalled(thread.prepare("Which database did I pick for the invoices?"))
    assert "SQLite" in found and rules.tokens(found) < 400


def test_a_name_brings_its_passage_even_to_a_long_request_for_advice(modelled):
    thread = modelled.open_context_governor("t", token_budget=1500)
    record(thread, [("Any news?", "Ticket RX-204 was traced to a worn gasket."), *lessons(20)])
    asked = "Sunday was lovely, and the garden party went on late. Can you suggest how to word a "
    assert "worn gasket" in shown(thread.prepare(f"{asked}polite, upbeat note about RX-204?"))


def test_a_name_in_a_long_message_is_not_lost_to_a_short_one_that_matches_better(modelled):
    thread = modelled.open_context_governor("t", token_budget=4000, memory_token_budget=0)
    log = "The pump started and stopped as usual. " * 70 + "RX-204 was traced to a worn gasket."
    liked = "I want the garden party invitation to be cheerful.", "Noted."
    record(thread, [("Any news?", log), *lessons(9), liked, *lessons(30)])
    found = recalled(thread.prepare("Make my garden party invitation cheerful, and add RX-204."))
    assert "worn gasket" in found and "cheerful" in found


def test_a_follow_up_keeps_its_subject(library):
    thread = library.open_context_governor("t", token_budget=500)
    drives = [(f"The drive to stop {n} took {n} hours", "A long way.") for n in range(25)]
    quilt = "The wedding quilt is done at last: eleven evenings of stitching", "Lovely."
    record(thread, [*drives[:5], quilt, *drives[5:], ("Do you remember my wedding quilt?", "Yes.")])
    assert "eleven evenings" in shown(thread.prepare("And how long did that take?"))


@pytest.mark.parametrize("recent", [None, 64], ids=["appended", "after a cut"])
def test_a_doubt_about_an_answer_keeps_its_document(library, recent):
    library.shelve("Clause 9: the deposit is refunded within thirty days of departure.")
    thread = library.open_context_governor("t", recent_token_budget=recent)
    chatter(thread, 4)
    thread.prepare("When is the deposit refunded?")
    thread.commit("In about a month, from what the lease says, counted from the day you leave.")
    assert shown(thread.prepare("Are you sure? Quote it.")).count("Clause 9") == 1


@pytest.mark.parametrize("as_blocks", [True, False])
def test_a_hosts_reminders_are_sent_but_not_searched_for(library, as_blocks):
    def wrapped(text, n):
        words = " ".join(f"rule{(n + k) % 70} applies" for k in range(30))
        parts = [f"<system-reminder>{words}</system-reminder>"] * 2
        parts.insert(1, text)
        return user([{"type": "text", "text": p} for p in parts] if as_blocks else " ".join(parts))

    said = [f"Parcel {n} has left." for n in range(40)]
    said[3] = "The allotment padlock opens with 5821"
    messages = [
        message
        for n, text in enumerate(said)
        for message in (wrapped(text, n), {"role": "assistant", "content": "Noted."})
    ]
    thread = library.open_context_governor("t", token_budget=3000)
    prompt = thread.govern([*messages, wrapped("What opens the padlock?", 0)], dialect="anthropic")
    ours = re.findall("<recalled>.*?</recalled>", shown(prompt), re.DOTALL)
    assert "5821" in str(ours) and "system-reminder" not in str(ours)
    assert rules.text_of(prompt.messages[-1]).count("<system-reminder>") == 2
    assert thread.search("rule7")


def test_a_day_is_found_by_how_long_ago_it_was(library):
    thread = library.open_context_governor("t", token_budget=500, recent_token_budget=64)
    for days in range(90, 0, -1):
        when = datetime.now().astimezone() - timedelta(days)
        thread.record("user", f"For supper I cooked dish{days}.", occurred_at=when)
    chatter(thread, 4)
    for days, phrase in (2, "the day before yesterday"), (21, "three weeks ago"):
        assert f"dish{days}." in shown(thread.build_prompt(focus=f"What did I cook {phrase}?"))


@pytest.mark.parametrize(("stored", "asked"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_two_unicode_spellings_of_a_word_match(library, stored, asked):
    texts = {
        "회의록": "회의록.txt 파일을 옮겼다",
        "バグ": "ゲートのバグを直した",
        "йогурт": "купил йогурт",
    }
    thread = small(library)
    for word, text in texts.items():
        word, text = unicodedata.normalize(asked, word), unicodedata.normalize(stored, text)
        library.shelve(text)
        thread.record("user", text)
        assert library.consult(word)[0].record.text == thread.search(word)[0].text == text


def test_minilm_is_not_asked_about_a_script_that_it_cannot_read(modelled):
    wanted = "Το κλειδί της αποθήκης είναι κάτω από τη γλάστρα, δίπλα στην πόρτα του κήπου."
    for text in wanted, "Πού είναι ο σταθμός;", "Πού είναι τα παιδιά;":
        modelled.shelve(text)
    first, *_ = hits = modelled.consult("κλειδιά αποθήκη")
    assert first.record.text == wanted and len(hits) == 1


@pytest.mark.parametrize(
    ("asked", "by_meaning"),
    [
        ("Chìa khóa nhà kho để ở đâu?", False),
        (unicodedata.normalize("NFD", "Chìa khóa nhà kho để ở đâu?"), False),
        ("Where did I eat phở with Nguyễn?", True),
        ("Çocuğum şu küçük gölü gördü mü?", True),
    ],
)
def test_vietnamese_is_searched_by_words_alone_but_a_vietnamese_name_is_not(asked, by_meaning):
    assert named("minilm").reads(asked) == by_meaning


def test_a_flush_waits_for_the_books_that_the_thread_may_see(open_library):
    class Slow(Words):
        def embed(self, texts):
            time.sleep(0.3 * any("kiln" in text for text in texts))
            done.extend(texts)
            return super().embed(texts)

    done, library = [], open_library(Slow())
    thread = library.open_context_governor("t")
    library.shelve("The kiln fires at 1240 degrees.")
    assert thread.flush() and "The kiln fires at 1240 degrees." in done
