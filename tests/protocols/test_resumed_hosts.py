"""A session that only hooks or `import` recorded goes on through the proxy."""

import base64
import json
import uuid

import pytest

from library_of_context import ops
from library_of_context.hosts import HOSTS_WITH_HOOKS
from library_of_context.integrations.hosts import hooks
from library_of_context.model.projects import PROJECT_USER
from tests.integrations import samples
from tests.integrations.samples import TOKEN
from tests.protocols.test_proxy import TOOL, daemon, events, provider, running, send
from tests.support.dialogue import call, png, reply, results, user
from tests.support.programs import cli, eventually, stored_bytes

__all__ = ["daemon", "provider", "running"]
REMINDER = "<system-reminder>\nToday is Friday.\n</system-reminder>"
SUMMARY = {
    "claude-code": "This session is being continued from a previous conversation. Boats.",
    "codex": "Another language model started to solve this problem. Boats.",
}
LATER = "2999-01-01T00:00:00Z"  # than any proxied request
claude_only = pytest.mark.parametrize("session", ["claude-code"], indirect=True)
codex_only = pytest.mark.parametrize("session", ["codex"], indirect=True)
PNG = base64.b64encode(png(8, 8)).decode()
IMAGE = {
    "claude-code": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "text", "text": "[Image source: /tmp/images/1.png]"},
    ],
    "codex": [
        {"type": "input_text", "text": "<image name=[Image #1]>"},
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
        {"type": "input_text", "text": "</image>"},
    ],
}


class Session:
    """A host that fires its hooks and keeps its transcript."""

    def __init__(self, host, daemon, provider):
        self.host, self.daemon, self.provider, self.id = host, daemon, provider, str(uuid.uuid4())
        self.dialect = "responses" if host == "codex" else "anthropic"
        self.messages, self.reminder = [], REMINDER

    def fire(self, name, *, command=False, **fields):
        event = {"session_id": self.id, "hook_event_name": name, **fields}
        if command:
            cli("--db", self.daemon.database, "hook", self.host, stdin=json.dumps(event))
            return None
        with samples.link_to(self.daemon.database) as link:
            project = f"{PROJECT_USER}:{self.id}"  # the tests share a database
            return hooks.answer(self.host, event, link.call, user_id=project)

    def says(self, *texts):
        if self.host == "codex":
            self.messages.append({"role": "developer", "content": "Today is Friday."})
            self.messages += [user([{"type": "input_text", "text": text}]) for text in texts]
        else:
            texts, self.reminder = (self.reminder, *texts), REMINDER
            self.messages.append(user([{"type": "text", "text": text} for text in texts]))

    def shows(self, prompt, image_at):
        self.fire("UserPromptSubmit", prompt=prompt)
        self.says(prompt)
        self.messages[-1]["content"][image_at:image_at] = IMAGE[self.host]
        self.answers("Seen.")
        self.fire("Stop", last_assistant_message="Seen.")

    def starts(self, source):
        self.keeps(self.fire("SessionStart", source=source))

    def keeps(self, context):
        """The host keeps what a hook gives it, which quotes stored text."""
        if self.host == "codex":
            self.messages.append({"role": "developer", "content": context})
        else:
            self.reminder = f"<system-reminder>\n{context}</system-reminder>"

    def answers(self, text, calls=()):
        asked = self.messages, None, [TOOL]
        self.messages += reply(self.dialect, text, calls, "Hmm.", asked)

    def turn(self, *prompts, output="Petrel", answer="Done.", command=False):
        for prompt in prompts:
            self.fire("UserPromptSubmit", command=command, prompt=prompt)
        self.says(*(f"{prompt}\n" for prompt in prompts))
        self.answers("Looking.", [made := call(command="cat boat")])
        used = {"tool_name": made.name, "tool_input": made.arguments, "tool_use_id": made.id}
        self.fire("PostToolUse", **used, tool_response={"stdout": output})
        self.messages += results(self.dialect, {made.id: f"1\t{output}"})
        self.answers(f"{answer}\n")
        self.fire("Stop", last_assistant_message=answer)

    def runs(self, *steps, code=None):
        """One of Codex's scripts. Each step is a command and its output."""
        for command, output in steps:
            used = {"tool_name": "Bash", "tool_input": {"command": command}}
            step_id = f"exec-{uuid.uuid4()}"
            self.fire("PostToolUse", **used, tool_use_id=step_id, tool_response=output)
        lines = (f"text(await tools.exec_command({json.dumps({'cmd': c})}))" for c, _ in steps)
        printed = "".join(json.dumps({"exit_code": 0, "output": output}) for _, output in steps)
        ids = {"call_id": call().id}
        self.messages += [
            {"type": "custom_tool_call", "name": "exec", "input": code or "\n".join(lines), **ids},
            {"type": "custom_tool_call_output", "output": f"Script completed\n{printed}", **ids},
        ]

    def imports(self, folder, records):
        lines = samples.jsonl(records).replace('"s1"', f'"{self.id}"')
        path = samples.saved(folder / "a.jsonl", lines)
        assert samples.imported(self.daemon.database, path).new_events

    def resumes(self, *prompts):
        """The messages that went upstream. The transcript then has the reply."""
        if prompts:
            self.says(*prompts)
        if self.host == "codex":
            sent = send(self.daemon, "/v1/responses", {"input": self.messages}, thread_id=self.id)
        else:
            body = {"messages": self.messages, "tools": [TOOL]}
            sent = send(self.daemon, "/v1/messages", body, x_claude_code_session_id=self.id)
        assert sent.status == 200, sent.value
        self.unchanged = self.provider.seen[-1].messages == self.messages
        answer = {"role": "assistant", "content": sent.value.get("content")}
        self.messages += sent.value.get("output") or [answer]
        eventually(lambda: self.stored()[-1].role == "assistant")
        return str(self.provider.seen[-1].messages)

    def stored(self, word=""):
        return [e for e in samples.stored(self.daemon.database).get(self.id, ()) if word in str(e)]

    def found(self, word):
        matches = self.daemon.post("/context/search", session_id=self.id, subject=word)["matches"]
        return [match for match in matches if word in match["text"]]

    def forget(self, event_id):
        self.daemon.post("/context/forget", session_id=self.id, event_id=event_id)


@pytest.fixture(params=HOSTS_WITH_HOOKS)
def session(request, daemon, provider):
    return Session(request.param, daemon, provider)


def test_each_prompt_and_reply_is_stored_once_and_forgotten_for_good(session):
    word = f"marzipan{session.dialect}"
    session.turn(f"The gate word is {word}. Use {TOKEN}.", answer="It is noted.", command=True)
    session.turn("yes")
    session.turn("yes")
    session.starts("resume")
    for prompt in "yes", "What is in the boat?":
        session.resumes(prompt)
        assert session.unchanged
    assert [len(session.stored(text)) for text in (word, "is noted", "yes")] == [1, 1, 3]
    listed = session.daemon.post("/context/events", session_id=session.id)["events"]
    assert sum(word in event["content"] for event in listed) == 1
    (match,) = session.found(word)
    assert not match["abandoned"]
    session.forget(match["event_id"])
    assert word not in session.resumes("Go on.")
    assert word.encode() not in stored_bytes(session.daemon.database)


def test_what_was_forgotten_before_the_resume_stays_forgotten(session):
    session.turn("My pin is quince.", output="Account damson")
    session.turn("The code is sloe.", "Count the pallets.")
    session.starts("resume")
    for word in "quince", "damson", "sloe":
        session.forget(session.found(word)[0]["event_id"])
    for prompt in "Go on.", "And again.":
        sent = session.resumes(prompt) + str(session.stored())
        assert [word for word in ("quince", "damson", "sloe") if word in sent] == []
    assert [match["abandoned"] for match in session.found("Count the pallets.")] == [False]


def test_a_thread_that_was_forgotten_does_not_come_back(session):
    session.turn("My pin is quince.", output="Account damson", answer="It is sloe.")
    session.starts("resume")
    with samples.link_to(session.daemon.database) as link:
        link.call(ops.ForgetThread(session_id=session.id))
    for prompt in "Count the pallets.", "And again.":
        sent = session.resumes(prompt) + str(session.stored())
        assert prompt in sent and [w for w in ("quince", "damson", "sloe") if w in sent] == []


def test_what_a_compaction_removed_can_still_be_recalled(session):
    session.turn("Read the harbour file.", answer="The harbour gate word is marzipan.")
    session.messages = []
    session.says(*["Read the harbour file."] * (session.host == "codex"), SUMMARY[session.host])
    session.answers("Ready.")
    session.turn("Count pallets.")
    assert "marzipan" in session.resumes("What is the harbour gate word?")
    for word in "harbour file", "marzipan", "Count pallets":
        assert [match["abandoned"] for match in session.found(word)] == [False]


def test_the_index_that_a_hook_gave_loses_a_prompt_that_is_forgotten_later(session):
    session.turn("My pin is quince.")
    session.messages = []
    session.starts("compact")
    session.says(SUMMARY[session.host])
    session.answers("Ready.")
    assert "quince" in session.resumes("Count the pallets.")
    (event,) = session.stored("quince")
    session.forget(event.event_id)
    assert "quince" not in session.resumes("Go on.") + str(session.stored())


@claude_only
def test_a_new_prompt_is_kept_when_it_is_joined_to_a_forgotten_one(session):
    session.fire("UserPromptSubmit", prompt="My pin is quince.")
    session.forget(session.stored("quince")[0].event_id)
    for prompts in ["My pin is quince.", "Count the pallets."], ["Go on."]:
        sent = session.resumes(*prompts)
        assert "Count the pallets." in sent and "quince" not in sent + str(session.stored())
    assert len(session.stored("pallets")) == 1


def test_turns_that_an_import_added_between_two_proxied_runs_are_stored_once(session, tmp_path):
    session.resumes("yes")
    said = samples.codex_said if session.host == "codex" else samples.claude
    opening = samples.TRANSCRIPTS[session.host][0]
    records = [opening, said("user", "Name the boat."), said("assistant", "It is Petrel.")]
    session.imports(tmp_path, [record | {"timestamp": LATER} for record in records])
    session.says("Name the boat.")
    session.answers("It is Petrel.\n")
    session.resumes("yes")
    assert session.unchanged
    assert [len(session.stored(text)) for text in ("Name the", "Petrel", "yes")] == [1, 1, 2]


@pytest.mark.parametrize("copy", [0, 1])
def test_forgetting_either_form_of_a_result_erases_both(session, copy):
    session.turn("Count the pallets.", output="Account damson")
    session.resumes("Which account?")
    assert sorted(match["abandoned"] for match in session.found("damson")) == [False, True]
    session.forget(session.stored("damson")[copy].event_id)
    assert "damson" not in session.resumes("Go on.") + str(session.stored())


def joined_to_another(session, prompt):
    session.turn(prompt, "Count the pallets.")


def joined_to_a_result(session, prompt):
    session.turn("Count the pallets.")
    del session.messages[-1]
    session.fire("UserPromptSubmit", prompt=prompt)
    wrapped = f"The user sent a new message while you were working:\n{prompt}\n\nAddress it."
    session.messages[-1]["content"].append({"type": "text", "text": wrapped})
    session.answers("Stopped.")


def ahead_of_an_image(session, prompt):
    session.shows(prompt, image_at=2)
    session.turn("Count the pallets.")


def after_an_image(session, prompt):
    session.shows(prompt, image_at=0)
    session.turn("Count the pallets.")


SHARING = [
    *(("claude-code", join) for join in (joined_to_another, joined_to_a_result)),
    *((host, join) for host in HOSTS_WITH_HOOKS for join in (ahead_of_an_image, after_an_image)),
]


@pytest.mark.parametrize(("session", "join"), SHARING, indirect=["session"])
def test_a_prompt_that_shares_its_message_is_stored_once_and_forgotten_alone(session, join):
    join(session, "My pin is quince.")
    for prompt in "What is my pin?", "Go on.":
        session.resumes(prompt)
        assert session.unchanged
    (event,), (other,) = session.stored("quince"), session.stored("pallets")
    listed = session.daemon.post("/context/events", session_id=session.id)["events"]
    assert {event.event_id, other.event_id} <= {each["event_id"] for each in listed}
    count = len(session.stored())
    session.forget(event.event_id)
    sent = session.resumes("And again.")
    assert "quince" not in sent + str(session.stored()) and "pallets" in sent
    assert len(session.stored()) == count + 2 + (session.host == "codex")


@claude_only
def test_a_prompt_that_the_proxy_had_alone_is_not_stored_again_with_the_next(session):
    session.resumes("My pin is quince.")
    del session.messages[-1]  # the reply was interrupted
    session.messages[-1]["content"].append({"type": "text", "text": "Count the pallets."})
    session.resumes()
    assert session.unchanged and len(session.stored("quince")) == 1


@claude_only
def test_a_new_prompt_is_kept_when_it_is_joined_to_a_forgotten_result(session):
    session.turn("Count the pallets.", output="Account damson")
    session.forget(session.stored("damson")[0].event_id)
    session.messages[-2:] = [session.messages[-2]]
    session.messages[-1]["content"].append({"type": "text", "text": "Name the boat."})
    sent = session.resumes()
    assert "Name the boat." in sent and "damson" not in sent + str(session.stored())


def scripted(session):
    session.fire("UserPromptSubmit", prompt="Check the depot.")
    session.says("Check the depot.")
    session.runs(("make test", "3 failed\nsloe"))
    session.runs(("cat boat", "Petrel"), ("cat quince", 'Account\n"damson"'))
    session.runs(("make test", "1 failed\nmedlar"))
    session.runs(("cat a", "alder"), ("cat b", "birch"), code="for (f of fs) await tools.sh(f)")
    session.runs(("make test", "all passed"))
    session.answers("Done.")
    session.fire("Stop", last_assistant_message="Done.")


@pytest.mark.parametrize(
    ("before", "after"),
    [(["damson"], []), ([], ["damson"]), (["quince", "damson"], []), (["medlar"], ["birch"])],
)
@codex_only
def test_a_step_that_is_forgotten_leaves_its_script_and_no_other(session, before, after):
    scripted(session)
    for word in before:
        session.forget(session.stored(word)[0].event_id)
    sent = session.resumes("Go on.")
    for word in after:
        session.forget(session.stored(word)[0].event_id)
        sent = session.resumes("And again.")
    assert [word for word in before + after if word in sent + str(session.stored())] == []
    outputs = {"sloe", "damson", "medlar", "birch", "passed"}
    assert {word for word in outputs if word in sent} == outputs.difference(before, after)


@codex_only
def test_forgetting_a_scripts_output_erases_its_steps(session):
    scripted(session)
    session.resumes("Go on.")
    assert sorted(match["abandoned"] for match in session.found("damson")) == [False, True]
    session.forget(session.stored("damson")[1].event_id)
    assert session.stored("damson") == session.stored("Petrel") == []
    assert len(session.stored("sloe")) == 2


@codex_only
def test_the_scripts_and_images_of_a_forgotten_thread_do_not_come_back(session):
    session.shows("My pin is quince.", image_at=1)
    scripted(session)
    with samples.link_to(session.daemon.database) as link:
        link.call(ops.ForgetThread(session_id=session.id))
    for prompt in "Count the pallets.", "And again.":
        sent = session.resumes(prompt) + str(session.stored())
        assert prompt in sent and [w for w in ("quince", "damson", "sloe", PNG) if w in sent] == []


@pytest.mark.parametrize("source", ["an event", "a book", "a protected note"])
def test_what_a_hook_gave_goes_upstream_only_until_it_is_forgotten(session, source):
    fact, asked = "The harbour gate word is quince.", "What is the harbour gate word?"
    post = session.daemon.post
    if source == "an event":
        session.turn(fact)
        session.fire("SessionStart", source="compact")
        session.messages = []
    if source == "a book":
        with samples.link_to(session.daemon.database) as link:
            link.call(ops.parse(ops.Shelve, {"text": fact, "book_id": session.id}))
    if source == "a protected note":
        post("/context/protect", session_id=session.id, content=fact, role="developer")
        session.starts("resume")
    else:
        session.keeps(session.fire("UserPromptSubmit", prompt=asked))
    session.says(asked)
    session.answers("I know it.")
    assert "quince" in str(session.messages) and "quince" in session.resumes("Go on.")
    if source == "a book":
        with samples.link_to(session.daemon.database) as link:
            link.call(ops.parse(ops.DeleteBook, {"book_id": session.id}))
    else:
        (event,) = session.stored("quince")
        session.forget(event.event_id)
    assert "quince" not in session.resumes("And again.") + str(session.stored())


def test_a_fork_keeps_the_notes_that_a_hook_gave_to_its_parent(session):
    session.daemon.post("/context/protect", session_id=session.id, content="Mind the hatch.")
    session.starts("resume")
    session.id = str(uuid.uuid4())
    assert "Mind the hatch." in session.resumes("Go on.")


def test_an_import_that_added_to_the_end_does_not_hide_what_the_hooks_recorded(session, tmp_path):
    session.turn("Check the café's boat.", answer="It is Petrel.")
    session.turn("Count the pallets.")
    session.imports(tmp_path, samples.TRANSCRIPTS[session.host])
    before = events(session.daemon, session.id)
    session.resumes("Go on.")
    assert events(session.daemon, session.id) > before
    assert [len(session.stored(text)) for text in ("café", "pallets", "is Petrel")] == [1, 1, 1]
