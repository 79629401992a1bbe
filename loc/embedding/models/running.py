"""Load a built-in model where ONNX Runtime can run it.

That is usually this process. But usearch's Linux wheel has its own copy of the C++ standard
library, which shares its locale tables with the system's copy. If usearch fills them first, ONNX
Runtime crashes the process when it is imported. We import the two in the safe order. If the program
has imported usearch already, the model runs in a child process instead, which is this module: it
reads a JSON list of texts from each line of its input, and writes a line with their vectors.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

Embed = Callable[[list[str]], Any]
_WITH_VNNI = "AVX512_CLX", "AVX512_ICL"  # NumPy's names for two levels of processor
_ERRORS_ONLY = 3  # ONNX Runtime's log level


def load_onnxruntime() -> Any | None:
    """None if importing it would crash. Its telemetry stays off: that would hang a forked child."""
    if sys.platform == "linux" and "usearch" in sys.modules and "onnxruntime" not in sys.modules:
        return None
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def _has_vnni() -> bool:
    """With these instructions, a model gives the same vectors in three fifths of the time."""
    import numpy as np  # a hook loads this module, and must not wait for NumPy

    found = np.show_config("dicts").get("SIMD Extensions", {}).get("found", ())
    return any(level in found for level in _WITH_VNNI)


def session(model: str | bytes) -> Any:
    """For an ONNX model, given as a path or whole."""
    onnxruntime = load_onnxruntime()
    assert onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the pool's workers run side by side
    options.enable_mem_pattern = False  # it plans memory for one size of input, and texts differ
    options.log_severity_level = _ERRORS_ONLY
    if not _has_vnni():  # then sums of 8-bit products can overflow on x64, and this prevents it
        options.add_session_config_entry("session.x64quantprecision", "1")
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@cache
def load(name: str) -> Embed:
    """`name` is a module beside this one, with the functions `download` and `load`."""
    model = import_module(f"{__package__}.{name}")
    in_this_process = load_onnxruntime()  # first, so that nothing is downloaded if it is missing
    files = model.download()
    embed: Embed = model.load(*files) if in_this_process else _InAChild(name).embed
    return embed


class _InAChild:
    """The child ends when its input closes, and so with this process."""

    def __init__(self, name: str) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, name]
        self._lock = threading.Lock()
        self._children: dict[int, subprocess.Popen[bytes]] = {}  # a fork needs one of its own

    def embed(self, texts: list[str]) -> Any:
        with self._lock:
            child = self._children.get(os.getpid())
            if child is None or child.poll() is not None:
                child = self._children[os.getpid()] = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,  # Ctrl+C is for the program
                )
            assert child.stdin and child.stdout
            child.stdin.write(json.dumps(texts).encode() + b"\n")
            child.stdin.flush()
            return json.loads(child.stdout.readline())


if __name__ == "__main__":
    embed = load(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps([vector.tolist() for vector in embed(json.loads(line))]), flush=True)
