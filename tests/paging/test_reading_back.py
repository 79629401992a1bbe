"""What was paged out comes back in one call: by a pattern, by a search, or as an image."""

import base64
import json

import pytest

from library_of_context import InputError
from tests.support import rules
from tests.support.dialogue import ALL_DIALECTS, call, png, reply, results, step, user
from tests.support.programs import Daemon, McpProcess, stored_bytes
from tests.text.results import FORMS, orders

every_dialect = pytest.mark.parametrize("dialect", ALL_DIALECTS)
ORDERS = orders(300)
FAILED = 3, 11, 22, 35
FILE = png(32, 32, 7)
BASE64 = base64.b64encode(FILE).decode()
URL = f"data:image/png;base64,{BASE64}"
IMAGES = {
    "openai": {"type": "image_url", "image_url": {"url": URL}},
    "responses": {"type": "input_image", "image_url": URL},
    "anthropic": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": BASE64},
    },
    "gemini": {"inlineData": {"mimeType": "image/png", "data": BASE64}},
    "bedrock": {"image": {"format": "png", "source": {"bytes": FILE}}},
}


def holding(library, messages, dialect="openai", **options):
    thread = library.open_context_governor("t", token_budget=12_000, **options)
    thread.govern(messages, dialect=dialect)
    return thread


def last_id(thread):
    return thread.events()[-1].event_id


def used(thread, dialect, name, **arguments):
    """The model's call of a history tool, and the message that answers it."""
    (asking,) = reply(dialect, calls=[call(name, **arguments)])
    (made,) = asking.get("tool_calls") or asking.get("content") or asking.get("parts") or [asking]
    answer = thread.answer(made, dialect=dialect)
    field = "parts" if dialect == "gemini" else "content"
    is_message = dialect in ("openai", "responses")
    return [asking, answer if is_message else {"role": "user", field: [answer]}]


def answer(thread, name, **arguments):
    return used(thread, "openai", name, **arguments)[1]["content"]


def listing(form="MCP, printed", dialect="openai"):
    return [user("List them.", dialect), *step(dialect, FORMS[form](ORDERS), "list_orders")]


@every_dialect
def test_a_pattern_gives_whole_records_and_their_count(library, dialect):
    thread = holding(library, listing(dialect=dialect), dialect)
    page = thread.read(last_id(thread), pattern="ORD-0027[15]")
    assert [json.loads(line.rstrip(",")) for line in page.text.splitlines()] == ORDERS[271:276:4]
    assert (page.matches, page.total_units, page.unit) == (2, 300, "record")
    said = rules.text_of(used(thread, dialect, "read_history", id=page.id, pattern="ORD-00271"))
    assert ORDERS[271]["tracking"] in said and "matches 1 of 300 records" in said


def test_many_matches_come_in_pages_of_whole_rows(library):
    thread = holding(library, listing("CSV"))
    offset, pages = 0, []
    while offset is not None:
        pages.append(thread.read(last_id(thread), pattern="Genk", offset=offset, max_chars=2000))
        offset = pages[-1].next_offset
    header, *rows = (line for page in pages for line in page.text.splitlines())
    assert len(pages) > 2 and {page.matches for page in pages} == {100} and "tracking" in header
    assert [row.rpartition(",")[2] for row in rows] == [row["tracking"] for row in ORDERS[::3]]


def test_each_result_of_one_message_is_matched_in_its_own_form(library):
    made = [call("list_orders", page=n) for n in range(2)]
    pages = {c.id: FORMS["MCP, printed"](ORDERS[n::2]) for n, c in enumerate(made)}
    messages = [user("Go."), *reply("anthropic", calls=made), *results("anthropic", pages)]
    thread = holding(library, messages, "anthropic")
    page = thread.read(last_id(thread), pattern="ORD-0000[12]")
    assert (page.matches, page.total_units) == (2, 300)


def test_a_book_is_read_by_a_pattern_too(library):
    book = library.shelve("cone 6: 1222\ncone 10: 1285")
    assert holding(library, [user("Hi.")]).read(book.id, pattern="cone 10").text == "cone 10: 1285"


def test_no_match_and_a_bad_pattern_are_told_apart(library):
    thread = holding(library, listing())
    name = last_id(thread)
    assert "matches 0 of 300" in answer(thread, "read_history", id=name, pattern="ORD-9")
    assert answer(thread, "read_history", id=name, pattern="(").startswith("Error: `pattern`")
    assert "characters in all" in answer(thread, "read_history", id=name, pattern=None)
    with pytest.raises(InputError, match="`pattern`"):
        thread.read(name, pattern="(?=a)")


def test_a_pattern_and_an_image_are_read_over_http_and_mcp(library, database):
    thread = holding(library, [user([IMAGES["openai"]]), *listing()[1:]])
    first, asked = thread.events()[0].event_id, {"session_id": "t", "event_id": last_id(thread)}
    library.close()
    with Daemon(database) as daemon:
        page = daemon.request("POST", "/context/read", asked | {"pattern": "ORD-00271"}).value
        assert page["matches"] == 1 and ORDERS[271]["tracking"] in page["text"]
        assert daemon.request("POST", "/context/read", asked | {"pattern": "("}).status == 400
    with McpProcess("--db", database, "--embedder", "none") as server:
        assert server.call("context_read", **asked, pattern="ORD-00271") == page
        text, image = server.raw("context_read", session_id="t", event_id=first)["content"]
        assert image == {"type": "image", "mimeType": "image/png", "data": BASE64}
        assert BASE64 not in text["text"]


def refunds(dialect, *, at_once=False):
    made = [call("refund_order", order_id=f"A{n}") for n in range(40)]
    said = {
        c.id: json.dumps({"error": "card expired"} if n in FAILED else {"refund": f"RF-{n}"})
        for n, c in enumerate(made)
    }
    messages = [user("Refund them all.", dialect)]
    for calls in [made] if at_once else [[c] for c in made]:
        messages += reply(dialect, calls=calls) + results(
            dialect, {c.id: said[c.id] for c in calls}
        )
    return messages


@pytest.mark.parametrize("at_once", [False, True])
@every_dialect
def test_a_match_in_a_result_comes_with_its_call(library, dialect, at_once):
    thread = holding(library, refunds(dialect, at_once=at_once), dialect)
    said = answer(thread, "search_history", subject="error")
    assert all(f'refund_order order_id=A{n} -> {{"error": "card expired"}}' in said for n in FAILED)


def test_a_match_in_a_call_comes_with_its_result(library):
    thread = holding(library, refunds("openai"))
    (match,) = thread.search("A11")
    (found,) = match.steps
    assert found.text == 'refund_order order_id=A11 -> {"error": "card expired"}'
    assert thread.read(found.event_id).text == '{"error": "card expired"}'


def test_a_search_for_an_absent_id_says_that_nothing_has_it(library):
    thread = holding(library, refunds("openai"))
    assert thread.search("RF-77") == [] and thread.search("rf-7")
    assert answer(thread, "search_history", subject="RF-77") == 'Nothing has "RF-77".'
    said = answer(thread, "search_history", subject="the refund RF-77")
    assert said.endswith('None of these has "RF-77".')


def test_a_call_that_a_search_quoted_is_erased_from_that_result_too(library, database):
    messages = [user("Pay."), *step("openai", "Error: declined", "pay", card="zebra-4417")]
    thread = holding(library, messages)
    paying = thread.events()[1].event_id
    thread.govern(
        messages := messages + used(thread, "openai", "search_history", subject="declined")
    )
    assert "zebra-4417" in messages[-1]["content"]
    thread.forget(paying)
    assert "zebra" not in str(thread.govern(messages).messages)
    assert b"zebra" not in stored_bytes(database)


def showing(dialect):
    return [{"role": "user", "parts" if dialect == "gemini" else "content": [IMAGES[dialect]]}]


@pytest.mark.parametrize("dialect", [name for name in ALL_DIALECTS if name != "openai"])
def test_an_image_is_read_back_as_an_image(library, dialect):
    thread = holding(library, messages := showing(dialect), dialect)
    first = last_id(thread)
    messages += used(thread, dialect, "read_history", id=first)
    assert str(IMAGES[dialect]) in str(messages[-1])
    tools = thread.history_tools(dialect)
    rules.accept(prompt := thread.govern(messages, dialect=dialect, tools=tools), dialect, tools)
    assert str(IMAGES[dialect]) in str(prompt.messages[-1])
    thread.forget(first)
    assert str(IMAGES[dialect]) not in str(thread.govern(messages, dialect=dialect).messages)


def test_a_screenshot_in_a_result_is_read_back_too(library):
    messages = [user("Look."), *step("anthropic", [IMAGES["anthropic"]], "screenshot")]
    thread = holding(library, messages, "anthropic")
    (result,) = used(thread, "anthropic", "read_history", id=last_id(thread))[1]["content"]
    assert result["content"][1:] == [IMAGES["anthropic"]]


@pytest.mark.parametrize(("dialect", "model"), [("openai", None), ("gemini", "gemini-2.5-pro")])
def test_a_model_that_takes_no_image_in_a_result_is_told_so(library, dialect, model):
    thread = holding(library, showing(dialect), dialect, model=model)
    said = str(used(thread, dialect, "read_history", id=last_id(thread)))
    assert "1 image that a tool cannot return" in said and BASE64 not in said
