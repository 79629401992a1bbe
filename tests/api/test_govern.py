import base64
import copy
import io
import json
import re
import struct

import pypdf
import pytest

from library_of_context import BudgetError
from tests.support import rules
from tests.support.dialogue import DIALECTS, call, filler, reply, results, step, user
from tests.support.threads import shown

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def governor(library, budget=4000, name="t"):
    return library.open_context_governor(name, token_budget=budget)


def govern(thread, messages, dialect, **options):
    prompt = thread.govern(messages, dialect=dialect, **options)
    rules.accept(prompt, dialect, options.get("tools"))
    return prompt


def run_loop(thread, messages, dialect, steps, size=300, **options):
    """Each reply thinks, and is signed over the request that it answers."""
    for number in range(steps):
        prompt = govern(thread() if callable(thread) else thread, messages, dialect, **options)
        yield prompt
        made, asked = (
            call(command=f"check part_{len(messages)}"),
            (prompt.messages, prompt.system, options.get("tools")),
        )
        messages += reply(dialect, "", [made], f"Step {number} is next.", asked)
        messages += results(dialect, {made.id: filler(size, len(messages))})


@every_dialect
def test_a_transcript_that_fits_comes_back_unchanged_with_its_unknown_parts(library, dialect):
    messages = [user([{"type": "hologram", "depth": [1, None]}]) | {"future": {"a": 1}}]
    made = call(path="a.txt")
    messages += reply(dialect, "Looking.", [made], "Hmm.", (messages, None, None)) + results(
        dialect, {made.id: ""}
    )
    before = copy.deepcopy(messages)
    prompt = govern(governor(library), messages, dialect)
    assert json.dumps(prompt.messages) == json.dumps(before)
    prompt.messages[0]["future"]["a"] = 2
    assert (messages, prompt.system) == (before, None)


@every_dialect
def test_system_text_and_protected_text_go_where_the_dialect_wants_them(library, dialect):
    thread = governor(library)
    thread.protect("Never deploy on Fridays.")
    prompt = govern(thread, [user("Hello.")], dialect, system="Be brief.")
    whole = "Be brief.\n\nNever deploy on Fridays."
    if dialect == "openai":
        assert (prompt.system, prompt.messages[0]) == (None, {"role": "system", "content": whole})
    else:
        assert (prompt.system, prompt.messages) == (whole, [user("Hello.")])
    again = govern(thread, prompt.messages, dialect, system=prompt.system or "Be brief.")
    assert shown(again) == shown(prompt)


@every_dialect
def test_parallel_calls_stay_with_their_results_at_every_budget(library, dialect):
    calls = [call(depot=name) for name in "abc"]
    messages = [user("check the depots"), *reply(dialect, calls=calls)]
    messages += results(
        dialect, {c.id: filler(n) for c, n in zip(calls, (900, 20, 20), strict=True)}
    )
    for tail in [], [*reply(dialect, "All is well."), user("And the vans?")]:
        for budget in range(256, 1400, 23):
            prompt = govern(governor(library, budget, str(len(tail))), messages + tail, dialect)
            assert len({c.id in json.dumps(prompt.messages) for c in calls}) == 1


@every_dialect
@pytest.mark.parametrize("answered", [0, 1])
def test_an_interrupted_call_is_closed_and_the_thread_goes_on(open_library, dialect, answered):
    calls = [call(), call()]
    messages = [
        user("Go."),
        *reply(dialect, calls=calls),
        *results(dialect, {c.id: "fine" for c in calls[:answered]}),
    ]
    govern(governor(open_library()), messages, dialect)
    prompt = govern(governor(open_library()), [*messages, user("carry on")], dialect)
    assert shown(prompt).count("interrupted") == 2 - answered
    assert prompt.event_count == len(messages) + 1


@every_dialect
def test_a_result_whose_call_the_host_dropped_becomes_text(library, dialect):
    prompt = govern(
        governor(library), [*results(dialect, {"gone": "42 rows"}), user("And?")], dialect
    )
    assert "[tool result]\n42 rows" in shown(prompt)


@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
@pytest.mark.parametrize(("budget", "kept"), [(2000, False), (6000, True)])
def test_reasoning_is_sent_unchanged_or_dropped_whole(library, dialect, budget, kept):
    made, messages = call(), [user("Think.")]
    messages += reply(dialect, "", [made], filler(3000), (messages, None, None))
    if dialect == "anthropic":
        messages[1]["content"].insert(1, {"type": "redacted_thinking", "data": "sealed"})
    messages += results(dialect, {made.id: "done"})
    prompt = govern(governor(library, budget), messages, dialect)
    assert (prompt.messages == messages) if kept else not re.search("quiet|sealed", shown(prompt))
    assert made.id in json.dumps(prompt.messages)


@every_dialect
def test_a_long_loop_fits_keeps_its_request_and_loses_nothing(library, dialect):
    thread, messages = governor(library, 8000), [user("Find the stuck valve.")]
    for prompt in run_loop(thread, messages, dialect, 60, size=2000):
        assert "Find the stuck valve." in shown(prompt)
    tokens = 300_000 if dialect == "openai" else 30_000  # a log of megabytes is slow, so only once
    log = f"{filler(tokens // 5)}ERROR: pump 4 overheated\n{filler(tokens)}"
    log += f"part K-19 jammed\n{filler(tokens, 1)}exit status 3"
    prompt = govern(thread, messages + step(dialect, log), dialect)
    assert "pump 4 overheated" in shown(prompt) and "exit status 3" in shown(prompt)
    match = thread.search("K-19")[0]
    assert f'"{match.event_id}"' in shown(prompt)
    assert "K-19 jammed" in thread.read(match.event_id, offset=match.offset).text
    assert thread.read(match.event_id).total_chars == len(log)


@every_dialect
@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "a.py", "text": filler(9000)},
        {"rows": list(range(9000))},
        {f"k{n}": n for n in range(3000)},
    ],
    ids=["text", "list", "keys"],
)
def test_an_oversized_argument_becomes_a_stub_and_stays_json(library, dialect, arguments):
    prompt = govern(
        governor(library), [user("Write it."), *step(dialect, "ok", **arguments)], dialect
    )
    assert "this stands for an argument" in shown(prompt)
    assert ("a.py" in shown(prompt)) == ("path" in arguments)


@every_dialect
def test_requests_append_between_rare_cuts_even_across_restarts(open_library, dialect):
    previous, cuts = [], 0
    for prompt in run_loop(
        lambda: governor(open_library(), 8000), [user("Audit it.")], dialect, 45
    ):
        if prompt.account["cut"]:
            cuts += 1
            assert prompt.token_count < 0.55 * 8000
        else:
            assert json.dumps(prompt.messages[: len(previous)]) == json.dumps(previous)
        previous = prompt.messages
    assert 1 <= cuts <= 4


def test_thinking_goes_when_protected_text_or_a_recalled_book_changes(library):
    thread, messages = governor(library, 20_000), [user("Service the kiln.")]
    library.shelve("The kiln must cool first.", book_id="b")
    for change in (
        (lambda: None),
        (lambda: thread.protect("Wear gloves.")),
        (lambda: library.delete("b")),
    ):
        change()
        *_, last = run_loop(thread, messages, "anthropic", 3)
        assert shown(last).count("is next.") == 2
    assert "must cool" not in shown(last)


@every_dialect
def test_a_cut_keeps_the_task_what_was_done_and_what_failed(library, dialect):
    messages = [user("Make the login test pass.")]
    messages += step(
        dialect, f"def check_token(): ...\n{filler(900)}", "read_file", path="src/auth.py"
    )
    messages += step(dialect, f"{filler(900)}AssertionError: token expired", command="pytest -x")
    messages += step(dialect, "saved", "edit", path="src/clock.py", text="x")
    messages += [*reply(dialect, "The clock was wrong. Shall I tidy up?"), user("Yes, do.")]
    *_, last = run_loop(governor(library), messages, dialect, 12)
    card = re.search(r"(?s)<paged_out>.*</paged_out>", shown(last))[0]
    assert last.messages[0] == messages[0] and "Shall I tidy up?" in shown(last)
    for line in (
        "pytest -x -> AssertionError: token expired",
        "changed in src: clock.py",
        "read in src: auth.py",
    ):
        assert line in card
    name = re.search(r"\[(\S+)\] run pytest", card)[1]
    assert governor(library).read(name).text.endswith("token expired")


def test_instructions_from_the_opening_and_the_middle_outlive_cuts(library):
    messages = [user("Project rules: use tabs."), user("Fix the build.")]
    messages += [
        *step("responses", "ok"),
        {"role": "developer", "content": "The sandbox is read-only."},
    ]
    tools = governor(library).history_tools("responses")
    *_, last = run_loop(governor(library), messages, "responses", 20, tools=tools)
    assert last.paged_out_events and last.messages[0] == messages[0]
    assert messages[4] in last.messages and last.system is None


def test_cache_markers_stay_useful_and_legal(library):
    marker = {"cache_control": {"type": "ephemeral"}}
    messages = [user("Go.")]
    for number in range(30):
        messages += step("anthropic", filler(300, number))
    for index in 2, -1:
        messages[index]["content"][-1] |= marker
    prompt = govern(governor(library), messages, "anthropic")
    marked = [
        i
        for i, message in enumerate(prompt.messages)
        if "cache_control" in rules.blocks(message)[-1]
    ]
    assert marked == [0, len(prompt.messages) - 1]


@every_dialect
def test_the_model_can_page_things_back_in(library, dialect):
    thread = governor(library)
    tools, messages = (
        thread.history_tools(dialect),
        [user("Go."), *step(dialect, f"{filler(5000)}the spare fuse is violet\n{filler(5000, 1)}")],
    )

    def ask(name, **arguments):
        govern(thread, messages, dialect, tools=tools)
        messages.extend(reply(dialect, calls=[call(name, **arguments)]))
        made = (messages[-1].get("tool_calls") or messages[-1].get("content") or [messages[-1]])[0]
        answer = thread.answer(made, dialect=dialect)
        messages.extend([user([answer]) if dialect == "anthropic" else answer] if answer else [])
        return answer and rules.text_of(answer)

    name, offset = re.search(
        r'id "(\S+)", offset (\d+)', ask("search_history", subject="spare fuse")
    ).groups()
    assert "violet" in ask("read_history", id=name, offset=int(offset))
    assert "violet" in shown(govern(thread, messages, dialect, tools=tools))
    assert [match.event_id for match in thread.search("violet")] == [name]
    assert "no event" in ask("read_history", id="wrong")
    assert ask("another_tool") is None


def test_tools_count_and_an_impossible_budget_says_which_and_by_how_much(library):
    tools = [{"type": "function", "function": {"name": "f", "description": filler(900)}}]
    assert (
        govern(governor(library), [user("Hi.")], "openai", tools=tools).account["tokens"]["tools"]
        > 900
    )
    with pytest.raises(
        BudgetError, match=r"tool definitions \d+.*which is \d+ over the budget of 800"
    ):
        governor(library, 800).govern([user("Hi.")], tools=tools)
    with pytest.raises(BudgetError, match="newest step"):
        governor(library, 800).govern([user([{"type": "hologram", "data": filler(900)}])])


def test_media_is_charged_by_its_size_and_left_out_if_it_cannot_fit(library):
    def block(kind, media_type, data):
        return {
            "type": kind,
            "source": {
                "type": "base64",
                "media_type": media_type,
                "data": base64.b64encode(data).decode(),
            },
        }

    png = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 560, 280) + bytes(40)
    writer, pdf = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(3):
        writer.add_blank_page(100, 100)
    writer.write(pdf)
    for media, cost in (
        (block("image", "image/png", png), 200),
        (block("document", "application/pdf", pdf.getvalue()), 9000),
    ):
        prompt = govern(governor(library, 20_000), [user([media])], "anthropic")
        assert cost < prompt.account["tokens"]["recent"] < cost + 10
    assert "document left out" in shown(govern(governor(library), [user([media])], "anthropic"))


@pytest.mark.parametrize(
    ("dialect", "field"), [("anthropic", "cache_read_input_tokens"), ("openai", "prompt_tokens")]
)
def test_reported_usage_corrects_the_margin_for_good(open_library, dialect, field):
    thread, messages = governor(open_library()), [user("Go.")]
    *_, last = run_loop(thread, messages, dialect, 6)
    thread.report_usage({field: int(1.7 * rules.size(last.messages)), "output_tokens": 9})
    for prompt in run_loop(governor(open_library()), messages, dialect, 20):
        assert 1.7 * rules.size(prompt.messages) <= 4000
    with pytest.raises(ValueError, match="usage"):
        governor(open_library()).report_usage({"tokens": 5})


def test_one_new_message_is_all_that_is_counted_and_stored(library):
    counted = []
    thread = library.open_context_governor(
        "t", token_budget=100_000, tokenizer=lambda t: counted.append(t) or len(t) // 4
    )
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": f"Message {n}."} for n in range(2000)
    ]
    thread.govern(messages)
    counted.clear()
    assert thread.govern([*messages, user("One more.")]).event_count == 2001
    assert counted == ["One more."]
