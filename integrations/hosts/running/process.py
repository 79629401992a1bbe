"""Run a program in our place: on our terminal, with our signals, and ending when we do."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = (*_FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
# Linux can tell a child to stop even if its parent is killed outright. The child has to ask for
# that itself, and no Python may run between fork and exec in a process with threads.
_TIE_TO_PARENT = """
import ctypes, os, signal, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(ignored_by_python, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""
_POLL_SECONDS = 0.05  # a signal may land on another thread, and not wake the loop
_KILLED = 128  # a shell adds the signal's number to this


def _has_the_keyboard() -> bool:
    """If so, a key's signal has reached the child too, and a second could mean "quit" to it."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


async def run_in_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The program's exit status, as a shell would give it."""
    if sys.platform == "linux":
        command = [sys.executable, "-I", "-S", "-c", _TIE_TO_PARENT, *command]
    child = subprocess.Popen(command, env=environment)

    def pass_on(number: int, _frame: object) -> None:
        if not (signal.Signals(number).name in _FROM_THE_KEYBOARD and _has_the_keyboard()):
            child.send_signal(number)

    # The handlers stay after the child's end, so that an extra Ctrl+C cannot stop our last writes.
    for name in _PASSED_ON:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    while (status := child.poll()) is None:
        await asyncio.sleep(_POLL_SECONDS)
    return status if status >= 0 else _KILLED - status
