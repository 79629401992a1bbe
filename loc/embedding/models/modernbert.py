"""The ModernBERT encoder as an ONNX graph, made at load from a model's published weights.

The layers follow `modeling_modernbert.py` in Hugging Face's transformers, and a test compares the
two. Matrix products are in eight bits, which takes two fifths of the time. Each token has its own
scale. ONNX Runtime's usual quantisation has one for a whole text, and ModernBERT's few very large
activations then spoil all the others.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Weights = Any  # an open safetensors file
_LARGEST_INT8 = 127
_MASKED = -1e9  # added to the attention between two tokens that are too far apart

# In ONNX's text syntax. A name that starts with @ is prefixed with its layer.
_GRAPH = """
<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]>
encoder (float[1, n, {width}] tokens, float[1, 1, n, n] window) => (float[1, 1, {width}] state)
<int64[1] start = {{0}}, int64[1] one = {{1}}, int64[1] last_axis = {{-1}},
float step = {{{step}}}, uint8 zero = {{128}}>
{{ {nodes} }}
"""
_QUANTISE = """
@size = Abs({given})
@scale = ReduceMax(@size, last_axis)
@scaled = Div({given}, @scale)
@bytes = QuantizeLinear(@scaled, step, zero)
"""
_PRODUCT = """
{out}_product = com.microsoft.MatMulIntegerToFloat(@bytes, {out}_weight, step, {out}_scale, zero)
{out} = Mul({out}_product, @scale)
"""
_ATTENTION = """
@q_turned = com.microsoft.RotaryEmbedding<num_heads = {heads}>(@q, start, {kind}_cos, {kind}_sin)
@k_turned = com.microsoft.RotaryEmbedding<num_heads = {heads}>(@k, start, {kind}_cos, {kind}_sin)
@attended = com.microsoft.MultiHeadAttention<num_heads = {heads}>(@q_turned, @k_turned, @v{window})
"""
_FIRST_TOKEN = """
@first_given = Slice({given}, start, one, one)
@first_attended = Slice(@attended, start, one, one)
"""
_GATE = """
@sigmoid = Sigmoid(@value)
@silu = Mul(@value, @sigmoid)
@gated = Mul(@silu, @gate)
"""


def _prefix(name: str) -> str:
    return f"{name.replace('.', '_')}_"


class _Builder:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.nodes: list[str] = []
        self.tensors: dict[str, NDArray[Any]] = {}

    def _weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._weights.get_tensor(f"{name}.weight"), np.float32)

    def add(self, layer: str, nodes: str) -> None:
        self.nodes.append(nodes.replace("@", _prefix(layer)))

    def norm(self, name: str, given: str, result: str) -> None:
        self.tensors[f"{_prefix(name)}weight"] = self._weight(name)
        self.add(name, f"{result} = LayerNormalization({given}, @weight)")

    def linear(self, name: str, given: str, *results: str) -> None:
        """The layer's outputs are shared equally among the results."""
        self.add(name, _QUANTISE.format(given=given))
        for result, weight in zip(results, np.split(self._weight(name), len(results)), strict=True):
            scale = np.abs(weight).max(axis=1) / _LARGEST_INT8
            self.tensors[f"{result}_weight"] = np.rint(weight.T / scale).astype(np.int8)
            self.tensors[f"{result}_scale"] = scale
            self.add(name, _PRODUCT.format(out=result))

    def layer(self, number: int, given: str, config: Mapping[str, Any]) -> str:
        """Returns the name of its output."""
        name = f"layers.{number}"
        at, is_local = _prefix(name), number % config["global_attn_every_n_layers"]
        if number:  # the first layer's input has just been normalised
            self.norm(f"{name}.attn_norm", given, f"{at}normed")
        normed = f"{at}normed" if number else given
        self.linear(f"{name}.attn.Wqkv", normed, f"{at}q", f"{at}k", f"{at}v")
        kind, window = ("local", ", , , window") if is_local else ("global", "")
        heads = config["num_attention_heads"]
        self.add(name, _ATTENTION.format(heads=heads, kind=kind, window=window))
        attended = f"{at}attended"
        if number == config["num_hidden_layers"] - 1:  # no later layer reads the other tokens
            self.add(name, _FIRST_TOKEN.format(given=given))
            given, attended = f"{at}first_given", f"{at}first_attended"
        self.linear(f"{name}.attn.Wo", attended, f"{at}attention")
        self.add(name, f"@middle = Add({given}, @attention)")
        self.norm(f"{name}.mlp_norm", f"{at}middle", f"{at}middle_normed")
        self.linear(f"{name}.mlp.Wi", f"{at}middle_normed", f"{at}value", f"{at}gate")
        self.add(name, _GATE)
        self.linear(f"{name}.mlp.Wo", f"{at}gated", f"{at}narrow")
        self.add(name, "@output = Add(@middle, @narrow)")
        return f"{at}output"


def graph(weights: Weights, config: Mapping[str, Any], most_tokens: int) -> bytes:
    """Its inputs are the embeddings of one text's tokens, and a `window_mask` of that size.

    Its output is the state of the first token, which stands for the text.
    """
    builder, width = _Builder(weights), config["hidden_size"]
    half_a_head = width // config["num_attention_heads"] // 2
    for kind in "global", "local":
        speeds = config[f"{kind}_rope_theta"] ** (-np.arange(half_a_head) / half_a_head)
        angles = np.outer(np.arange(most_tokens), speeds).astype(np.float32)
        builder.tensors |= {f"{kind}_cos": np.cos(angles), f"{kind}_sin": np.sin(angles)}
    builder.norm("embeddings.norm", "tokens", state := "embedded")
    for number in range(config["num_hidden_layers"]):
        state = builder.layer(number, state, config)
    builder.norm("final_norm", state, "state")
    text = _GRAPH.format(width=width, step=1 / _LARGEST_INT8, nodes="\n".join(builder.nodes))
    model = onnx.parser.parse_model(text)
    for name, tensor in builder.tensors.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensor, name))
    return bytes(model.SerializeToString())


def window_mask(config: Mapping[str, Any], most_tokens: int) -> NDArray[np.float32]:
    """In most layers, a token attends only to those near it."""
    places = np.arange(most_tokens)
    is_far = np.abs(places[:, None] - places) > config["local_attention"] // 2
    return np.where(is_far, _MASKED, 0).astype(np.float32)[None, None]
