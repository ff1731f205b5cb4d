"""Reads a folder of ONNX Runtime GenAI. Its graph is imported as it is, but for the cache."""

from collections.abc import Callable
from pathlib import Path

from mlir import ir
from onnx import GraphProto, ValueInfoProto, helper

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.attention import angles_at, rotate
from dlcomp.frontend.nn.decoding import append_to_cache, attend_to_cache
from dlcomp.frontend.nn.normalization import rms_norm
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.files import open_model
from dlcomp.frontend.onnx.graph import import_graph
from dlcomp.frontend.onnx.model import scope_of
from dlcomp.frontend.onnx.registry import importer
from dlcomp.frontend.onnx.tensors import TensorReader, element_type
from dlcomp.llm.checkpoint import Settings
from dlcomp.llm.program import Network, Step, module_of
from dlcomp.llm.readers.folders import settings_in, vocabulary_in

_DOMAIN, _ATTENTION, _START = "dlcomp.llm", "GroupQueryAttention", "dlcomp.start"
_PAST_KEY, _COSINES, _PRESENT_KEY = 3, 7, 1
"""Their places among the operator's inputs and outputs."""
_NORMS = 5
"""The place of the norms' weights among the inputs after the sines."""


def read(folder: Path) -> ir.Module:
    file = settings_in(folder / "genai_config.json")
    settings = Settings(file.get("model", dict), file.place)
    decoder = Settings(settings.get("decoder", dict), file.place)
    names, results = (Settings(decoder.get(x, dict, {}), file.place) for x in ("inputs", "outputs"))
    path = folder / decoder.get("filename", str)
    require(path.parent.resolve().is_relative_to(folder.resolve()), f"{path} is outside the folder")
    model, tensors = open_model(path)
    types = {x.name: element_type(x.type.tensor_type.elem_type) for x in model.graph.input}
    caches = _use_paged_caches(model.graph, results.get("logits", str, "logits"), path)
    model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    scope = scope_of(model, tensors, is_portable=False)

    def forward(step: Step) -> Tensor:
        (count,) = step.tokens.shape
        makers: dict[str, Callable[[], Tensor]] = {
            "input_ids": lambda: build.reshape(step.tokens, [1, count]),
            "attention_mask": lambda: build.full([1, step.length], 1, step.tokens.dtype),
            "position_ids": lambda: build.iota([1, count], 1) + step.start,
        }
        named = {names.get(role, str, role): make for role, make in makers.items()}
        inputs = {x: build.cast(make(), types[x]) for x, make in named.items() if x in types}
        inputs |= dict(zip(caches, step.caches)) | {_START: build.from_sizes([step.start])}
        logits, *step.caches[:] = import_graph(model.graph, scope, inputs)  # type: ignore[assignment]
        assert isinstance(logits, Tensor)
        return arrays.flatten(widen(build.narrow(logits, 1, logits.shape[1] - 1, 1)))

    heads = decoder.count("num_key_value_heads"), decoder.count("head_size")
    contexts = settings.count("context_length"), _short_context(model.graph, scope.tensors)
    network = Network(forward, [heads] * len(caches), FLOAT32, *contexts)
    return module_of(network, vocabulary_in(folder, settings))


def _use_paged_caches(graph: GraphProto, logits: str, path: Path) -> list[str]:
    """Gives the names of the caches. The outputs become the logits and the next caches."""
    nodes = [x for x in graph.node if (x.domain, x.op_type) == ("com.microsoft", _ATTENTION)]
    is_cached = all(len(x.input) > _PAST_KEY and len(x.output) > _PRESENT_KEY for x in nodes)
    require(bool(nodes) and is_cached, f"{path} has no {_ATTENTION} with a cache, as a CPU's has")
    for node in nodes:
        node.domain = _DOMAIN
        node.input[_PAST_KEY + 1 : _COSINES] = [_START]
        del node.output[_PRESENT_KEY + 1 :]
    del graph.output[:]
    outputs = [logits, *(node.output[_PRESENT_KEY] for node in nodes)]
    graph.output.extend(ValueInfoProto(name=name) for name in outputs)
    return [node.input[_PAST_KEY] for node in nodes]


def _short_context(graph: GraphProto, tensors: TensorReader) -> int | None:
    """With LongRoPE, a branch picks the tables of angles by comparing the length with it."""
    producers = {name: node for node in graph.node for name in node.output}
    constants = {x.name: x for x in graph.initializer} | {
        x.output[0]: x.attribute[0].t for x in graph.node if x.op_type == "Constant" and x.attribute
    }
    for branch in (node for node in graph.node if node.op_type == "If" and node.input):
        test = producers.get(branch.input[0])
        if test and test.op_type == "Greater" and test.input[-1] in constants:
            return int(tensors.read(constants[test.input[-1]]).max())
    return None


@importer(_ATTENTION, domain=_DOMAIN)
def paged_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    cache: Tensor,
    start: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
    qk_norm_epsilon: float = 1e-6,
    sliding_window_cache: bool = False,
) -> tuple[Tensor, Tensor]:
    """The cache holds every token, also where the graph's own would hold only a window."""
    unknown, norms = [*others[:_NORMS], *others[_NORMS + 2 :]], others[_NORMS : _NORMS + 2]
    require(not any(unknown), "positions, a bias, sinks and a quantized cache are not supported")
    first, tokens, counts = build.item(start), query.shape[1], [num_heads, *[kv_num_heads] * 2]

    def split(x: Tensor, heads: int) -> Tensor:
        features = arrays.exact_quotient(x.shape[2], heads, "the features of all heads")
        return widen(build.reshape(x, [tokens, heads, features]))

    if key is None or value is None:
        parts = arrays.split(split(query, sum(counts)), 1, counts)
    else:
        parts = [*map(split, (query, key, value), counts)]
    for number, weight in enumerate(norms):
        if weight is not None:
            parts[number] = rms_norm(parts[number], widen(weight), qk_norm_epsilon)
    if do_rotary and cosines is not None and sines is not None:
        angles = angles_at(build.iota([tokens, 1]) + first, cosines, sines)
        for number, x in enumerate(parts[:2]):
            turned = rotate(build.unsqueeze(x, [2]), *angles, interleaved=rotary_interleaved)
            parts[number] = build.reshape(turned, x.shape)
    cache = append_to_cache(cache, parts[1], parts[2], first)
    scale = scale or float(parts[0].mlir_type.shape[2]) ** -0.5
    output = attend_to_cache(parts[0], cache, first, scale, max(local_window_size, 0), softcap)
    return build.cast(build.unsqueeze(output, [0]), query.dtype), cache
