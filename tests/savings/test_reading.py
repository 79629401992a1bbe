"""Each request in a host's transcripts is found once, with what it held and what it cost."""

import copy

import pytest

from library_of_context.integrations.savings.reading import conversations_in
from tests.savings.transcripts import ClaudeCode, Codex, priced


def lengths(path):
    (conversation,) = conversations_in(path)
    return [call.length for call in conversation.calls]


@pytest.mark.parametrize("host", [ClaudeCode, Codex])
def test_the_bill_is_the_reported_usage_at_list_prices(tmp_path, host):
    made = host().steps(2, 3000).steps(2, 500, pause=900)
    found = priced(path := made.write(tmp_path / "a.jsonl"))
    assert (len(found.sessions), found.requests, lengths(path)) == (1, 4, [1, 3, 5, 7])
    assert found.bills.without.total == pytest.approx(made.bill)
    assert found.bills.without.paused > 0 == found.bills.without.missed


def test_a_result_between_the_blocks_of_a_reply_does_not_split_it(tmp_path):
    made = ClaudeCode()
    made.reply(*({"type": "tool_use", "id": n, "name": "Bash", "input": {}} for n in "ab"))
    for name in "ab":
        made.ask([{"type": "tool_result", "tool_use_id": name, "content": "Done."}])
    made.records[2:4] = made.records[3], made.records[2]
    (conversation,) = conversations_in(made.steps(1, 10).write(tmp_path / "a.jsonl"))
    assert [len(message["content"]) for message in conversation.messages] == [1, 2, 2, 2, 1]


def test_a_rewind_and_a_compaction_shorten_claude_codes_requests(tmp_path):
    made = ClaudeCode()
    made.reply({"type": "text", "text": "Which?"})
    fork = made.parent
    made.ask("These.")
    made.steps(2, 100).parent = fork
    made.ask("No, those.")
    made.steps(1, 100).compact()
    assert lengths(made.steps(1, 100).write(tmp_path / "a.jsonl")) == [1, 3, 5, 3, 1]


def test_a_rollback_and_a_compaction_shorten_codexs_requests(tmp_path):
    made = Codex().steps(1, 100)
    made.ask("And these.")
    made.steps(2, 100).event(type="thread_rolled_back", num_turns=1)
    made.ask("No, those.")
    made.steps(1, 100).records.append({"type": "compacted", "payload": {"message": "So far."}})
    assert lengths(made.steps(1, 100).write(tmp_path / "a.jsonl")) == [1, 4, 6, 4, 1]


@pytest.mark.parametrize("host", [ClaudeCode, Codex])
def test_what_a_fork_copied_is_charged_once(tmp_path, host):
    source = host().steps(2, 100)
    fork = copy.deepcopy(source)
    if host is Codex:
        fork.records.insert(0, {"type": "session_meta", "payload": {"id": "fork"}})
    else:
        fork.fields["sessionId"] = "fork"
    found = priced(
        fork.steps(1, 100).write(tmp_path / "a.jsonl"), source.write(tmp_path / "b.jsonl")
    )
    assert found.bills.without.total == pytest.approx(fork.bill)
    assert {one.id: one.requests for one in found.sessions}["fork"] == 1


def test_a_subagent_counts_towards_its_session(tmp_path):
    main, helper = (
        ClaudeCode().steps(2, 100),
        ClaudeCode(isSidechain=True, agentId="a").steps(3, 100),
    )
    main.records += helper.records
    found = priced(main.write(tmp_path / "a.jsonl"))
    assert [one.requests for one in found.sessions] == [5]
    assert found.bills.without.total == pytest.approx(main.bill + helper.bill)


def test_damage_and_unknown_models_are_left_out_and_counted(tmp_path):
    made = ClaudeCode().steps(1, 100)
    made.ask([{"type": "tool_result"}, {"no": "type"}, 7])
    made.steps(1, 100).ask("Half of an emoji: \ud83d")
    made.steps(1, 100).model = "our-own"
    path = made.steps(1, 100).write(tmp_path / "a.jsonl")
    path.write_bytes(path.read_bytes() + b'[1]\n\xff\n{"type": "assist')
    (other := tmp_path / "b.jsonl").write_text('{"role": "user"}\n')
    found = priced(path, other)
    assert (found.requests, found.unpriced, [*found.skipped]) == (3, {"our-own": 1}, [other])
