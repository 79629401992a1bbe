"""llama.cpp's server on loopback, with a small instruction model that is converted for it here."""

import json
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from tests.support.programs import eventually

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The model's own format, with the check that Mistral's templates make.
STRICT_TEMPLATE = """\
{%- set said = namespace(count=0) %}
{%- for turn in messages %}
  {%- if turn.role in ['user', 'assistant'] and not turn.tool_calls %}
    {%- if (turn.role == 'user') != (said.count % 2 == 0) %}
      {{- raise_exception('Conversation roles must alternate user/assistant/user/assistant/...') }}
    {%- endif %}
    {%- set said.count = said.count + 1 %}
  {%- endif %}
  {{- '<|im_start|>' + turn.role + '\\n' + (turn.content or '') }}
  {%- for call in turn.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}
  {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


def _add_vocabulary(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens, kinds = sorted(vocabulary, key=vocabulary.get), gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def convert(path):
    folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_chat_template(STRICT_TEMPLATE)
    _add_vocabulary(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).flatten(0, 2)
        tensor = tensor.half() if tensor.dim() > 1 else tensor.float()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(program, folder, window):
    """Gives its base URL."""
    convert(model := folder / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "-m", model, "-c", str(window), "--parallel", "1", "--jinja", "--offline"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1"]  # other tests run too
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"

    def is_ready():
        assert server.poll() is None, log.read_text()
        with suppress(OSError):
            return urllib.request.urlopen(f"{url}/health").status == 200

    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            eventually(is_ready)
            yield f"{url}/v1"
        finally:
            server.terminate()
