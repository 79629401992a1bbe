"""The benchmark harness runs, and its measures can tell good from bad. No peer is needed."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from bench import datasets, rivals, tokens
from bench.__main__ import main
from bench.crashes import crash
from bench.evidence import share
from bench.ledger import FAULTS
from bench.needs import EDIT, SAID, TODOS, needs
from bench.power import power_cuts
from bench.validity import Provider
from library_of_context.recall.signals import WEIGHTS
from tests.support.dialogue import filler, step, user

FACT = "I keep the spare key to the boathouse under the green watering can."
ASKED = "Where is the spare key to the boathouse?"
FILLER = [f"On day {n} it rained, so we stayed in and played cards till late." for n in range(30)]
LOCOMO = {
    "conversation": {
        "session_1_date_time": "1:56 pm on 8 May, 2023",
        "session_1": [
            {"speaker": ("Ada", "Ben")[n % 2], "dia_id": f"D1:{n}", "text": text}
            for n, text in enumerate([FACT, *FILLER])
        ],
    },
    "qa": [
        {"question": ASKED, "evidence": ["D1:0"], "category": 4},
        {"question": "Where is Ben's yacht?", "evidence": ["D1:1"], "category": 5},
    ],
}
LONGMEMEVAL = {
    "question": ASKED,
    "question_type": "single-session-user",
    "question_date": "2023/06/01 (Thu) 09:00",
    "haystack_dates": ["2023/05/21 (Sun) 10:00", "2023/05/20 (Sat) 10:00"],
    "haystack_sessions": [
        [{"role": "user", "content": text} for text in FILLER],
        [{"role": "user", "content": FACT, "has_answer": True}],
    ],
}


@pytest.fixture
def bench(tmp_path):
    def run(*arguments):
        places = ["--output", tmp_path / "out", "--cache", tmp_path / "cache"]
        done = CliRunner().invoke(
            main, list(map(str, [*arguments, *places])), catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
        return json.loads((tmp_path / "out" / f"{arguments[0]}.json").read_text())["rows"]

    return run


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "published.json").write_text(json.dumps([LOCOMO]))
    (folder / "one.json").write_text(json.dumps(LONGMEMEVAL))
    return folder


def test_both_data_sets_are_read_in_time_order_without_unanswerable_questions(data):
    for chat in datasets.chats([data]):
        (question,) = chat.questions
        assert question.evidence == [chat.turns[0].text]


def test_a_file_of_another_kind_is_refused_by_name(tmp_path):
    (file := tmp_path / "other.json").write_text("[1]")
    done = CliRunner().invoke(main, ["recall", str(file)])
    assert done.exit_code == 1 and "other.json is not LoCoMo" in done.output


def test_evidence_counts_only_if_nearly_all_of_it_is_shown():
    question = datasets.Question(ASKED, "any", [FACT, FILLER[0]])
    assert share(question, [{"content": f"{FACT.upper()} {FILLER[0][:30]}"}]) == 0.5


def test_a_peers_hits_fill_the_budget_and_one_too_large_is_skipped():
    turns = [datasets.Turn("user", text) for text in FILLER]
    prompt = rivals.packed(turns, ASKED, ["word " * 400, FACT, *FILLER], 300)
    assert 280 < tokens.size(prompt) <= 300 and FACT in tokens.text(prompt)


def test_recall_gives_a_table_and_a_plot(bench, data, tmp_path):
    rows = bench("recall", data, "--system", "ours", "--budgets", "400")
    assert [(row["400"], row["Over budget"]) for row in rows] == [(100, 0)] * 2
    assert (tmp_path / "out" / "recall.png").stat().st_size


def test_an_everyday_user_is_asked_in_new_chats(bench):
    user = Path(__file__).parents[1] / "bench" / "data" / "everyday" / "murdo.json"
    (row,) = bench("everyday", user, "--system", "ours")
    assert (row["Evidence %"], row["Misleading %"]) == (100, 0)


def test_each_signal_has_its_gain_on_each_data_set(bench, data):
    usual, _, *gains = bench("signals", data)
    assert usual == {"Ranking": "All signals", "LongMemEval": 100, "LoCoMo": 100}
    assert [row["Ranking"].strip("`") for row in gains] == [signal.__name__ for signal in WEIGHTS]


def test_a_set_in_the_plain_layout_is_asked_in_real_turns_and_billed(bench, tmp_path):
    turns = [[("user", "assistant")[n % 2], text, None] for n, text in enumerate(FILLER)]
    asked = {"text": "And where is it?", "kind": "follow-up", "evidence": [FACT]}
    asked["before"] = [
        ["user", "Does the boathouse have a key?", None],
        ["assistant", "Yes.", None],
    ]
    (folder := tmp_path / "own").mkdir()
    (folder / "a.json").write_text(
        json.dumps({"turns": turns, "books": [FACT], "questions": [asked]})
    )
    rows = bench("live", folder, "--budgets", "400")
    assert [(row["Data"], row["Evidence %"]) for row in rows] == [("own", 100)] * 2
    assert [row["Turn 5"] for row in bench("cost", folder, "--turns", "5")] == [1, 1]


def tool_loop(steps):
    messages = [{"role": "user", "content": "Fix the parser."}]
    for n in range(steps):
        thought = {"type": "thinking", "thinking": f"Step {n}.", "signature": f"signed-{n}"}
        call = {"type": "tool_use", "id": f"c{n}", "name": "read", "input": {"path": "parser.py"}}
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": " ".join(FILLER[:9])}
        messages.append({"role": "assistant", "content": [thought, call]})
        messages.append({"role": "user", "content": [result]})
    return messages


def test_a_window_that_slides_is_judged_invalid():
    provider, run = Provider("anthropic", 10_000), tool_loop(3)
    assert not provider.faults(run[:1], run[:1], run[1])
    assert not provider.faults(run[:3], run[:3], run[3])
    assert provider.faults(run[:5], [run[0], *run[3:5]], run[5]) == {"Refused"}
    assert provider.faults(run[:5], [], run[5]) == {"Refused", "Task lost"}


def test_agents_are_replayed_beside_the_whole_history(bench, tmp_path):
    (file := tmp_path / "run.json").write_text(json.dumps({"messages": tool_loop(12)}))
    ours, masking, whole = bench("agents", file, "--budget", 1500, "--no-trim")
    assert ours["Valid %"] == masking["Valid %"] == 100
    assert whole["Over budget"] and whole["Cost"] == 1


def test_the_whole_bill_falls_when_a_pause_makes_a_cut_free(bench, tmp_path):
    steps = (step("anthropic", filler(5000, n), command=f"cat log{n}") for n in range(9))
    messages = [user("Read the logs."), *(message for some in steps for message in some)]
    times = [f"2026-10-01T1{int(n > 14)}:00:{n:02}Z" for n in range(len(messages))]
    (file := tmp_path / "run.json").write_text(json.dumps({"messages": messages, "times": times}))
    ours, masking, whole = bench("bills", file, "--no-cliff")
    assert ours["Bill"] < 0.95 and whole["Bill"] == 1
    assert masking["Tokens a request"] == pytest.approx(ours["Tokens a request"], rel=0.1)


def test_a_request_is_judged_by_what_the_next_step_needed():
    def calling(name, **given):
        block = {"type": "tool_use", "id": "c", "name": name, "input": given}
        return {"role": "assistant", "content": [block]}

    def said(text):
        return {"role": "user", "content": text}

    todos = calling("TodoWrite", todos=[{"content": "Mend it", "status": "pending"}])
    history = [said("Use tabs."), todos, said("Go.")]
    history.append(said([{"type": "tool_result", "tool_use_id": "c", "content": "  7→x = 1"}]))
    edit = calling("Edit", old_string="x = 1")
    assert dict(needs(history, edit, history)) == {EDIT: True, SAID: True, TODOS: True}
    quoted = [said("<paged_out>Use tabs.</paged_out>"), said("Go.")]
    assert dict(needs(history, edit, quoted)) == {EDIT: False, SAID: False, TODOS: False}


@pytest.mark.heavy
def test_turns_are_timed_beside_the_floor(bench):
    sizes = "--events", 20, "--books", 10, "--others", 0, "--turns", 2, "--distinct", 10
    assert [row["Case"] for row in bench("turns", *sizes)][1:] == ["20 events, 10 books", "Floor"]


@pytest.mark.heavy
def test_power_cuts_lose_nothing_unless_the_disk_lies(tmp_path):
    assert not any(map(power_cuts(tmp_path / "honest", 8).get, FAULTS))
    assert any(map(power_cuts(tmp_path / "lying", 12, honours_sync=False).get, FAULTS))


def test_a_few_kills_lose_nothing(database):
    counts = crash(database, kills=5)
    assert counts["Acknowledged writes"] and not any(counts[fault] for fault in FAULTS)


@pytest.mark.heavy
def test_a_turns_time_is_the_sum_of_its_parts(bench):
    *parts, total, _, _ = bench("spending", "--events", 20, "--turns", 5, "--distinct", 10)
    assert total["ms a turn"] == pytest.approx(sum(part["ms a turn"] for part in parts), rel=0.01)


@pytest.mark.heavy
def test_each_way_to_find_the_nearest_vectors_finds_most_of_them(bench):
    rows = bench("scans", "--vectors", 300, "--distinct", 10)
    assert len(rows) == 5 and all(row["Found %"] > 40 for row in rows)


@pytest.mark.heavy
def test_a_feature_is_timed_through_each_interface_that_has_it(tmp_path):
    sizes = "--events", 20, "--runs", 1, "--distinct", 10, "--cache", tmp_path / "cache"
    words = "features", "--store", "sqlite", "--only", "Shelve a book", *map(str, sizes)
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    (row,) = (line for line in done.output.splitlines() if "Shelve a book" in line)
    assert row.count("(x") == 4
