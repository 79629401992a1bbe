"""The default embedding model: MiniLM in eight bits, run by ONNX Runtime.

It usually runs in this process. But usearch's Linux wheel has its own copy of the C++ standard
library, which shares its locale tables with the system's copy. If usearch fills them first, ONNX
Runtime crashes the process when it is imported. We import the two in the safe order. If the program
has imported usearch already, the model runs in a child process instead, which is this module: it
reads a JSON list of texts from each line of its input, and writes a line with their vectors.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # slow to import, and every hook loads this module
    import subprocess

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384  # of the model's vectors
_MOST_TOKENS = 256  # what the model's card gives for one text
_ERRORS_ONLY = 3  # ONNX Runtime's log level


def _hub_file(name: str) -> str:
    """A file already on disk is used without asking the hub. A download shows its progress."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, name)
    if isinstance(cached, str):
        return cached
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    # With no network this fails at once. The download would retry, aloud, for half a minute.
    get_hf_file_metadata(hf_hub_url(REPOSITORY, name))
    return hf_hub_download(REPOSITORY, name)


def load_onnxruntime() -> Any | None:
    """None if importing it would crash. Its telemetry stays off: that would hang a forked child."""
    if sys.platform == "linux" and "usearch" in sys.modules and "onnxruntime" not in sys.modules:
        return None
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


@cache
def load() -> Callable[[list[str]], Any]:
    files = _hub_file("tokenizer.json"), _hub_file("onnx/model_quantized.onnx")
    if onnxruntime := load_onnxruntime():
        return _in_this_process(onnxruntime, *files)
    return _InAChild(*files).embed


def _in_this_process(
    onnxruntime: Any, tokenizer_file: str, model_file: str
) -> Callable[[list[str]], Any]:
    import numpy as np
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_file)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the pool's workers run side by side
    options.log_severity_level = _ERRORS_ONLY
    onnxruntime.disable_telemetry_events()
    model = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])

    def embed_one(text: str) -> Any:
        # One at a time: the int8 model scales by batch, so a batch would change a text's vector.
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        return model.run(None, feed)[0][0].sum(axis=0)  # the mean's direction, which is all we use

    return lambda texts: [embed_one(text) for text in texts]


class _InAChild:
    """The child ends when its input closes, and so with this process."""

    def __init__(self, *files: str) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, *files]
        self._lock = threading.Lock()
        self._children: dict[int, subprocess.Popen[bytes]] = {}  # a fork needs one of its own

    def embed(self, texts: list[str]) -> Any:
        import subprocess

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
    embed = _in_this_process(load_onnxruntime(), *sys.argv[1:])
    for line in sys.stdin:
        print(json.dumps([vector.tolist() for vector in embed(json.loads(line))]), flush=True)
