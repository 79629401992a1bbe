"""What is in force after a run of messages."""

import pytest

from library_of_context.dialects import DIALECTS
from library_of_context.dialects.state import Ledger
from tests.support.dialogue import reply, step, user

START = [user("Go."), *reply("openai", "Going.")]


def ledger(name, messages):
    return Ledger(enumerate(map(DIALECTS[name].carried_state, messages)))


def after_the_start(name, messages):
    kept = ledger(name, [*START, *messages]).in_force
    return [(k.position - 2, k.reason, k.required) for k in kept if k.position >= 2]


def system(*blocks, **fields):
    return {"role": "system", "content": list(blocks), **fields}


def test_the_opening_is_required_and_ends_at_the_models_first_turn():
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"name": "run"}]}
    opening = [tools, {"role": "developer", "content": "Be brief."}, user("Fix it.")]
    kept = ledger("responses", [*opening, *step("responses", "ok"), user("More.")]).in_force
    assert sorted(kept) == [(0, "tools", True), (1, "instructions", True), (2, "task", True)]


def test_a_setting_is_superseded_only_by_the_same_setting():
    updates = [{"reasoning": {"effort": "low"}}, {"text": {"format": {}}}]
    updates += [{"reasoning": {"effort": "high"}}]
    items = [{"type": "configuration_update", **update} for update in updates]
    assert after_the_start("responses", items) == [(2, "settings", True), (1, "settings", True)]


def test_a_removed_tool_keeps_its_definition_but_not_an_earlier_offer():
    defined = {"type": "tool_definition", "definition": {"name": "saw"}}
    named = {"type": "tool_reference", "name": "saw"}
    changes = ("tool_addition", defined), ("tool_addition", named), ("tool_removal", named)
    messages = [system({"type": kind, "tool": tool}) for kind, tool in changes]
    assert after_the_start("anthropic", messages) == [(2, "tools", True), (0, "tools", True)]


def test_a_failed_compaction_supersedes_nothing():
    blocks = [{"type": "compaction", "content": text} for text in ("old", "new", None)]
    messages = [{"role": "assistant", "content": [block]} for block in blocks]
    assert after_the_start("anthropic", messages) == [(1, "compaction", True)]


@pytest.mark.parametrize("later", [[], [*reply("anthropic", "Ok."), user("Next.")]])
def test_an_instruction_for_one_turn_lapses_at_the_next(later):
    brief = system({"type": "text", "text": "Be brief."}, clear_at="next_user_message")
    expected = [] if later else [(1, "instructions", False)]
    assert after_the_start("anthropic", [user("Now."), brief, *later]) == expected


def test_the_first_and_last_task_are_required_and_a_report_is_not_a_task():
    def told(author, recipient, text):
        return {"type": "agent_message", "author": author, "recipient": recipient, "content": text}

    items = [told("/root", "/root/a", f"Task {n}.") for n in range(3)]
    kept = after_the_start("responses", [*items, told("/root/a/b", "/root/a", "Done.")])
    assert kept == [(2, "task", True), (0, "task", True), (1, "task", False)]


def test_the_newest_unknown_item_of_each_type_comes_first_and_none_is_required():
    items = [{"type": "mood", "n": 0}, *({"type": "tick", "n": n} for n in range(3))]
    assert after_the_start("responses", items) == [(p, "unknown item", False) for p in (3, 0, 2, 1)]


def test_a_late_result_is_tied_to_its_call_which_is_in_force_until_then():
    call, output = step("responses", "ok")
    messages = [*START, {**call, "async": True}, *step("responses", "other")]
    assert (2, "open call", False) in ledger("responses", messages).in_force
    answered = ledger("responses", [*messages, output])
    assert (answered.tied(5), answered.whole, len(answered.in_force)) == ({2}, set(), 1)
