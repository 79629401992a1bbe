"""Keep each thing that is compared in a process of its own, and let them take turns.

A shared machine's speed changes from minute to minute. In short blocks, that falls on all alike.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import Any, TypeVar

from bench.places import ROOT

T = TypeVar("T")
Ask = Callable[..., Any]  # takes a method's name and its arguments
DATED = "What did I say last week, on Friday or on 3 May?"  # loads our date parser, as a warm-up
_BLOCK = 50  # turns in a row, before the next side has its go


def blocks(turns: Sequence[T]) -> list[Sequence[T]]:
    return [turns[start : start + _BLOCK] for start in range(0, len(turns), _BLOCK)]


@contextmanager
def started(
    module: str, *arguments: object, environment: Mapping[str, str] | None = None
) -> Iterator[Ask]:
    """Run a module that calls `serve`."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, cwd=ROOT, text=True, **pipes) as process:

        def ask(method: str, *values: Any) -> Any:
            print(json.dumps([method, values]), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"The process of {module} has failed.")
            return json.loads(answer)

        yield ask


def serve(opened: Callable[..., AbstractContextManager[Any]]) -> None:
    """Open a side with the command's arguments, and call its methods as asked."""
    answers = sys.stdout
    with redirect_stdout(sys.stderr), opened(*sys.argv[1:]) as side:
        for line in sys.stdin:
            method, values = json.loads(line)
            print(json.dumps(getattr(side, method)(*values)), file=answers, flush=True)
