"""Hosts' transcripts, with the usage that a provider with a prompt cache would have reported."""

import itertools
import json
from datetime import UTC, datetime

from library_of_context.integrations.savings.estimate import Options, estimate
from library_of_context.tokenizers import counter
from tests.support.dialogue import filler

START = datetime(2026, 9, 1, 12, tzinfo=UTC).timestamp()
FIXED, OUTPUT = 20_000, 50  # tokens of system text and tools, and of each reply


def priced(*paths, budget=None, minutes=30):
    return estimate({path: path.stat().st_size for path in paths}, Options(budget, minutes))


class _Transcript:
    def __init__(self):
        self.records, self.now, self.size, self.cached, self.bill = [], START, FIXED, 0, 0.0
        self._numbers = itertools.count()

    def _add(self, **record):
        self.records.append(
            record | {"timestamp": datetime.fromtimestamp(self.now, UTC).isoformat()}
        )

    def _usage(self, prices):
        read, new, self.cached = self.cached, self.size - self.cached, self.size
        self.bill += (prices[0] * read + prices[1] * new + prices[2] * OUTPUT) / 1e6
        self.size += OUTPUT
        return read, new

    def _output(self, tokens, pause):
        text = filler(tokens, next(self._numbers))
        self.now, self.size = self.now + pause, self.size + counter()(text)
        self.cached = self.cached if pause <= 300 else 0
        return text

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in self.records))
        return path


class ClaudeCode(_Transcript):
    PRICES = (0.3, 3.75, 15)  # of Sonnet 4.6, for a million tokens read, written and put out

    def __init__(self, session="one", model="claude-sonnet-4-6", **fields):
        super().__init__()
        self.fields, self.model, self.parent = {"sessionId": session} | fields, model, None
        self.ask("Read the logs.")

    def _record(self, kind, **more):
        uuid = f"{self.fields['sessionId']}-{self.fields.get('agentId')}-{len(self.records)}"
        self._add(type=kind, uuid=uuid, parentUuid=self.parent, **self.fields, **more)
        self.parent = uuid

    def ask(self, content):
        self._record("user", message={"role": "user", "content": content})

    def reply(self, *blocks):
        """As the host does, it writes each block apart, and the whole usage only with the last."""
        read, new = self._usage(self.PRICES)
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": new,
        }
        message = {"id": f"msg-{self.parent}", "model": self.model, "role": "assistant"}
        for block in blocks:
            output = {"output_tokens": OUTPUT if block is blocks[-1] else 1}
            self._record(
                "assistant", message=message | {"content": [block], "usage": usage | output}
            )

    def step(self, tokens, pause=5, before=None, name="Bash", **arguments):
        call_id = f"toolu_{len(self.records)}"
        given = arguments or {"command": f"cat log{len(self.records)}"}
        call = {"type": "tool_use", "id": call_id, "name": name, "input": given}
        self.reply(before or {"type": "text", "text": "Next."}, call)
        result = self._output(tokens, pause)
        self.ask([{"type": "tool_result", "tool_use_id": call_id, "content": result}])
        return result

    def steps(self, count, tokens, pause=5):
        for _ in range(count):
            self.step(tokens, pause)
        return self

    def compact(self):
        self.parent, self.size, self.cached = None, FIXED + 500, FIXED
        self._record("system", subtype="compact_boundary")
        self.ask(filler(500))


class Codex(_Transcript):
    PRICES = (0.125, 1.25, 10)  # of GPT-5

    def __init__(self, session="rollout", **meta):
        super().__init__()
        self._total = 0
        self._add(type="session_meta", payload={"id": session} | meta)
        self._add(type="turn_context", payload={"model": "gpt-5"})
        self.ask("Read the logs.")

    def _item(self, **item):
        self._add(type="response_item", payload=item)

    def event(self, **payload):
        self._add(type="event_msg", payload=payload)

    def ask(self, text):
        self._item(type="message", role="user", content=[{"type": "input_text", "text": text}])

    def steps(self, count, tokens, pause=5):
        """As the host does, it repeats each count."""
        for _ in range(count):
            call_id, command = (
                f"call_{len(self.records)}",
                f'{{"cmd": "cat log{len(self.records)}"}}',
            )
            self._item(type="function_call", call_id=call_id, name="shell", arguments=command)
            read, new = self._usage(self.PRICES)
            self._total += read + new
            last = {
                "input_tokens": read + new,
                "cached_input_tokens": read,
                "output_tokens": OUTPUT,
            }
            info = {"last_token_usage": last, "total_token_usage": {"input_tokens": self._total}}
            self.event(type="token_count", info=info)
            self._item(
                type="function_call_output", call_id=call_id, output=self._output(tokens, pause)
            )
            self.event(type="token_count", info=info)
        return self
