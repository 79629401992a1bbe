"""Whatever an agent and its host do, at any budget, a strict provider accepts every request."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from library_of_context import BudgetError
from tests.support import modes, rules
from tests.support.dialogue import call, citing, document, filler, reply, results, user
from tests.support.threads import shown

SIZES = st.sampled_from([10, 10, 40, 200, 900, 4000])
TEXTS = st.one_of(SIZES.map(filler), st.text(min_size=1, max_size=30).filter(str.strip))
MOVES = st.lists(
    st.one_of(
        st.tuples(
            st.just("step"),
            st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3),
            st.booleans(),
        ),
        st.tuples(st.sampled_from(["turn", "interrupt", "edit", "compact"]), TEXTS, st.booleans()),
        st.tuples(
            st.sampled_from(["protect", "forget", "echo", "budget"]),
            st.integers(256, 9000),
            st.just(False),
        ),
    ),
    max_size=16,
)
_names = itertools.count()


@pytest.mark.parametrize("mode", modes.MODES)
@settings(max_examples=settings.default.max_examples // 4)
@given(budget=st.integers(256, 9000), moves=MOVES, system=st.sampled_from([None, "Be brief."]))
def test_every_request_is_valid_fits_and_keeps_the_task(library, mode, budget, moves, system):
    dialect, model, _ = modes.MODES[mode]
    name, messages, task = f"t{next(_names)}", [user("TASK 0", dialect)], "TASK 0"
    previous, appends = None, False
    for number, (move, value, thinks) in enumerate([*moves, ("end", None, False)], 1):
        thread = library.open_context_governor(name, token_budget=budget, model=model)
        before = json.dumps(messages)
        try:
            prompt = thread.govern(messages, dialect=dialect, system=system)
        except BudgetError:
            assert budget < 700
            return
        if mode == "manual-thinking" and budget < 700:  # there may be no room for the thinking
            return
        modes.accept(prompt, mode)
        assert json.dumps(messages) == before
        assert task in shown(prompt) or budget < 700
        if appends and not prompt.account["cut"]:
            assert prompt.messages[: len(previous)] == previous
        previous, appends = prompt.messages, move in ("step", "turn", "interrupt")
        thought = f"Thought {number}." * thinks, (prompt.messages, prompt.system, None)
        if move == "step":
            calls = [call(text=argument) for argument, _ in value]
            messages = messages + reply(mode, "", calls, *thought)
            messages += results(
                dialect, {c.id: output for c, (_, output) in zip(calls, value, strict=True)}
            )
        elif move in ("turn", "interrupt"):
            messages = messages + reply(mode, value, [call()] * (move == "interrupt"), *thought)
            if dialect == "anthropic" and move == "turn":
                messages[-1]["content"].append(citing(prompt.messages))
            elif dialect == "anthropic":
                messages[-1]["content"][-1]["toolset_name"] = "computer"
        elif move == "edit":
            messages = (
                messages[: max(i for i, m in enumerate(messages) if task in rules.text_of(m))]
                if task
                else []
            )
        elif move == "compact":
            messages = [user(f"Summary. {value}", dialect)]
            if dialect == "anthropic" and thinks:
                block = {"type": "compaction", "content": f"Summary {number}.", "signature": "s"}
                messages = [{"role": "assistant", "content": [block]}]
            messages += reply(mode, "Understood.") if mode == "template" else []
        elif move == "protect" and len(prompt.protected_event_ids) < 3:
            thread.protect(f"Rule {number}.")
        elif move == "forget":
            thread.forget(prompt.recent_event_ids[value % len(prompt.recent_event_ids)])
            task = ""
        elif move == "echo":
            messages = prompt.messages
        elif move == "budget":
            budget = value
        if move in ("turn", "interrupt", "edit", "compact"):
            messages = [*messages, user(f"{(task := f'TASK {number}')} {value}", dialect)]
            if dialect == "anthropic" and not thinks:
                messages[-1]["content"] = [
                    *rules.blocks(messages[-1]),
                    document(filler(60, number)),
                ]
